"""Finds the files that are a lesson in another form, and so hold its answers."""

import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from ..errors import N_
from . import limits
from .draft import Draft
from .links import lesson_path
from .text import string_at

_BACKUP = re.compile(r"\.(md|ipynb)([.~#_-](bak|orig|old|save|swp|tmp|backup|txt|\d+)?)+$", re.I)
_JUPYTEXT = re.compile(rb"^#? *(jupytext|jupyter):\s*$", re.M)
_ANSWERS = re.compile(
    rb"^[ \t]*#+ *BEGIN (SOLUTION|HIDDEN|QUESTION)|^[ \t]*+[^\s#].*# ?SOLUTION( NO PROMPT)?\s*$",
    re.M,
)
_CELL_MARKER = re.compile(rb"^# (%%|\+|In\[)", re.M)
_TEXT_NOTEBOOKS = (".rmd", ".qmd", ".myst", ".mystnb", ".mnb", ".markdown")
EXPORTS = (".html", ".pdf", ".tex")
SCRIPTS = (".py", ".r", *_TEXT_NOTEBOOKS)
TWIN = N_("It is a lesson in another form, or holds solution markers.")


def holds_answers(script: bytes) -> bool:
    return bool(_ANSWERS.search(script))


def find_twins(
    files: Mapping[str, Path], sources: Collection[str], drafts: Mapping[str, Draft]
) -> set[str]:
    """`sources` are the lesson files, broken ones too; `drafts` are by lesson path."""
    real = {files[source] for source in sources}
    paths = {lesson_path(source) for source in sources}
    names = {posixpath.basename(path) for path in paths}
    paired = {
        posixpath.basename(path)
        for path, draft in drafts.items()
        if "py" in re.split(r"[,:./]+", string_at(draft.settings, "jupytext", "formats"))
    }

    def is_twin(file: str) -> bool:
        path, ending = posixpath.splitext(file)
        name, ending = posixpath.basename(path), ending.lower()
        if files[file] in real or _BACKUP.search(file):
            return True
        if ending in EXPORTS:
            return path in paths and (path not in drafts or drafts[path].is_abridged)
        if ending not in SCRIPTS:
            return False
        if name in (names if ending in _TEXT_NOTEBOOKS else paired):
            return True
        try:
            with files[file].open("rb") as stream:
                text = stream.read(limits.TEXT_BYTES)
        except OSError:
            return False  # It is reported when it is read as data.
        # Without such signs, a script of a lesson's name is a module that the lesson imports.
        is_notebook = _JUPYTEXT.search(text) or (name in names and _CELL_MARKER.search(text))
        return bool(is_notebook) or holds_answers(text)

    return {file for file in files if file not in sources and is_twin(file)}
