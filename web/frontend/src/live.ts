// Parts marked `data-live` follow the server. They are patched in place, so focus, ticks, open
// folds and half-written text stay as they are.

import { Idiomorph } from "idiomorph";
import { localiseTimes } from "./dom";

const PAUSE = 2000;
const USERS_OWN = new Set(["open", "checked", "value", "selected"]);

export function keepLive(): void {
  if (!document.querySelector("[data-live]")) return;
  const again = async () => {
    if (!document.hidden) await patch().catch(() => document.body.classList.add("stale"));
    setTimeout(again, PAUSE);
  };
  setTimeout(again, PAUSE);
}

export async function refresh(): Promise<void> {
  if (document.querySelector("[data-live]")) await patch();
  else location.reload();
}

async function patch(): Promise<void> {
  const response = await fetch(location.href);
  if (response.redirected) return location.assign(response.url);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  localiseTimes(fresh);
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (!replacement) throw new Error("The page could not be refreshed");
    Idiomorph.morph(part, replacement, {
      callbacks: {
        beforeAttributeUpdated: (name, node) => !(USERS_OWN.has(name) && isUsers(node)),
        beforeNodeMorphed: (node) => !(node instanceof HTMLTextAreaElement),
      },
    });
  }
  document.body.classList.remove("stale");
}

function isUsers(node: Element): boolean {
  return node.matches("details, input:not([type=hidden]), select, option");
}
