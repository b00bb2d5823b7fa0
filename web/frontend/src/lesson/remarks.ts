// What is said below a block's output: reasons, checks, explanations and prompts.

import { call } from "../api";
import { attempt, button, find, make } from "../dom";
import type { Block } from "./block";
import type { Explanation, Note, Run } from "./messages";
import { page, text } from "./page";

export function remarksOn(block: Block, run: Run, explanation: Explanation | null): HTMLElement[] {
  const remarks = [];
  if (run.message) remarks.push(remark("trouble", run.message, ...remedies(block, run)));
  if (explanation) remarks.push(remark("help", explanation.message, ...offers(block, explanation)));
  if (run.check?.verdict === "passed") remarks.push(remark("passed", text("checkPassed")));
  else if (run.check?.verdict === "timed_out")
    remarks.push(remark("trouble", text("checkTimedOut")));
  else if (run.check) {
    const heading = make("strong", {}, text("checkFailed"));
    remarks.push(remark("trouble", make("span", {}, heading, " ", run.check.hint)));
  }
  return remarks;
}

export function promptForm(runId: string, prompt: string, password: boolean): HTMLElement {
  const type = password ? "password" : "text";
  const input = make("input", { type, autocomplete: "off", maxLength: 4000 });
  const label = make("label", {}, prompt || text("answer"), input);
  const form = make(
    "form",
    { className: "remark prompt" },
    label,
    make("button", {}, text("send")),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(() => call("POST", `/api/runs/${runId}/input`, { text: input.value }));
  });
  return form;
}

export function terminalPrompt(block: Block): HTMLElement {
  return remark("help", text("inTerminal"), button(text("goToTerminal"), block.host.focusTerminal));
}

export function teachersNote(note: Note): HTMLElement {
  const words = make("span", {}, make("strong", {}, text("teachersNote")), " ", note.text);
  const dismiss = button(text("dismiss"), async () => {
    await call("DELETE", `/api/notes/${note.id}`);
    element.remove();
  });
  const element = remark("note", words, dismiss);
  element.dataset.note = note.id;
  return element;
}

export function remark(kind: string, words: Node | string, ...actions: Node[]): HTMLElement {
  return make("div", { className: `remark ${kind}` }, make("p", {}, words), ...actions);
}

function remedies(block: Block, run: Run): Node[] {
  if (run.reason === "terminal_busy") {
    const free = async () => {
      await call("POST", "/api/lab/terminal/free", { lesson: page.lesson });
      await block.run();
    };
    return [button(text("freeTerminal"), free)];
  }
  if (["process_limit", "tmp_full", "terminal_failed"].includes(run.reason ?? "")) {
    return [button(text("restartLab"), () => call("POST", "/api/lab/restart"))];
  }
  return [];
}

function offers(block: Block, { action, targets }: Explanation): Node[] {
  if (action === "run_above") {
    return [
      button(text("runAbove"), async () => (await block.host.runAbove(block)) && block.run()),
    ];
  }
  if (action === "restore_file") {
    const restore = button(text("restoreFile"), async () => {
      await call("POST", "/api/files/restore", { path: targets[0], overwrite: false });
      restore.replaceWith(make("strong", {}, text("restoredFile")));
    });
    return [restore];
  }
  return targets.map((id) => {
    const number = find(`#ui-name-${id} span`).textContent;
    return make("a", { href: `#block-${id}`, className: "button" }, text("goTo", { number }));
  });
}
