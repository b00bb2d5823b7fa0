"""Lists the files that belong to a course."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from labrun_orchestrator.errors import N_, TooLarge
from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.model import Problem
from labrun_orchestrator.lessons.text import storable

_LITTER = {"__pycache__", "__MACOSX", "node_modules", "_build", "Thumbs.db", "desktop.ini"}


def natural_order(path: str) -> list[tuple[list[str | int], str]]:
    def key(name: str) -> list[str | int]:
        pieces = re.split(r"(\d+)", name.casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    return [(key(name), name) for name in os.path.splitext(path)[0].split("/")]


def list_files(root: Path, exclude: Sequence[str], problems: list[Problem]) -> dict[str, Path]:
    """Each file's real location, by its path in the course, in the order of lessons."""
    seen = 0

    def walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        nonlocal seen
        for entry in folder.iterdir():
            # macOS spells ü as two characters in file names, and authors type it as one.
            path = prefix + unicodedata.normalize("NFC", entry.name)
            if _is_ignored(path, exclude):
                continue
            seen += 1
            if seen > limits.FILES:
                message = N_("The course has more than %(limit)s files and folders.")
                raise TooLarge("course_too_large", message, limit=limits.FILES)
            real = Path(os.path.realpath(entry)) if entry.is_symlink() else entry
            if real != entry and not _is_inside(real, root, exclude):
                continue
            try:
                if path != storable(path):
                    raise OSError(0, "Its name is not UTF-8")
                if real.is_file():
                    yield path, real
                elif real.is_dir() and real not in above and not (real / "pyvenv.cfg").exists():
                    yield from walk(real, path + "/", above | {real})
            except OSError as error:
                problems.append(unreadable(storable(path), error))

    files = dict(walk(root, "", frozenset([root])))
    return {path: files[path] for path in sorted(files, key=lambda p: (natural_order(p), p))}


def unreadable(path: str, error: OSError) -> Problem:
    message = f"It cannot be read: {error.strerror}."
    return Problem(severity="error", file=path, line=None, message=message)


def steps_to(path: str) -> list[str]:
    """The folders above it from the top down, and then the path itself."""
    return list(itertools.accumulate(path.split("/"), "{}/{}".format))


def matches_within(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern names it, or a folder above it."""
    return any(matches(step, patterns) for step in steps_to(path))


def matches(path: str, patterns: Sequence[str]) -> bool:
    """As `exclude` and `include` mean it: names anywhere, or paths from the top."""
    name = path.rpartition("/")[2]
    for written in patterns:
        # Most authors' file systems know no letter case, but `[A-Z]` asks for one.
        fold = str if "[" in written else str.lower
        pattern = fold(unicodedata.normalize("NFC", written)).replace("\\", "/")
        pattern = pattern.removesuffix("/**").rstrip("/")
        from_top = pattern.removeprefix(".").lstrip("/") if "/" in pattern[:2] else pattern
        forms = (from_top, from_top.replace("**/", ""))
        if fnmatchcase(fold(name), pattern) or any(fnmatchcase(fold(path), it) for it in forms):
            return True
    return False


def _is_inside(real: Path, root: Path, exclude: Sequence[str]) -> bool:
    """Whether a symlink's target belongs to the course.

    A symlink must not bring back what is outside, hidden or excluded.
    """
    if not real.is_relative_to(root):
        return False
    path = unicodedata.normalize("NFC", str(real.relative_to(root)))
    return real == root or not any(_is_ignored(step, exclude) for step in steps_to(path))


def _is_ignored(path: str, exclude: Sequence[str]) -> bool:
    name = path.rpartition("/")[2]
    is_litter = name.startswith((".", "~$")) or name.endswith("~") or name in _LITTER
    return is_litter or matches(path, exclude)
