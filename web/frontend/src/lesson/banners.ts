// What concerns the whole page. It stays in view until it is over, or dismissed.

import { address, call, Refusal } from "../api";
import { button, find } from "../dom";
import type { State } from "./messages";
import { page, text } from "./page";
import { remark } from "./remarks";
import { leaveAndReturn } from "./saving";

const banners = new Map<string, HTMLElement>();

/** Shows `words` under that name, or with none, takes that banner away. */
export function banner(name: string, words: string | null, ...actions: Node[]): void {
  if (banners.get(name)?.firstChild?.textContent === words) return;
  banners.get(name)?.remove();
  banners.delete(name);
  if (words === null) return;
  const element = remark("trouble", words, ...actions);
  banners.set(name, element);
  find("#ui-banners").append(element);
}

export function showSignedOut(isSignedOut: boolean): void {
  const login = address("/login", { next: location.pathname });
  const signIn = button(text("signIn"), () => leaveAndReturn(() => location.assign(login)));
  banner("session", isSignedOut ? text("signedOut") : null, signIn);
}

/** `edition` is the published lesson's, or null. */
export function showEdition(edition: string | null): void {
  const reload = button(text("reload"), () => leaveAndReturn(() => location.reload()));
  const words = text(edition ? "lessonChanged" : "lessonGone");
  banner("edition", edition === page.edition ? null : words, reload);
}

export function isOutdated(): boolean {
  return banners.has("edition");
}

/** Puts into words that the server no longer has what this page shows. */
export function explainGone(error: unknown): never {
  const isGone = error instanceof Refusal && error.status === 404;
  const said = banners.get("edition")?.firstChild?.textContent;
  throw isGone ? new Error(said ?? text("lessonChanged")) : error;
}

export function showNotices(notices: State["notices"]): void {
  const current = new Map(notices.map((notice) => [`notice ${notice.id}`, notice]));
  for (const name of banners.keys()) {
    if (name.startsWith("notice ") && !current.has(name)) banner(name, null);
  }
  for (const [name, notice] of current) {
    const dismiss = button(text("dismiss"), async () => {
      await call("DELETE", `/api/lab/notices/${notice.id}`);
      banner(name, null);
    });
    banner(name, notice.text, dismiss);
  }
}
