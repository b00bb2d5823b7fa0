import type { Work } from "./messages";
import { text } from "./page";
import { flush, save } from "./saving";

export const blanks = new Map(
  [...document.querySelectorAll<HTMLInputElement>("[data-blank]")].map((input) => [
    input.dataset.blank ?? "",
    input,
  ]),
);

export function enableBlanks(): void {
  for (const [key, input] of blanks) {
    input.addEventListener("input", () => {
      judge(input);
      save(key, { kind: "answer", text: input.value, saved: (work) => judge(input, work) });
    });
    input.addEventListener("change", flush);
  }
}

export function showAnswers(work: Map<string, Work>): void {
  for (const [key, input] of blanks) {
    const answer = work.get(key);
    if (input.value !== (answer?.text ?? "")) input.value = answer?.text ?? "";
    judge(input, answer);
  }
}

function judge(input: HTMLInputElement, saved?: Work): void {
  const correct = saved?.text === input.value ? saved.correct : null;
  input.dataset.correct = String(correct);
  const verdict = correct === null ? "" : text(correct ? "correct" : "incorrect");
  input.nextElementSibling?.replaceChildren(verdict);
}
