"""The kinds of file that are lessons. A new one needs a reader here, and a line in `FORMATS`."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.formats.markdown import read_markdown
from labrun_orchestrator.lessons.formats.notebook import read_notebook
from labrun_orchestrator.lessons.reading.draft import Draft

FORMATS: dict[str, tuple[Callable[[str, str], Draft], int]] = {
    ".ipynb": (read_notebook, limits.NOTEBOOK_BYTES),
    ".md": (read_markdown, limits.TEXT_BYTES),
}
"""By a file's ending: its reader, which takes its name and its text, and its most bytes."""

_PAPERWORK = re.compile(r"licen[cs]e|copying|contributing|code.of.conduct|changelog|citation", re.I)


def is_lesson(path: str) -> bool:
    file = PurePosixPath(path)
    ending = file.suffix.lower()
    is_paperwork = ending == ".md" and file.stem.isupper() and _PAPERWORK.match(file.stem)
    return ending in FORMATS and not is_paperwork
