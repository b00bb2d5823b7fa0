// Finishes what the server rendered: formulas, sandboxed outputs and widgets' notes.

import { make, scrollToEnd } from "./dom";

const MAX_FRAME_HEIGHT = 2000;
const macros = {};

export function enrich(root: ParentNode): void {
  const lesson = document.querySelector<HTMLElement>("[data-frame-title]");
  for (const place of root.querySelectorAll<HTMLElement>(".output-frame[data-html]")) {
    const html = place.dataset.html;
    delete place.dataset.html;
    const frame = make("iframe", { src: "/output-frame", title: lesson?.dataset.frameTitle });
    frame.sandbox.add("allow-scripts");
    frame.addEventListener("load", () => frame.contentWindow?.postMessage(html, "*"), {
      once: true,
    });
    place.append(frame);
  }
  for (const widget of root.querySelectorAll(".output-widget:empty")) {
    widget.append(lesson?.dataset.widgetNote ?? "");
    const open = document.querySelector<HTMLElement>("[data-do=jupyterlab]");
    if (open) widget.append(make("button", { onclick: () => open.click() }, open.textContent));
  }
  // Whatever can scroll must be reachable by keyboard.
  for (const wide of root.querySelectorAll<HTMLElement>(".table-scroll, pre, .output-html")) {
    wide.tabIndex = 0;
  }
  // A traceback names the error in its last line. All in one frame, they cost one layout.
  for (const error of root.querySelectorAll(".output-error")) {
    requestAnimationFrame(() => scrollToEnd(error));
  }
  const formulas = root.querySelectorAll<HTMLElement>(".math");
  if (formulas.length) typeset(formulas);
}

export function fitFrames(): void {
  addEventListener("message", ({ source, data }) => {
    for (const frame of document.querySelectorAll<HTMLIFrameElement>(".output-frame iframe")) {
      if (frame.contentWindow === source && Number.isFinite(data?.height)) {
        frame.style.height = `${Math.min(data.height, MAX_FRAME_HEIGHT)}px`;
      }
    }
  });
}

async function typeset(formulas: Iterable<HTMLElement>): Promise<void> {
  const { default: katex } = await import("katex");
  for (const formula of formulas) {
    if (formula.firstElementChild) continue;
    katex.render(formula.textContent ?? "", formula, {
      displayMode: formula.classList.contains("math-display"),
      throwOnError: false,
      strict: false,
      globalGroup: true,
      maxSize: 50,
      macros,
    });
  }
}
