// What the server sends over the page's WebSocket, and with the page itself.

export type Kind = "command" | "cell";
export type Status = "queued" | "running" | "succeeded" | "failed" | "stopped" | "interrupted";
export type LabState = "stopped" | "queued" | "starting" | "running" | "stopping" | "failed";

export interface RunName {
  id: string;
  block: string | null;
  /** Later runs have higher numbers. */
  number: number;
}

export interface Run extends RunName {
  status: Status;
  exit_code: number | null;
  reason: string | null;
  message: string | null;
  seconds: number | null;
  elapsed: number | null;
  check: { verdict: "passed" | "failed" | "timed_out"; hint: string } | null;
}

export interface Explanation {
  message: string;
  action: "run_above" | "go_to" | "restore_file" | null;
  targets: string[];
}

/** `html` has been sanitised by the server. */
export type RunEvent = { n: number } & (
  | { type: "stream"; name: "stdout" | "stderr"; text: string }
  | { type: "output" | "update"; html: string; display_id: string | null }
  | { type: "prompt"; prompt: string; password: boolean }
  | { type: "clear" | "truncated" }
);

export interface Note {
  id: string;
  block: string;
  text: string;
}

export interface State {
  type: "state";
  lab: { state: LabState; reason: string | null; message: string | null; place: number | null };
  packages: "building" | "failed" | null;
  notes: Note[];
}

export type Message =
  | State
  | { type: "run"; run: Run; explanation: Explanation | null }
  | { type: "events"; run: RunName; events: RunEvent[] }
  /** The next bytes are the terminal's past, from the top. */
  | { type: "terminal" }
  | { type: "terminal_lost"; message: string | null };

export interface Work {
  key: string;
  kind: "edit" | "answer" | "code" | "text";
  text: string;
  correct: boolean | null;
  html: string | null;
}

export function isOpen(status: Status): boolean {
  return status === "queued" || status === "running";
}
