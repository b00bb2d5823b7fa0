"""What a learner can take away."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.learning.notebooks import notebook, notebook_without_lesson
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.storage.tables import Account, Classroom, Member, Note, Progress, Run, Work

_RECORDS = {
    "work": (Work, ("lesson", "key", "kind", "text")),
    "progress": (Progress, ("lesson", "block", "passed", "trouble", "at")),
    "memberships": (Member, ("class_id", "name")),
    "notes": (Note, ("class_id", "lesson", "block", "text", "created_at")),
}
_RUN_FIELDS = ("id", "lesson", "block", "kind", "source", "status", "reason", "created_at")


def lesson_notebooks(core: Core, account_id: str) -> dict[str, str]:
    """The lessons that the learner has written in or run, by file name, published or not."""
    with core.database.read() as session:
        ran = set(session.scalars(select(Progress.lesson).filter_by(account_id=account_id)))
    notebooks = {}
    for lesson_id in sorted(ran | core.workbook.lessons(account_id)):
        work = core.workbook.of(account_id, lesson_id)
        runs = core.runs.latest_in(account_id, lesson_id)
        lesson = _as_last_seen(core, lesson_id, [*work, *runs])
        notebooks[f"lessons/{lesson_id}.ipynb"] = (
            notebook(lesson, work, runs) if lesson else notebook_without_lesson(work, runs)
        )
    return notebooks


def _as_last_seen(core: Core, lesson_id: str, rows: list[Work | Run]) -> StoredLesson | None:
    """The published lesson, or else one that the learner has seen. Never an upload's."""
    if published := core.catalogue.find(lesson_id):
        return published
    newest_first = sorted(rows, key=lambda row: -row.created_at)
    for version_id in dict.fromkeys(filter(None, (row.version_id for row in newest_first))):
        with contextlib.suppress(NotFound):
            return core.catalogue.version(version_id).lesson(lesson_id)
    return None


def personal_data(core: Core, account: Account) -> Iterator[str]:
    """One JSON object, in pieces, since the runs' outputs can be large."""
    data: dict[str, Any] = {"account": _fields(account, ("email", "role", "created_at", "seen_at"))}
    with core.database.read() as session:
        for name, (table, fields) in _RECORDS.items():
            rows = session.scalars(select(table).filter_by(account_id=account.id))
            data[name] = [_fields(row, fields) for row in rows]
        taught = session.scalars(select(Classroom).filter_by(teacher_id=account.id))
        data["classes_taught"] = [_fields(row, ("id", "name", "course")) for row in taught]
        own_runs = select(Run.number).filter_by(account_id=account.id).order_by(Run.number)
        numbers = session.scalars(own_runs).all()
    yield json.dumps(data, ensure_ascii=False)[:-1] + ', "runs": ['
    separator = ""
    for number in numbers:
        with core.database.read() as session:
            run = session.get(Run, number)
        if run:
            outputs = {"outputs": transcript.outputs(transcript.unpack(run.events))}
            yield separator + json.dumps(_fields(run, _RUN_FIELDS) | outputs, ensure_ascii=False)
            separator = ", "
    yield "]}\n"


def _fields(row: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}
