"""What a lesson page is told of runs, as `frontend/src/lesson/messages.ts` describes it."""

import functools
import hashlib
from typing import Any

from labrun_lab.eventlog import Event
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse, StoredLesson
from labrun_orchestrator.languages import translate
from labrun_orchestrator.learning.explanations import Explainer
from labrun_orchestrator.runs.judging import judge
from labrun_orchestrator.storage.tables import Run
from pydantic_core import to_json

from labrun_web.painter import Painter
from labrun_web.views import Reader, RunSummary


def message(kind: str, **fields: Any) -> str:
    return to_json({"type": kind, **fields}).decode()


def events_message(run: Run, events: list[Event]) -> str:
    which = {"id": run.id, "block": run.block, "number": run.number}
    return message("events", run=which, events=Painter().events(events))


def result_messages(core: Core, lesson: StoredLesson, reader: Reader, runs: list[Run]) -> list[str]:
    """One for each of a learner's ended runs: how it is judged, and why it failed."""
    if not runs:
        return []
    account_id = runs[0].account_id
    passed = core.workbook.passed(account_id, lesson.id, runs[0].block if len(runs) == 1 else None)

    @functools.cache
    def explainer() -> Explainer:
        latest = core.runs.latest_in(account_id, lesson.id, whole=False)
        return Explainer(lesson, core.workbook.of(account_id, lesson.id), latest)

    def explanation(run: Run) -> dict[str, Any] | None:
        if not run.error or (found := explainer().explain(run)) is None:
            return None
        words = translate(reader.language, found.message, **found.values)
        return {"message": words, "action": found.action, "targets": found.targets}

    return [
        message(
            "run",
            run=RunSummary.of(run, reader),
            result={
                "source": run.source,
                "judgement": judge(run, lesson),
                "passed": run.block in passed,
            },
            explanation=explanation(run),
        )
        for run in runs
    ]


@functools.lru_cache(maxsize=256)
def edition(course: StoredCourse, lesson_id: str) -> str:
    """Changes with the lesson, and not with the rest of its course."""
    return hashlib.sha256(course.lessons[lesson_id].model_dump_json().encode()).hexdigest()[:16]
