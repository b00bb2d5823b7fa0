"""Reads a folder as a course."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from labrun_orchestrator.errors import N_, Refusal, TooLarge
from labrun_orchestrator.lessons import limits
from labrun_orchestrator.lessons.folder import list_files, matches_within, unreadable
from labrun_orchestrator.lessons.formats import FORMATS, is_lesson, reader_of
from labrun_orchestrator.lessons.limits import Unreadable
from labrun_orchestrator.lessons.model import Course, Lesson, Problem
from labrun_orchestrator.lessons.privacy.paths import each_once, find_private, withheld
from labrun_orchestrator.lessons.privacy.twins import TWIN, find_twins
from labrun_orchestrator.lessons.reading.draft import Draft
from labrun_orchestrator.lessons.reading.finish import finish
from labrun_orchestrator.lessons.rendering.links import Links, lesson_path
from labrun_orchestrator.lessons.settings import (
    Settings,
    is_near_miss,
    is_settings,
    read_settings,
    restricts,
)
from labrun_orchestrator.lessons.text import decode
from labrun_orchestrator.lessons.versions.lineage import trace

REQUIREMENTS = "requirements.txt"


def is_course(folder: Path) -> bool:
    """Whether it has settings or a lesson at its top, a README aside."""
    return folder.is_dir() and (
        has_settings(folder)
        or any(
            is_lesson(name) and name[0] != "." and name.lower() != "readme.md"
            for name in _file_names(folder)
        )
    )


def has_settings(folder: Path) -> bool:
    """Also under a wrong name, which `read_course` then points out."""
    return os.access(folder, os.R_OK | os.X_OK) and any(_settings_files(folder))


def read_course(
    folder: Path,
    *,
    name: str | None = None,
    max_bytes: int,
    previous: Sequence[Lesson] = (),
    older: Sequence[Lesson] = (),
) -> Course:
    """Raises a `Refusal` only if nothing can be taken; a broken file becomes a `Problem`.

    Lessons, blocks and blanks keep their identity if they are found again in `previous`, the
    stored version to go by, or else in `older`, the lessons of all others, newest first.
    """
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        message = N_("%(folder)s is not a folder that can be read.")
        raise Refusal("not_a_course", message, folder=str(folder))
    root = folder.resolve()
    name = name or unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)
    settings_file, settings = _settings(root)
    course = Course(name, settings.title or name, settings.language, settings.visibility, None)
    for line, warning in settings.warnings:
        course.problems.append(
            Problem(severity="warning", file=settings_file, line=line, message=warning)
        )
    listed = list_files(root, settings.exclude, course.problems)
    listed.pop(settings_file, None)
    if not any(map(is_lesson, listed)):
        message = N_("%(folder)s holds no lessons: no %(endings)s files.")
        raise Refusal("not_a_course", message, folder=name, endings=" / ".join(FORMATS))
    private = _private(root, listed, settings)
    course.problems += each_once(private.values())
    files = {file: path for file, path in listed.items() if file not in private}
    sources = {file: path for file, path in files.items() if is_lesson(file)}
    if requirements := files.pop(REQUIREMENTS, None):
        with _as_problem(course, REQUIREMENTS):
            course.requirements = _read_text(requirements, limits.SETTINGS_BYTES)
    # Twins are known only once the lessons are read, but a course far too large need not wait.
    _refuse_above(max_bytes, [p for f, p in files.items() if not _may_be_source(f, sources)])
    drafts = _read_drafts(course, sources)
    twins = find_twins(files, sources, drafts)
    course.problems += [withheld(file, TWIN) for file in files if file in twins]
    data = {file: path for file, path in files.items() if file not in twins and file not in sources}
    _refuse_above(max_bytes, list(data.values()))
    for file, path in data.items():
        with _as_problem(course, file):
            course.files[file] = path.read_bytes()
            if path.stat().st_mode & 0o100:
                course.executables.add(file)
    links = Links(course, drafts, (listed.keys() - data.keys()) | {settings_file})
    unread = {lesson_path(file) for file in listed if is_lesson(file)} - drafts.keys()
    histories = trace(drafts, previous, older, unread)
    for lesson, draft in drafts.items():
        with _as_problem(course, draft.file):
            course.lessons.append(finish(draft, links, settings, histories[lesson]))
        course.problems += sorted(draft.problems, key=lambda problem: problem.line or 0)
    return course


def _settings(root: Path) -> tuple[str, Settings]:
    """With the name of their file."""
    name, *others = _settings_files(root) or [""]
    try:
        if others:
            raise Unreadable(f"{others[0]} holds settings too. Join the two in course.yaml.")
        if name and not is_settings(name):
            raise Unreadable("Settings are not read under this name. Call the file course.yaml.")
        return name, read_settings(_read_text(root / name, limits.SETTINGS_BYTES) if name else "")
    except Unreadable as error:
        problem = error.as_problem(name)
    except OSError as error:
        problem = unreadable(name, error)
    # Going on without it could publish what it excludes or keeps for accounts.
    raise Refusal("bad_course_settings", "%(problem)s", problem=str(problem))


def _settings_files(folder: Path) -> list[str]:
    names = _file_names(folder)
    return [name for name in names if is_settings(name)] or [
        name for name in names if is_near_miss(name) and _restricts(folder / name)
    ]


def _file_names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if entry.is_file())


def _restricts(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return restricts(file.read(limits.SETTINGS_BYTES))
    except OSError:
        return True


def _private(root: Path, files: dict[str, Path], settings: Settings) -> dict[str, Problem]:
    inner_courses = [
        file
        for file, path in files.items()
        if is_settings(posixpath.basename(file)) and _restricts(path)
    ]
    private = find_private(files, settings.include, inner_courses)
    # A symlink must not bring one back under another name.
    for file, path in files.items():
        goal = unicodedata.normalize("NFC", str(path.relative_to(root)))
        if goal in private and not matches_within(file, settings.include):
            private.setdefault(file, withheld(file, private[goal].message))
    return private


def _read_drafts(course: Course, sources: dict[str, Path]) -> dict[str, Draft]:
    """Reads lessons, by path. Of two files with one path the first wins, as `.ipynb` over `.md`."""
    drafts: dict[str, Draft] = {}
    tried = set()
    for file, source in sources.items():
        path = lesson_path(file)
        if path in tried and path not in drafts:
            course.problems.append(withheld(file, TWIN))  # It may be an export, with the answers.
            continue
        tried.add(path)
        with _as_problem(course, file):
            read, most_bytes = reader_of(file)
            draft = read(file, _read_text(source, most_bytes))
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
    return is_lesson(file) or any(path + ending in sources for ending in ("", *FORMATS))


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
        course.problems.append(cause.as_problem(file))
