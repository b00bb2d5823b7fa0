// The lesson page of a learner who is signed in.

import { address, call } from "../api";
import { attempt, find } from "../dom";
import { enableBlanks } from "./blanks";
import { Connection } from "./connection";
import { LabPanel } from "./lab_panel";
import { isOpen, type Message, type Work } from "./messages";
import { Notebook } from "./notebook";
import { page } from "./page";
import { hasChangesSince } from "./saving";
import { Terminal } from "./terminal";

// Only opening the page starts the lab. A tab that merely reconnects must let it sleep.
const starting = attempt(() => call("POST", "/api/lab/start"));

const connection = new Connection({
  opened() {
    terminal.sendSize();
    for (const block of notebook.blocks.values()) {
      if (block.openRun) connection.send({ type: "watch", run: block.openRun });
    }
  },
  lost: (why) => panel.showLost(why),
  bytes: (bytes) => terminal.draw(bytes),
  message: take,
});
const panel = new LabPanel();
const terminal = new Terminal(find("#ui-terminal > div"), connection);
const notebook = new Notebook({
  started(run, kind) {
    connection.send({ type: "watch", run: run.id });
    if (kind !== "command") return;
    panel.switchTo("terminal");
    terminal.scrollToEnd();
  },
  focusTerminal() {
    panel.reveal("terminal");
    terminal.focus();
  },
});

function take(message: Message): void {
  if (message.type === "state") {
    panel.showState(message);
    notebook.showNotes(message.notes);
    const inLine = message.lab.reason === "host_busy" ? message.lab.message : null;
    for (const block of notebook.blocks.values()) block.showInLine(inLine);
  } else if (message.type === "terminal") {
    terminal.startOver();
  } else if (message.type === "terminal_lost") {
    if (message.message) panel.say(message.message);
  } else {
    const block = notebook.blocks.get(message.run.block ?? "");
    if (message.type === "events") block?.showEvents(message.run, message.events);
    else {
      block?.showRun(message.run, message.explanation);
      if (!isOpen(message.run.status)) panel.refreshFiles();
    }
  }
}

const showAnswers = enableBlanks();
starting.then(() => connection.open());
// Editors are not quite as high as the code that they replace.
document.querySelector(":target")?.scrollIntoView();

// A tab left open must not save yesterday's text over what was written elsewhere since.
addEventListener("focus", async () => {
  const asked = Date.now();
  const listing = address("/api/work", { lesson: page.lesson });
  const work = await call<Work[]>("GET", listing).catch(() => null);
  if (!work || hasChangesSince(asked)) return;
  notebook.showWork(work);
  showAnswers(work);
});
