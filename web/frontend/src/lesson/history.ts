import { address, call } from "../api";
import { button, make } from "../dom";
import { enrich } from "../enrich";
import type { Run } from "./messages";
import { page, showSheet, text } from "./page";

interface PastRun extends Run {
  source: string;
  ended_at: number;
  html: string;
}

export async function showHistory(block: string, bringBack?: (source: string) => void) {
  const runs = await call<PastRun[]>("GET", address("/api/runs", { lesson: page.lesson, block }));
  const versions = runs.map((run) => {
    const when = new Date(run.ended_at * 1000).toLocaleString(document.documentElement.lang);
    const state = make("span", { className: "state" }, `${text(run.status)} · ${when}`);
    state.dataset.state = run.status;
    const bar = make(
      "div",
      { className: "block-bar" },
      state,
      make("span", { className: "spacer" }),
    );
    if (bringBack) {
      const choose = () => {
        sheet.close();
        bringBack(run.source);
      };
      bar.append(button(text("bringBack"), choose));
    }
    const source = make("pre", { className: "source" }, run.source);
    const outputs = make("div", { className: "outputs", innerHTML: run.html, hidden: !run.html });
    return make("div", { className: "block" }, source, bar, outputs);
  });
  const sheet = showSheet(text("history"), ...(versions.length ? versions : [text("noHistory")]));
  enrich(sheet);
}
