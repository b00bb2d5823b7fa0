"""Why a run failed, by plain rules. Where no rule is sure, there is no explanation."""

import difflib
import posixpath
from dataclasses import dataclass, field
from typing import Literal

from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import N_
from labrun_orchestrator.learning import names
from labrun_orchestrator.learning.work import own_cells
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.runs.trouble import MISSING_MODULE, MISSING_NAME, missing_file
from labrun_orchestrator.storage.tables import Run, Work

_HOME = "/home/learner"


@dataclass(frozen=True)
class Explanation:
    message: str
    values: dict[str, str]
    action: Literal["run_above", "go_to", "restore_file"] | None = None
    targets: list[str] = field(default_factory=list)
    """Block ids, or a file's path in the home."""


def explain(
    run: Run, lesson: StoredLesson, work: list[Work], latest: list[Run]
) -> Explanation | None:
    """`latest` is the last run of each of the lesson's blocks."""
    if run.error is None or run.reason:
        return None
    if run.kind == "cell" and (name := MISSING_NAME.match(run.error)):
        return _missing_name(name[1], run, lesson, work, latest)
    if module := MISSING_MODULE.match(run.error):
        return _missing_module(module[1], lesson)
    if file := missing_file(run.error):
        return _missing_file(file, lesson)
    return None


def _missing_name(
    name: str, run: Run, lesson: StoredLesson, work: list[Work], latest: list[Run]
) -> Explanation | None:
    above = _cells_above(run.block, lesson, work)
    definers = [key for key, source in above.items() if name in names.defined(source)]
    if definers:
        ran_here = {
            each.block
            for each in latest
            if each.kernel == run.kernel and each.source == above.get(each.block or "")
            if each.status == "succeeded"
        }
        if ran_here.issuperset(definers):
            return None
        message = N_(
            "“%(name)s” is defined in a cell above, which has not run to its end since Python "
            "last started."
        )
        return Explanation(message, {"name": name}, "run_above")

    exercises = [block for block in lesson.content.blocks if block.exercise and block.id in above]
    solved_by = [block for block in exercises if name in names.defined(block.solution or "")]
    block = lesson.content.block(run.block)
    # A name that the author did not write is the learner's own slip.
    if not solved_by and block and _left_to_the_learner(name, block):
        open_ones = [each for each in exercises if each.solution is None]
        solved_by = [each for each in open_ones if above[each.id] == each.source] or open_ones
    if not solved_by:
        return None
    message = N_("No cell defines “%(name)s” yet. That is your part, in an exercise above.")
    return Explanation(message, {"name": name}, "go_to", [each.id for each in solved_by[-3:]])


def _left_to_the_learner(name: str, block: Block) -> bool:
    return name in names.used(block.source) and name not in names.defined(block.source)


def _cells_above(key: str | None, lesson: StoredLesson, work: list[Work]) -> dict[str, str]:
    """Their sources as the learner has them, by key."""
    edits = {each.key: each.text for each in work if each.kind == "edit"}
    own = own_cells(lesson, work)
    cells: dict[str, str] = {}
    for block in lesson.content.blocks:
        if block.kind == "cell":
            cells[block.id] = edits.get(block.id, block.source)
        cells |= {cell.key: cell.text for cell in own.get(block.id, []) if cell.kind == "code"}
    cells |= {cell.key: cell.text for cell in own.get(None, []) if cell.kind == "code"}
    return dict(list(cells.items())[: list(cells).index(key)]) if key in cells else {}


def _missing_module(module: str, lesson: StoredLesson) -> Explanation | None:
    if "." in module:  # The package is there, and only this part of it is not.
        return None
    if (path := f"{lesson.workdir}/{module}.py") in lesson.course.files:
        return _offer_original(path)
    message = N_(
        "Your lab has no module “%(name)s”. If that is spelled right, a teacher can add its "
        "package to the course's requirements.txt."
    )
    return Explanation(message, {"name": module})


def _missing_file(file: str, lesson: StoredLesson) -> Explanation | None:
    wanted = posixpath.normpath(posixpath.join(_HOME, lesson.workdir, file))
    wanted = wanted.removeprefix(f"{_HOME}/")
    if wanted in lesson.course.files:
        return _offer_original(wanted)
    by_name = {posixpath.basename(path).lower(): path for path in lesson.course.files}
    near = difflib.get_close_matches(posixpath.basename(wanted).lower(), by_name, 1, cutoff=0.8)
    if not near:
        return None
    nearest = posixpath.relpath(f"/{by_name[near[0]]}", f"/{lesson.workdir}")
    message = N_("There is no file “%(name)s”. Did you mean “%(nearest)s”?")
    return Explanation(message, {"name": file, "nearest": nearest})


def _offer_original(path: str) -> Explanation:
    message = N_("“%(name)s” came with the course, and was not found.")
    return Explanation(message, {"name": posixpath.basename(path)}, "restore_file", [path])
