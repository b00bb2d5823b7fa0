// A form whose action is in the API is sent there as JSON.
//
// On the form or its button: `data-confirm` asks first, and `data-method` replaces POST.
// Afterwards: `data-pending` is shown on a 202 and `data-done` otherwise, `data-show` names a field
// of the reply to show, `data-next` is where to go, and without any of them the page is refreshed.

import { address, request } from "./api";
import { confirmed, make, toast } from "./dom";
import { refresh } from "./live";

type Field = HTMLInputElement | HTMLButtonElement;

export function sendFormsToApi(): void {
  addEventListener("submit", (event) => {
    const form = event.target as HTMLFormElement;
    const path = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    if (!path?.startsWith("/api/")) return;
    event.preventDefault();
    if (!form.ariaBusy) submit(form, path, event.submitter as HTMLButtonElement | null);
  });
}

async function submit(form: HTMLFormElement, path: string, pressed: HTMLButtonElement | null) {
  const options = { ...form.dataset, ...pressed?.dataset };
  const fields = ([...form.elements] as Field[]).filter(
    (field) => field.name && (field.type !== "submit" || field === pressed),
  );
  const body = values(fields);
  const chosen = fields.filter((field) => "checked" in field && field.checked);
  const names = chosen.map((field) => field.dataset.label).join(", ");
  if (options.choose && !chosen.length) return toast(options.choose);
  const question = options.confirm?.replace("{names}", () => names);
  if (question && !(await confirmed(question))) return;

  const outcome = form.querySelector<HTMLElement>(".outcome");
  const say = (message: string, failed = false) => {
    outcome?.replaceChildren(message);
    outcome?.classList.toggle("failed", failed);
    if (!outcome) toast(message);
  };
  form.ariaBusy = "true";
  try {
    const file = form.querySelector<HTMLInputElement>("[type=file]")?.files?.[0];
    const response = file
      ? await request("POST", address(path, { filename: file.name }), file)
      : await request(options.method ?? "POST", path, body);
    const done = response.status === 202 ? options.pending : options.done;
    if (done) {
      say(done);
      form.reset();
    } else if (options.show) {
      const value = (await response.json())[options.show];
      const field = make("input", { value, readOnly: true, ariaLabel: pressed?.textContent });
      outcome?.replaceChildren(field);
      field.select();
    } else if (options.next) {
      const reply = options.next.includes("{id}") ? await response.json() : {};
      location.assign(options.next.replace("{id}", reply.id));
    } else {
      form.reset();
      await refresh();
    }
  } catch (error) {
    say((error as Error).message, true);
  } finally {
    form.ariaBusy = null;
  }
}

/** A name that ends in `[]` is a list: of the ticked or hidden values, or of the words typed. */
function values(fields: Field[]): Record<string, unknown> {
  const body: Record<string, unknown> = {};
  for (const field of fields) {
    const ticked = "checked" in field && field.checked;
    if (field.name.endsWith("[]")) {
      const name = field.name.slice(0, -2);
      const words = field.type === "checkbox" && !ticked ? [] : field.value.split(/[\s,;]+/);
      body[name] = [...((body[name] ?? []) as string[]), ...words.filter(Boolean)];
    } else if (field.type === "checkbox") body[field.name] = ticked;
    else if (field.type === "number") body[field.name] = field.value ? Number(field.value) : null;
    else if (field.type === "datetime-local") body[field.name] = Date.parse(field.value) / 1000;
    else if (field.type !== "radio" || ticked) body[field.name] = field.value;
  }
  return body;
}
