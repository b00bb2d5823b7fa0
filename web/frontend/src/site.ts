// What every page gets.

import { localiseTimes } from "./dom";
import { enrich, fitFrames } from "./enrich";
import { sendFormsToApi } from "./forms";
import { keepLive } from "./live";

function closeMenus(except?: Element | null): void {
  for (const menu of document.querySelectorAll<HTMLDetailsElement>(".menu[open]")) {
    if (menu === except) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
    menu.open = false;
  }
}

addEventListener("click", ({ target }) => {
  if (target instanceof Element) closeMenus(target.closest("summary")?.parentElement);
});
// A double click on a button is one press. By its second half, something else may be there.
let beganOnButton = false;
function dropSecondPress(event: MouseEvent): void {
  if (event.detail < 2) beganOnButton = Boolean((event.target as Element).closest("button"));
  else if (beganOnButton) {
    event.preventDefault();
    event.stopPropagation();
  }
}
addEventListener("mousedown", dropSecondPress, { capture: true });
addEventListener("click", dropSecondPress, { capture: true });
addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement && "all" in target.dataset)) return;
  const boxes = target.closest("table")?.querySelectorAll<HTMLInputElement>("[type=checkbox]");
  for (const box of boxes ?? []) box.checked = target.checked;
});

sendFormsToApi();
keepLive();
fitFrames();
localiseTimes(document);
enrich(document);
