import { call } from "../api";
import { attempt, find, toast, wire } from "../dom";
import type { Loss } from "./connection";
import { Files } from "./files";
import type { State } from "./messages";
import { text } from "./page";

/** The lab beside the lesson, or on a phone below it: its state, terminal and files. */
export class LabPanel {
  private readonly panel = find("#ui-lab");
  private readonly filePane = find("#ui-file-pane");
  private readonly files = new Files(this.filePane);
  private refreshing = 0;

  constructor() {
    wire(this.panel, {
      start: () => call("POST", "/api/lab/start"),
      stop: () => call("POST", "/api/lab/stop"),
      restart: restartLab,
      "show-terminal": () => this.reveal("terminal"),
      "show-files": () => this.reveal("files"),
      toggle: () => this.expand(!this.panel.classList.contains("expanded")),
    });
  }

  showState({ lab, packages }: State): void {
    const waits = lab.place !== null && (lab.place > 1 || lab.message);
    const label = waits ? text("place", { place: lab.place ?? 0 }) : text(`lab_${lab.state}`);
    const packagesNote =
      packages && text(packages === "building" ? "packagesBuilding" : "packagesFailed");
    this.show(lab.state, label, lab.message ?? packagesNote);
  }

  showLost(why: Loss): void {
    const label = text(why === "connectionLost" ? why : "lab_failed");
    this.show("lost", label, why === "tooManyPages" ? text(why) : null);
  }

  /** For keys that were typed into the terminal of a stopped lab, and wait for it. */
  startIfStopped(): void {
    if (this.panel.dataset.lab !== "stopped") return;
    this.panel.dataset.lab = "queued";
    attempt(() => call("POST", "/api/lab/start"));
  }

  say(message: string | null): void {
    const element = find("#ui-lab-message");
    if (element.textContent !== (message ?? "")) element.textContent = message;
  }

  reveal(pane: "terminal" | "files"): void {
    this.switchTo(pane);
    this.expand(true);
  }

  switchTo(pane: "terminal" | "files"): void {
    find("#ui-terminal").hidden = pane !== "terminal";
    this.filePane.hidden = pane !== "files";
    for (const each of ["terminal", "files"]) {
      find(`[data-do=show-${each}]`, this.panel).ariaPressed = String(each === pane);
    }
    if (pane === "files") attempt(() => this.files.show());
  }

  /** Nobody has asked for this, so it neither wakes the lab nor complains. */
  refreshFiles(): void {
    clearTimeout(this.refreshing);
    if (this.filePane.hidden) return;
    this.refreshing = window.setTimeout(
      () => this.files.show(undefined, false).catch(() => {}),
      100,
    );
  }

  private expand(expanded: boolean): void {
    this.panel.classList.toggle("expanded", expanded);
    find("[data-do=toggle]", this.panel).ariaExpanded = String(expanded);
  }

  private show(state: string, label: string, message: string | null): void {
    const element = find("#ui-lab-state");
    // It may have another home now.
    if (state === "running" && element.dataset.state !== state) this.refreshFiles();
    element.dataset.state = this.panel.dataset.lab = state;
    if (element.textContent !== label) element.textContent = label;
    find("[data-do=start]", this.panel).hidden = state !== "stopped" && state !== "failed";
    this.say(message);
  }
}

export async function restartLab(): Promise<void> {
  await call("POST", "/api/lab/restart");
  toast(text("labRestarts"));
}
