"""A lesson as a notebook of the learner's own: with their edits, without the author's answers."""

import copy
import hashlib
import json
import posixpath
from typing import Any

from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.learning.work import own_cells
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.storage.tables import Run, Work


def path_in_home(lesson: StoredLesson) -> str:
    """In the lesson's working folder, so that its relative paths hold."""
    content = lesson.content
    in_own_folder = content.workdir == content.module  # Elsewhere, two modules' names could meet.
    name = posixpath.basename(content.path) if in_own_folder else content.path.replace("/", " - ")
    return f"{lesson.workdir}/{name}.ipynb"


def kernel_name(lesson: StoredLesson) -> str:
    if not lesson.course.version.requirements:
        return "python3"
    return f"course-{hashlib.sha256(lesson.course.name.encode()).hexdigest()[:8]}"


def notebook(
    lesson: StoredLesson, work: list[Work], runs: list[Run], kernel: str = "python3"
) -> str:
    """`runs` give the cells their outputs."""
    edits = {each.key: each.text for each in work if each.kind == "edit"}
    outputs = {run.block: transcript.outputs(transcript.unpack(run.events)) for run in runs}
    own = own_cells(lesson, work)

    def own_after(block: str | None) -> list[dict[str, Any]]:
        return [_own_cell(each, outputs.get(each.key, [])) for each in own.get(block, [])]

    cells = []
    for cell in copy.deepcopy(lesson.content.notebook):
        cells.append(cell)
        if block := cell["metadata"].get("labrun", {}).get("block"):
            cell.update(source=edits.get(block, cell["source"]), outputs=outputs.get(block, []))
            cells += own_after(block)
    metadata = {
        "kernelspec": {"name": kernel, "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    whole = {"cells": cells + own_after(None), "metadata": metadata, "nbformat": 4}
    return json.dumps(whole | {"nbformat_minor": 5}, ensure_ascii=False, indent=1) + "\n"


def _own_cell(work: Work, outputs: list[dict[str, Any]]) -> dict[str, Any]:
    cell = {"id": work.key, "metadata": {}, "source": work.text}
    if work.kind == "text":
        return cell | {"cell_type": "markdown"}
    return cell | {"cell_type": "code", "execution_count": None, "outputs": outputs}
