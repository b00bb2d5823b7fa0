// Saves the learner's work in order, and keeps trying while the server is away.

import { address, call, Refusal } from "../api";
import { find, toast } from "../dom";
import type { Work } from "./messages";
import { page, text } from "./page";

interface Change {
  kind: Work["kind"];
  /** Null removes it. */
  text: string | null;
  after?: string | null;
  saved?(work: Work): void;
}

const unsaved = new Map<string, Change>();
let timer = 0;
let changedAt = 0;
let saving: Promise<void> | undefined;

export function save(key: string, change: Change): void {
  changedAt = Date.now();
  unsaved.set(key, { ...unsaved.get(key), ...change });
  find("#ui-saving").textContent = "";
  clearTimeout(timer);
  timer = window.setTimeout(flush, 500);
}

export function flush(): Promise<void> {
  saving ??= saveAll().finally(() => {
    saving = undefined;
  });
  return saving;
}

export function hasChangesSince(moment: number): boolean {
  return unsaved.size > 0 || changedAt >= moment;
}

/** What is refused stays unsaved, and is tried again with the next change. */
async function saveAll(): Promise<void> {
  const refused = new Set<Change>();
  while ([...unsaved.values()].some((change) => !refused.has(change))) {
    for (const [key, change] of unsaved) {
      if (refused.has(change)) continue;
      try {
        await send(key, change);
        changedAt = Date.now();
        if (unsaved.get(key) === change) unsaved.delete(key);
        find("#ui-saving").textContent = text(unsaved.size ? "notSaved" : "saved");
      } catch (error) {
        find("#ui-saving").textContent = text("notSaved");
        refused.add(change);
        if (error instanceof Refusal && [404, 413].includes(error.status)) toast(error.message);
        else {
          clearTimeout(timer);
          timer = window.setTimeout(flush, 3000);
        }
      }
    }
  }
}

async function send(key: string, { kind, text, after, saved }: Change): Promise<void> {
  const lesson = page.lesson;
  if (text === null) return call("DELETE", address("/api/work", { lesson, key }));
  const work = await call<Work>("PUT", "/api/work", { lesson, key, kind, text, after });
  saved?.(work);
}

addEventListener("focusout", flush);
addEventListener("beforeunload", (event) => {
  if (!unsaved.size) return;
  flush();
  event.preventDefault();
});
