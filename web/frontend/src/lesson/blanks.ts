import type { Work } from "./messages";
import { page, text } from "./page";
import { flush, save } from "./saving";

export function enableBlanks(): void {
  const answers = new Map(page.work.map((work) => [work.key, work]));
  for (const input of document.querySelectorAll<HTMLInputElement>("[data-blank]")) {
    const key = input.dataset.blank ?? "";
    const judge = (work?: Work) => {
      const correct = work?.text === input.value ? work.correct : null;
      input.dataset.correct = String(correct);
      input.nextElementSibling?.replaceChildren(
        correct === null ? "" : text(correct ? "correct" : "incorrect"),
      );
    };
    input.value = answers.get(key)?.text ?? "";
    judge(answers.get(key));
    input.addEventListener("input", () => {
      judge();
      save(key, { kind: "answer", text: input.value, saved: judge });
    });
    input.addEventListener("change", flush);
  }
}
