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
  check: { verdict: "passed" | "failed" | "timed_out" | "not_run"; hint: string } | null;
}

/** Of a run that has ended. */
export interface Result {
  source: string;
  judgement: "passed" | "failed_as_meant" | "unfinished" | "not_passed";
  /** Whether its block counts as done. A run that was stopped leaves that as it was. */
  passed: boolean;
}

export interface RunNews {
  run: Run;
  result?: Result;
  explanation?: Explanation | null;
}

export interface Explanation {
  message: string;
  action: "run_above" | "go_to" | "restore_file" | "go_back" | null;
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
  notices: { id: string; text: string }[];
  /** Of the lesson as it is published now. Null if it is not. */
  edition: string | null;
}

export type Message =
  | State
  | ({ type: "run" } & RunNews)
  /** Some page has saved or removed work in this lesson. */
  | { type: "work"; revision: string }
  | { type: "events"; run: RunName; events: RunEvent[] }
  /** The next bytes are the terminal's past, from the top. */
  | { type: "terminal" }
  | { type: "terminal_lost"; message: string | null };

export interface Work {
  key: string;
  kind: "edit" | "answer" | "code" | "text" | "displaced";
  text: string;
  revision: string;
  after: string | null;
  correct: boolean | null;
  html: string | null;
}

export function isOpen(status: Status): boolean {
  return status === "queued" || status === "running";
}

/** The name of a run's state in words, and the state whose colour it has. */
export function labelOf(run: Run, result?: Pick<Result, "judgement">): [string, string] {
  if (result?.judgement === "failed_as_meant") return ["failedAsMeant", "succeeded"];
  if (run.status === "succeeded" && result?.judgement !== "passed") {
    return ["unfinishedState", "stopped"];
  }
  return [run.status, run.status];
}
