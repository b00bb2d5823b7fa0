// The lesson's blocks together: their order, the learner's own cells, and running many.

import { address, call } from "../api";
import { confirmed, find, make, toast, wire } from "../dom";
import { Block, type BlockHost } from "./block";
import type { Note, Work } from "./messages";
import { page, showSheet, text } from "./page";
import { flush, save } from "./saving";
import { enableTextCell } from "./text_cell";

type Outside = Pick<BlockHost, "started" | "focusTerminal">;

export class Notebook {
  readonly blocks = new Map<string, Block>();
  private readonly textCells = new Map<string, (saved: Work) => void>();
  private readonly article = find("article");
  private readonly host: BlockHost;
  private sequence = 0;

  constructor(outside: Outside) {
    this.host = {
      ...outside,
      changed: () => this.showProgress(),
      runAbove: (block) => this.runInTurn(this.inOrder().slice(0, this.inOrder().indexOf(block))),
      focusAfter: (block) => this.focusAfter(block),
    };
    const work = new Map(page.work.map((each) => [each.key, each]));
    for (const element of this.article.querySelectorAll<HTMLElement>("[data-block]")) {
      this.enable(element, work.get(element.dataset.block ?? ""));
    }
    for (const [after, key] of page.own.toReversed()) {
      const cell = work.get(key);
      if (cell && after) this.elementOf(after).after(this.ownCell(key, cell.kind, cell));
    }
    for (const [after, key] of page.own) {
      const cell = work.get(key);
      if (cell && !after) this.article.append(this.ownCell(key, cell.kind, cell));
    }
    this.showProgress();
    wire(find("#ui-tools"), {
      "run-all": () => this.runInTurn(this.inOrder()),
      interrupt: () => this.interrupt(),
      restart: () => this.restart().then(() => toast(text("restarted"))),
      "restart-run-all": () => this.restart().then(() => this.runInTurn(this.inOrder())),
      "add-code": () => this.add("code", this.elements().at(-1)),
      jupyterlab: openInJupyterLab,
    });
  }

  showWork(work: Work[]): void {
    for (const each of work) this.textCells.get(each.key)?.(each);
    const saved = new Map(work.map((each) => [each.key, each.text]));
    for (const [key, { editor, original }] of this.blocks) {
      const source = saved.get(key) ?? original;
      if (editor && source !== undefined && source !== editor.source) editor.source = source;
    }
  }

  showNotes(notes: Note[]): void {
    for (const [key, block] of this.blocks) {
      block.showNotes(notes.filter((note) => note.block === key));
    }
  }

  private elements(): HTMLElement[] {
    return [...this.article.querySelectorAll<HTMLElement>("[data-block]")];
  }

  private elementOf(key: string): HTMLElement {
    return find(`#block-${key}`);
  }

  private inOrder(): Block[] {
    return this.elements().flatMap((each) => this.blocks.get(each.dataset.block ?? "") ?? []);
  }

  /** The cells among `blocks`, up to the first that fails. */
  private async runInTurn(blocks: Block[]): Promise<boolean> {
    const sequence = ++this.sequence;
    for (const block of blocks.filter((each) => each.kind === "cell")) {
      if (sequence !== this.sequence) return false;
      if (!(await block.run())) {
        block.element.scrollIntoView({ block: "center" });
        return false;
      }
    }
    return true;
  }

  private async interrupt(): Promise<void> {
    this.sequence++;
    const cells = this.inOrder().filter((block) => block.kind === "cell");
    for (const cell of cells.toReversed()) await cell.stop();
  }

  private async restart(): Promise<void> {
    this.sequence++;
    await call("POST", "/api/lab/kernel/restart", { lesson: page.lesson });
    await Promise.all(this.inOrder().map((block) => block.kind === "cell" && block.ended()));
  }

  private focusAfter(block: Block): void {
    const next = this.inOrder()[this.inOrder().indexOf(block) + 1];
    if (next?.editor) next.editor.focus();
    else if (next) find("[data-do=run]", next.element).focus({ preventScroll: true });
  }

  private enable(element: HTMLElement, work?: Work): void {
    const key = element.dataset.block ?? "";
    if (element.dataset.kind === "text")
      this.textCells.set(key, enableTextCell(element, key, work));
    else this.blocks.set(key, new Block(element, key, work?.text, this.host));
    wire(element, {
      "add-code": () => this.add("code", element),
      "add-text": () => this.add("text", element),
      delete: () => this.remove(element),
    });
  }

  private ownCell(key: string, kind: Work["kind"], work?: Work): HTMLElement {
    const template = find<HTMLTemplateElement>(`#ui-own-${kind}`);
    const element = document.importNode(find(".block", template.content), true);
    element.id = `block-${key}`;
    element.dataset.block = key;
    this.enable(element, work);
    return element;
  }

  private add(kind: "code" | "text", above?: HTMLElement): void {
    const key = `own-${Date.now().toString(36)}${Math.random().toString(36).slice(2, 8)}`;
    const element = this.ownCell(key, kind);
    if (above) above.after(element);
    else this.article.append(element);
    save(key, { kind, text: "", after: above?.dataset.block ?? null });
    find(".cm-content, textarea", element).focus();
  }

  private async remove(element: HTMLElement): Promise<void> {
    if (!(await confirmed(text("confirmDeleteCell")))) return;
    const key = element.dataset.block ?? "";
    await this.blocks.get(key)?.stop();
    save(key, { kind: "code", text: null });
    this.blocks.delete(key);
    element.remove();
  }

  private showProgress(): void {
    const bar = document.querySelector<HTMLProgressElement>("#ui-progress");
    if (!bar) return;
    bar.value = Object.keys(page.sources).filter((key) => this.blocks.get(key)?.passed).length;
    find("#ui-progress-text").textContent = text("progress", { done: bar.value, total: bar.max });
  }
}

async function openInJupyterLab(): Promise<void> {
  await flush();
  const asked = { lesson: page.lesson };
  const { path, kept } = await call<{ path: string; kept: boolean }>(
    "POST",
    "/api/files/notebook",
    asked,
  );
  const href = address("/jupyterlab", { path });
  const link = make(
    "a",
    { href, target: "_blank", className: "button primary" },
    text("jupyterlab"),
  );
  const sheet = showSheet(
    "JupyterLab",
    make("p", {}, text("twoCopies", { name: path.split("/").at(-1) ?? "" })),
    make("p", {}, kept ? text("notebookKept") : ""),
    link,
  );
  link.addEventListener("click", () => sheet.close());
  link.focus();
}
