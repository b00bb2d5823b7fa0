import type { Work } from "./messages";
import { page, text } from "./page";
import { flush, save } from "./saving";

/** Gives a function that shows saved answers. */
export function enableBlanks(): (work: Work[]) => void {
  const inputs = [...document.querySelectorAll<HTMLInputElement>("[data-blank]")];
  for (const input of inputs) {
    input.addEventListener("input", () => {
      judge(input);
      const saved = (work: Work) => judge(input, work);
      save(input.dataset.blank ?? "", { kind: "answer", text: input.value, saved });
    });
    input.addEventListener("change", flush);
  }
  const show = (work: Work[]) => {
    const answers = new Map(work.map((each) => [each.key, each]));
    for (const input of inputs) {
      const answer = answers.get(input.dataset.blank ?? "");
      input.value = answer?.text ?? "";
      judge(input, answer);
    }
  };
  show(page.work);
  return show;
}

function judge(input: HTMLInputElement, saved?: Work): void {
  const correct = saved?.text === input.value ? saved.correct : null;
  input.dataset.correct = String(correct);
  const verdict = correct === null ? "" : text(correct ? "correct" : "incorrect");
  input.nextElementSibling?.replaceChildren(verdict);
}
