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
let saving: Promise<void> | undefined;

export function save(key: string, change: Change): void {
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

async function saveAll(): Promise<void> {
  while (unsaved.size) {
    for (const [key, change] of unsaved) {
      try {
        await send(key, change);
        find("#ui-saving").textContent = text("saved");
      } catch (error) {
        if (error instanceof Refusal && error.status < 500 && error.status !== 401) {
          toast(error.message);
        } else {
          find("#ui-saving").textContent = text("notSaved");
          timer = window.setTimeout(flush, 2000);
          return;
        }
      }
      if (unsaved.get(key) === change) unsaved.delete(key);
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
