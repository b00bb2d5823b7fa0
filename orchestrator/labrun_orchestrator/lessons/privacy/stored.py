"""Takes private parts out of a lesson that an earlier release stored. Its source is not at hand."""

import re
from collections.abc import Iterator, Sequence
from html import unescape
from typing import Any

from labrun_orchestrator.lessons.limits import Inseparable
from labrun_orchestrator.lessons.model import Html, Lesson, Problem, Slot
from labrun_orchestrator.lessons.privacy import answers
from labrun_orchestrator.lessons.privacy.names import is_for_instructors

_FENCED = re.compile(r"^```.*?^```", re.M | re.S)
_UNKNOWN_DIRECTIVE = re.compile(r"The directive \{(.*)\} is unknown")
# What `::: instructor` became: this line in the notebook, and a fold on the page.
_NOTE_HEADING = "**Instructor**"
_FOLD_EDGE = re.compile(r'<details class="fold">|<details\b[^<>]*>|</details>')
_PLAIN_FOLD = '<details class="fold"><summary>\0label details\0'
_SLOT = re.compile("\0(\\w+) ([^\0]*)\0")
_FIRST_WORDS = 3
_UPLOAD_AGAIN = "Add the course again, so that its source is read"


def without_private_parts(lesson: Lesson, problems: Sequence[Problem]) -> Lesson:
    """`problems` are those that were stored with it. Raises `Inseparable`."""
    for problem in (each for each in problems if each.file == lesson.file):
        directive = _UNKNOWN_DIRECTIVE.match(problem.message)
        if "has no END marker" in problem.message or (
            directive and is_for_instructors(directive[1])
        ):
            raise Inseparable(f"it was stored with them. {_UPLOAD_AGAIN}", problem.line)
    if any(map(_has_markers, lesson.notebook)):
        raise Inseparable(f"it was stored with them. {_UPLOAD_AGAIN}")

    page = before = "".join(
        part.html if isinstance(part, Html) else f"\0{part.type} {part.key}\0"
        for part in lesson.parts
    )
    cells = []
    for cell in lesson.notebook:
        if cell["cell_type"] == "markdown":
            page, source = _without_notes(page, cell["source"])
            cell = cell | {"source": source}
        cells.append(cell)
    if page == before:
        return lesson
    headings = [each for each in lesson.headings if f'id="{each.anchor}"' in page]
    return lesson.model_copy(
        update={"parts": _parts(page), "notebook": cells, "headings": headings}
    )


def _has_markers(cell: dict[str, Any]) -> bool:
    source = cell["source"]
    code = source if cell["cell_type"] == "code" else "\n".join(_FENCED.findall(source))
    return answers.has_markers(code) or answers.has_markers(source, prose=True)


def _without_notes(page: str, source: str) -> tuple[str, str]:
    """Removes instructors' notes.

    The notebook shows where a note begins, and the page where it ends.
    """
    kept, lines = [], source.split("\n")
    while lines:
        line = lines.pop(0)
        if line.strip() != _NOTE_HEADING:
            kept.append(line)
            continue
        start = _words("\n".join(lines))[:_FIRST_WORDS]
        fold, *rivals = [each for each in _folds(page) if _begins_with(each, start)] or [""]
        if not fold and _PLAIN_FOLD not in page:
            kept.append(line)  # The author's own bold word.
            continue
        if not fold or rivals or "\0block " in fold or "\0blank " in fold:
            raise Inseparable(f"it was stored with a note for instructors. {_UPLOAD_AGAIN}")
        page = page.replace(fold, "", 1)
        unmet = _words(fold)
        while lines and unmet:
            for word in _words(lines.pop(0)):
                if unmet[:1] == [word]:
                    unmet.pop(0)
    return page, "\n".join(kept)


def _folds(page: str) -> Iterator[str]:
    opened = []
    for edge in _FOLD_EDGE.finditer(page):
        if edge[0] != "</details>":
            opened.append(edge.start())
        elif opened:
            yield page[opened.pop() : edge.end()]


def _begins_with(fold: str, words: list[str]) -> bool:
    own = _words(fold)[:_FIRST_WORDS]
    return bool(own) and own == words[: len(own)]


def _words(text: str) -> list[str]:
    """Of HTML or Markdown, without tags and links' addresses."""
    return re.findall(r"[^\W_]+", unescape(re.sub(r"</?\w[^<>]*>|\]\([^()]*\)|\0.*?\0", " ", text)))


def _parts(page: str) -> list[Html | Slot]:
    html, *rest = _SLOT.split(page)
    parts: list[Html | Slot] = [Html(html=html)]
    for kind, key, html in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [Slot.model_validate({"type": kind, "key": key}), Html(html=html)]
    return parts
