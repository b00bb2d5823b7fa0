import { address, call, Refusal, request } from "../api";
import type { Entry, Listing } from "../api_types";
import { attempt, button, confirmed, find, make, toast, wire } from "../dom";
import { page, showSheet, text } from "./page";

const PREVIEW_BYTES = 100_000;
// No SVG: opened from its blob address, it would be a page on our origin.
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const UNITS = ["byte", "kilobyte", "megabyte", "gigabyte"];

/** The pane that lists a folder of the home. */
export class Files {
  private folder = page.workdir;

  constructor(private readonly pane: HTMLElement) {
    const picker = find<HTMLInputElement>("[type=file]", pane);
    wire(pane, { upload: () => picker.click() });
    picker.addEventListener("change", async () => {
      for (const file of [...(picker.files ?? [])]) await attempt(() => this.upload(file));
      picker.value = "";
    });
  }

  async show(folder = this.folder, start = true): Promise<void> {
    const { entries, more } = await list(folder, start);
    this.folder = folder;
    const names = folder.split("/").filter(Boolean);
    find("#ui-path").replaceChildren(
      ...[text("home"), ...names].map((name, depth) =>
        button(name, () => this.show(names.slice(0, depth).join("/"))),
      ),
    );
    const remark = more ? text("moreFiles") : entries.length ? "" : text("emptyFolder");
    find("ul", this.pane).replaceChildren(
      ...entries.map((entry) => this.row(entry)),
      ...(remark ? [make("li", {}, remark)] : []),
    );
  }

  private pathOf(name: string): string {
    return this.folder ? `${this.folder}/${name}` : name;
  }

  private row({ name, folder, size, from_course }: Entry): HTMLElement {
    const path = this.pathOf(name);
    const content = address("/api/files/content", { path });
    const open = button(folder ? `${name}/` : name, () =>
      folder ? this.show(path) : preview(name, content),
    );
    open.className = "file-name";
    open.disabled = size === null && !folder;
    const absent = text(folder ? "onlyInCourse" : "deleted");
    const facts = size === null ? absent : folder ? "" : formatSize(size);
    const row = make("li", {}, open, make("span", { className: "muted" }, facts));
    const change = (label: string, question: string | null, action: () => Promise<void>) =>
      button(text(label), async () => {
        if (question && !(await confirmed(text(question, { name })))) return;
        await action();
        await this.show();
      });
    if (from_course) {
      const restore = async () => {
        await call("POST", "/api/files/restore", { path, overwrite: size !== null });
        toast(text("originalIsBack", { name }));
      };
      row.append(change("restore", size === null ? null : "confirmRestore", restore));
    }
    if (size === null) return row;
    if (!folder) row.append(make("a", { href: content, download: name }, text("download")));
    row.append(
      change("delete", "confirmDeleteFile", () => call("DELETE", address("/api/files", { path }))),
    );
    return row;
  }

  /** A browser reads no refusal until it has sent the whole file, so this looks first. */
  private async upload(file: File): Promise<void> {
    const name = file.name.normalize();
    const path = this.pathOf(name);
    const { entries, free } = await list(this.folder, true);
    if (free !== null && file.size > free) {
      throw new Error(
        text("noRoom", { name, size: formatSize(file.size), free: formatSize(free) }),
      );
    }
    const send = (overwrite: string) =>
      call("PUT", address("/api/files/content", { path, overwrite }), file).then(() =>
        toast(text("uploaded", { name })),
      );
    const replace = async () => {
      if (await confirmed(text("confirmReplace", { name }))) await send("true");
    };
    if (entries.some((entry) => entry.name === name && entry.size !== null)) await replace();
    else {
      await send("false").catch((error) => {
        if (error instanceof Refusal && error.code === "file_exists") return replace();
        throw error;
      });
    }
    await this.show();
  }
}

function list(path: string, start: boolean): Promise<Listing> {
  return call("GET", address("/api/files", { path, start: String(start) }));
}

async function preview(name: string, content: string): Promise<void> {
  if (PICTURE.test(name)) {
    const src = URL.createObjectURL(await (await request("GET", content)).blob());
    showSheet(name, make("img", { src, alt: name, onload: () => URL.revokeObjectURL(src) }));
    return;
  }
  const beginning = await (await request("GET", `${content}&limit=${PREVIEW_BYTES}`)).text();
  const shown = make("pre", { className: "output-text", tabIndex: 0 }, beginning);
  showSheet(name, beginning.includes("\0") ? text("noPreview") : shown);
}

function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), UNITS.length - 1);
  const format = { style: "unit", unit: UNITS[power], maximumFractionDigits: 1 } as const;
  return (bytes / 1024 ** power).toLocaleString(document.documentElement.lang, format);
}
