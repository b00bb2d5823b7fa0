"""Reads a notebook's cells into a draft, whichever file they came from."""

from dataclasses import dataclass, field
from typing import Any

from . import answers
from .draft import Code, Draft
from .fences import tags_in
from .markup import folded
from .model import Kind, Problem
from .passage import Passage
from .prose import fenced, read_passage
from .text import front_matter, string_at


@dataclass
class Cell:
    type: str
    source: str
    line: int
    on_one_line: bool = False
    id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    outputs: list[dict[str, Any]] = field(default_factory=list)
    attachments: dict[str, Any] = field(default_factory=dict)

    def flag(self, group: str, name: str) -> bool:
        flags = self.metadata.get(group)
        return isinstance(flags, dict) and flags.get(name) is True

    @property
    def tags(self) -> set[str]:
        tags = tags_in(self.metadata.get("tags"))
        # jupytext keeps the bare words after a fence's language as keys without a value, or,
        # if they are no identifiers, all under one key.
        tags |= tags_in([key for key, value in self.metadata.items() if value is None])
        tags |= tags_in(self.metadata.get("incorrectly_encoded_metadata"))
        if self.flag("jupyter", "source_hidden"):
            tags.add("hide-input")
        return tags


def read_cells(draft: Draft, cells: list[Cell], metadata: object) -> None:
    language = _language(metadata)
    kinds: dict[str, Kind] = {"python": "cell", "bash": "command"}
    if language not in kinds:
        message = f"The notebook is in {language}, which labs do not run. Its code is only shown."
        draft.problems.append(Problem(severity="warning", file=draft.file, line=1, message=message))
    # Shift-Enter in the last cell leaves an empty one behind, which is no exercise.
    while len(cells) > 1 and cells[-2].type == "code" and not cells[-1].source.strip():
        cells.pop()
    if cells and cells[0].type != "code":
        settings, cells[0].source = front_matter(cells[0].source)
        draft.settings |= settings
    draft.title = draft.title or string_at(draft.settings, "title").strip()
    for cell in cells:
        if cell.type == "code":
            _code(draft, cell, language, kinds.get(language))
        elif cell.tags & {"solution", "check", "remove-cell"}:
            draft.has_answers |= "remove-cell" not in cell.tags
        else:
            _text(draft, cell)


def _language(metadata: object) -> str:
    language = (
        string_at(metadata, "kernelspec", "language")
        or string_at(metadata, "language_info", "name")
    ).lower()
    kernel = string_at(metadata, "kernelspec", "name").lower().partition("-")[0]
    language = language or {"ir": "r", "julia": "julia", "bash": "bash"}.get(kernel, "")
    # VS Code writes "plaintext" until a kernel has been chosen.
    return "python" if language in ("", "plaintext") or "python" in language else language


def _code(draft: Draft, cell: Cell, language: str, kind: Kind | None) -> None:
    code = Code(cell.source, language, kind, cell.line, cell.tags, cell.outputs, cell.id)
    code.graded, code.answer = cell.flag("nbgrader", "grade"), cell.flag("nbgrader", "solution")
    passage = Passage("", draft.file, cell.line, problems=draft.problems)
    passage.tokens = draft.add_code(code)
    draft.passages.append(passage)
    for token in passage.tokens:
        if token.type == "block":
            draft.cells.append(token.meta["block"])
        elif token.type == "shown_code":
            source = fenced(token.content, language)
            draft.cells.append({"cell_type": "markdown", "metadata": {}, "source": source})


def _text(draft: Draft, cell: Cell) -> None:
    parts = answers.split(cell.source, answers.TEXT_STUB, prose=True)
    text = parts.visible
    if cell.flag("nbgrader", "solution") and "SOLUTION" not in parts.regions:
        text = answers.TEXT_STUB
    draft.has_answers |= text != cell.source
    if cell.type != "markdown" and text.strip():
        text = fenced(text.strip("\n"), "text")
    # A picture that was pasted into an answer is part of it.
    attachments = {
        name: bundle
        for name, bundle in cell.attachments.items()
        if text == cell.source or name in text
    }
    passage = Passage(text, line=cell.line, on_one_line=cell.on_one_line, attachments=attachments)
    read_passage(draft, passage, fences_run=False, cells_run=False)
    if parts.unclosed is not None:
        passage.fault(parts.unclosed, "This BEGIN marker has no END marker.")
    if "hide-cell" in cell.tags:
        passage.tokens = folded(passage.tokens)
