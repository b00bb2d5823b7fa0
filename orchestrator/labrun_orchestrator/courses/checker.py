"""Runs every block of a course in a real lab, as a learner who knows the solutions."""

import time
from collections.abc import Callable, Iterator

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse, StoredLesson
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.lessons.model import Block, Problem
from labrun_orchestrator.reasons import REASONS
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.runs import MAX_SOURCE, OPEN
from labrun_orchestrator.storage.tables import Run


def run_course(core: Core, course: StoredCourse, progress: Callable[[str], None]) -> list[Problem]:
    account = core.signup.create_stand_in("check")
    problems: list[Problem] = []
    try:
        for lesson_id in course.lessons:
            problems += _run_lesson(core, account.id, course.lesson(lesson_id), progress)
            core.labs.stop(account.id)  # The next lesson gets the lab's whole memory.
    finally:
        core.roster.delete(account.id)
    for build in core.library.builds(course.version):
        if build.state == "failed":
            return [build_problem(build.log), *problems]
    return problems


def build_problem(log: str) -> Problem:
    errors = [line for line in log.splitlines() if line.lower().startswith("error")]
    cause = (errors or log.splitlines() or [""])[-1][:500]
    message = f"the packages could not be installed. {cause}"
    return Problem(severity="error", file="requirements.txt", line=None, message=message)


def _run_lesson(
    core: Core, account_id: str, lesson: StoredLesson, progress: Callable[[str], None]
) -> Iterator[Problem]:
    file, excuse = lesson.content.file, None
    for block in lesson.content.blocks:
        progress(f"{file}:{block.line}")
        source = block.solved_source
        if len(source) > MAX_SOURCE:
            message = f"the block has more than {MAX_SOURCE} characters, and cannot be run"
            yield Problem(severity="error", file=file, line=block.line, message=message)
            continue
        if block.exercise and block.solution is None:
            excuse = f"the unfinished exercise at line {block.line}"
        run = core.runs.submit(account_id, lesson, block.kind, source, block.id, "en")
        run, prompted = _outcome(core, run)
        if prompted:
            excuse = f"the prompt at line {block.line}"
            message = "the block waits for input, so it was not run to its end"
            yield Problem(severity="warning", file=file, line=block.line, message=message)
        elif fault := _fault(core, run, block):
            line = (block.check_line if run.verdict else None) or block.line
            if excuse and run.status != "interrupted" and run.verdict != "not_run":
                message = f"{fault} (perhaps because of {excuse})"
                yield Problem(severity="warning", file=file, line=line, message=message)
            else:
                yield Problem(severity="error", file=file, line=line, message=fault)
        elif block.raises and run.status == "succeeded":
            message = "the block is meant to fail, and did not"
            yield Problem(severity="warning", file=file, line=block.line, message=message)


def _outcome(core: Core, run: Run) -> tuple[Run, bool]:
    prompted, pause = False, 0.005
    while run.status in OPEN:
        time.sleep(pause := min(pause * 1.5, 0.3))
        run = core.runs.get(run.account_id, run.id)
        asking = transcript.prompt(transcript.unpack(run.events)) is not None
        if asking and run.status == "running" and not prompted:
            prompted = True
            core.runs.stop(run.account_id, run.id)
    return run, prompted


def _fault(core: Core, run: Run, block: Block) -> str | None:
    if run.status == "succeeded":
        if run.verdict == "timed_out":
            return "the check took too long"
        if run.verdict == "not_run":
            return "the check could not run"
        return f"the check fails: {run.hint}" if run.verdict == "failed" else None
    if block.raises and run.status == "failed" and not run.reason:
        # It must count for a learner who runs it, and an untouched exercise never does.
        if block.exercise or core.workbook.passed(run.account_id, run.lesson, block.id):
            return None
        return f"the block is meant to fail, but not with this error: {run.error}"
    if run.reason:
        return REASONS[run.reason] % Limits.of(core.settings, None).message_values()
    if block.kind == "cell":
        return f"the cell fails: {run.error}"
    return f"the command ends with exit code {run.exit_code}: {run.error or 'no output'}"
