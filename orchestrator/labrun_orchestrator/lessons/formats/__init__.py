"""The kinds of file that are lessons. A new one needs a reader here, and a line in `FORMATS`."""

import pkgutil
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.reading.draft import Draft

FORMATS = {
    ".md": ("markdown:read_markdown", limits.TEXT_BYTES),
    ".ipynb": ("notebook:read_notebook", limits.NOTEBOOK_BYTES),
}
"""By a file's ending: its reader, which makes a `Draft` of its name and text, and its most bytes.

Readers are imported on first use, since they need the rules on links and privacy that need this.
"""
ANY_ENDING = "|".join(map(re.escape, FORMATS))

_PAPERWORK = re.compile(r"licen[cs]e|copying|contributing|code.of.conduct|changelog|citation", re.I)


def is_lesson(path: str) -> bool:
    file = PurePosixPath(path)
    ending = file.suffix.lower()
    is_paperwork = ending == ".md" and file.stem.isupper() and _PAPERWORK.match(file.stem)
    return ending in FORMATS and not is_paperwork


def reader_of(path: str) -> tuple[Callable[[str, str], Draft], int]:
    reader, most_bytes = FORMATS[PurePosixPath(path).suffix.lower()]
    return pkgutil.resolve_name(f"{__name__}.{reader}"), most_bytes
