"""Finds the files and folders of a course that are private, going by their paths alone."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from labrun_orchestrator.errors import N_
from labrun_orchestrator.lessons.folder import matches, steps_to
from labrun_orchestrator.lessons.model import Problem
from labrun_orchestrator.lessons.privacy.names import (
    Words,
    names_solution,
    names_teaching_material,
    topic_of,
    words_in,
)
from labrun_orchestrator.lessons.privacy.twins import CODE

HOW_TO_INCLUDE = N_("To publish what only looks private, name it under `include` in course.yaml.")
NOTE_IN_ANOTHER_FORM = "a note for instructors is read only as ::: instructor"

_GRADERS = N_("It is a grader's: it holds solutions, marks or students' work.")
_SOLUTION = N_("It is named as a solution or an answer key.")
_TEACHING = N_("It is named as an instructor's material.")
_NOTE = N_("This part of the lesson is for instructors.")
_OWN_SETTINGS = N_(
    "Its settings restrict it, but only those at the course's top are read. Move them there."
)

_GRADERS_ANYWHERE = re.compile(
    r"gradebook\.db.*|nbgrader_config\.(py|json)|(autograded|source_with_tests|autograder)/"
    r"|(.*[-_])?autograder([-_].*)?\.zip"
)
_IN_NBGRADERS_ROOT = re.compile(
    r"(submitted|feedback|exchange|downloaded)/|grades\.csv|autotests\.yml"
)
_HANDED_IN = re.compile(r"(submitted|submissions|abgaben)/")
_DOCUMENT = re.compile(r".*\.(md|ipynb|[rq]md|rst|txt|tex|pdf|html?|docx?|pptx?|od[tp]|zip)")


def find_private(
    files: Collection[str], include: Sequence[str] = (), inner_settings: Collection[str] = ()
) -> dict[str, Problem]:
    """Each private file, with the report that covers it: its own, or that of a folder above it.

    `inner_settings` are settings files in subfolders that restrict what is beside them.
    """
    entries: dict[str, set[str]] = defaultdict(set)
    for file in files:
        for step in _steps(file):
            folder, name = _split_parent(step)
            entries[folder].add(name)
    topics = {topic_of(_words(name)) for names in entries.values() for name in names}
    with_notebooks = {step for file in files if file.endswith(".ipynb") for step in _steps(file)}

    reasons: dict[str, str | None] = {}
    for folder, names in entries.items():
        in_root = _is_nbgraders_root({name.lower() for name in names})
        for name in names:
            is_graders = (
                _GRADERS_ANYWHERE.fullmatch(name.lower())
                or (in_root and _IN_NBGRADERS_ROOT.fullmatch(name.lower()))
                or (_HANDED_IN.fullmatch(name.lower()) and folder + name in with_notebooks)
            )
            reasons[folder + name] = _GRADERS if is_graders else _by_name(name, topics)
    reasons |= {_split_parent(file)[0]: _OWN_SETTINGS for file in inner_settings}

    private = {}
    for file in files:
        steps = _steps(file)
        # Including a folder answers for its name, and not for the names within it.
        included = [matches(step.rstrip("/"), include) for step in steps]
        for depth, step in enumerate(steps):
            reason = reasons[step]
            if reason and (reason == _OWN_SETTINGS or not any(included[depth:])):
                private[file] = withheld(step, reason)
                break
    return private


def withheld(file: str, reason: str, line: int | None = None) -> Problem:
    return Problem(severity="withheld", file=file, line=line, message=reason)


def instructors_note(file: str, line: int | None) -> Problem:
    return withheld(file, _NOTE, line)


def each_once(reports: Iterable[Problem]) -> list[Problem]:
    return list({report.file: report for report in reports}.values())


def _by_name(name: str, topics: Collection[Words]) -> str | None:
    words = _words(name)
    is_text = name.endswith("/") or bool(_DOCUMENT.fullmatch(name.lower()))
    # teacher.py is a module, and loops_teacher.py is not.
    is_code = name.lower().endswith(CODE) and len(words) > 1
    is_data = not (is_text or is_code)
    if names_solution(words, topics, is_data=is_data):
        return _SOLUTION
    return _TEACHING if names_teaching_material(words, topics, is_data=is_data) else None


def _is_nbgraders_root(names: set[str]) -> bool:
    return bool(
        names & {"nbgrader_config.py", "nbgrader_config.json", "gradebook.db", "autograded/"}
        or ("source/" in names and names & {"release/", "submitted/", "feedback/"})
    )


def _steps(file: str) -> list[str]:
    """From the top down. Folders end in a slash."""
    return [step if step == file else f"{step}/" for step in steps_to(file)]


def _split_parent(step: str) -> tuple[str, str]:
    start = step.rstrip("/").rfind("/") + 1
    return step[:start], step[start:]


def _words(name: str) -> Words:
    return words_in(posixpath.splitext(name)[0].removesuffix(".tar"))
