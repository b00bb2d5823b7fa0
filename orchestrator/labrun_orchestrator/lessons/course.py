"""Reads a folder as a course."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import N_, Refusal, TooLarge
from . import limits
from .draft import Draft
from .folder import is_lesson, list_files, unreadable
from .lesson import finish
from .limits import Unreadable
from .links import Links, lesson_path
from .markdown_file import read_markdown
from .model import Course, Lesson, Problem
from .notebook_file import read_notebook
from .settings import Settings, read_settings
from .text import decode
from .twins import find_twins

SETTINGS = "course.yaml"
REQUIREMENTS = "requirements.txt"


def is_course(folder: Path) -> bool:
    """Whether it has course.yaml or a lesson at its top, a README aside."""
    if not folder.is_dir():
        return False
    names = (entry.name for entry in folder.iterdir() if entry.is_file())
    return any(
        name == SETTINGS or (is_lesson(name) and name[0] != "." and name.lower() != "readme.md")
        for name in names
    )


def read_course(
    folder: Path, *, name: str | None = None, max_bytes: int, previous: Sequence[Lesson] = ()
) -> Course:
    """Raises a `Refusal` only if nothing can be taken; a broken file becomes a `Problem`.

    Blocks and blanks that are found again in `previous`, the stored version, keep their ids.
    """
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        message = N_("%(folder)s is not a folder that can be read.")
        raise Refusal("not_a_course", message, folder=str(folder))
    root = folder.resolve()
    name = name or unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)
    settings = _settings(root)
    course = Course(name, settings.title or name, settings.language, settings.visibility, None)
    for line, warning in settings.warnings:
        course.problems.append(
            Problem(severity="warning", file=SETTINGS, line=line, message=warning)
        )
    files = list_files(root, settings.exclude, course.problems)
    files.pop(SETTINGS, None)
    sources = {file: path for file, path in files.items() if is_lesson(file)}
    if not sources:
        message = N_("%(folder)s holds no lessons: no .md or .ipynb files.")
        raise Refusal("not_a_course", message, folder=str(folder))
    if requirements := files.pop(REQUIREMENTS, None):
        with _as_problem(course, REQUIREMENTS):
            course.requirements = _read_text(requirements, limits.SETTINGS_BYTES)
    # Twins are known only once the lessons are read, but a course far too large need not wait.
    _refuse_above(max_bytes, [p for f, p in files.items() if not _may_be_source(f, sources)])
    drafts = _read_drafts(course, sources)
    withheld = find_twins(files, sources, drafts) | sources.keys()
    data = {file: path for file, path in files.items() if file not in withheld}
    _refuse_above(max_bytes, list(data.values()))
    for file, path in data.items():
        with _as_problem(course, file):
            course.files[file] = path.read_bytes()
            if path.stat().st_mode & 0o100:
                course.executables.add(file)
    links = Links(course, drafts, withheld | {SETTINGS, REQUIREMENTS})
    stored = {lesson.path: lesson for lesson in previous}
    for lesson, draft in drafts.items():
        with _as_problem(course, draft.file):
            course.lessons.append(finish(draft, links, settings, stored.get(lesson)))
        course.problems += sorted(draft.problems, key=lambda problem: problem.line or 0)
    return course


def _settings(root: Path) -> Settings:
    path = root / SETTINGS
    if not path.is_file():
        return Settings()
    try:
        return read_settings(_read_text(path, limits.SETTINGS_BYTES))
    except Unreadable as error:
        problem = Problem(severity="error", file=SETTINGS, line=error.line, message=str(error))
    except OSError as error:
        problem = unreadable(SETTINGS, error)
    # Going on without it could publish what it excludes or keeps for accounts.
    raise Refusal("bad_course_settings", "%(problem)s", problem=str(problem))


def _read_drafts(course: Course, sources: dict[str, Path]) -> dict[str, Draft]:
    """By lesson path. Of two files with one path, the notebook wins: it has the outputs."""
    drafts: dict[str, Draft] = {}
    for file, source in sources.items():
        path = lesson_path(file)
        with _as_problem(course, file):
            if file.lower().endswith(".ipynb"):
                draft = read_notebook(file, _read_text(source, limits.NOTEBOOK_BYTES))
            else:
                draft = read_markdown(file, _read_text(source, limits.TEXT_BYTES))
            draft.title = draft.title or posixpath.basename(path)
            first = drafts.setdefault(path, draft)
            if first is not draft and not draft.settings.keys() & {"jupytext", "jupyter"}:
                message = f"It is left out, because {first.file} has the same name."
                first.problems.append(
                    Problem(severity="warning", file=file, line=1, message=message)
                )
    return drafts


def _read_text(path: Path, limit: int) -> str:
    if path.stat().st_size > limit:
        raise Unreadable(f"The file is larger than {limit / 1e6:g} MB.")
    return decode(path.read_bytes())


def _may_be_source(file: str, sources: dict[str, Path]) -> bool:
    path = lesson_path(file)
    return (
        path in sources or f"{path}.md" in sources or f"{path}.ipynb" in sources or is_lesson(file)
    )


def _refuse_above(max_bytes: int, paths: list[Path]) -> None:
    size = sum(path.stat().st_size for path in paths if path.exists())
    if size > max_bytes:
        message = N_(
            "The course's data files take %(size)s MB, and a learner's home has room for "
            "%(limit)s MB. Leave some out with `exclude` in course.yaml."
        )
        size_mb, limit_mb = f"{size / 1e6:.4g}", f"{max_bytes / 1e6:.4g}"
        raise TooLarge("course_too_large", message, size=size_mb, limit=limit_mb)


@contextmanager
def _as_problem(course: Course, file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        course.problems.append(unreadable(file, error))
    except (Unreadable, RecursionError) as error:
        cause = error if isinstance(error, Unreadable) else Unreadable("It is nested too deeply.")
        problem = Problem(severity="error", file=file, line=cause.line, message=str(cause))
        course.problems.append(problem)
