"""Runs every block of a course, as a learner who knows the solutions, and reports what fails."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal

import structlog
from attrs import define, frozen
from labrun_orchestrator.courses.catalogue import Catalogue, StoredLesson
from labrun_orchestrator.courses.checks import CourseChecks, build_problem
from labrun_orchestrator.courses.library import Library
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.labs.reasons import REASONS
from labrun_orchestrator.lessons.model import Block, Problem
from labrun_orchestrator.runs.judging import PASSES, judge
from labrun_orchestrator.runs.runs import MAX_SOURCE
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import RunStatus
from labrun_orchestrator.storage.tables import Run

from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.containers.packages import Packages
from labrun_worker.jobs.lesson_runner import LessonRunner
from labrun_worker.labs.supervisor import Supervisor
from labrun_worker.labs.throwaway import ThrowawayLabs
from labrun_worker.retry import retry_in_thread

_TOO_LONG = f"the block has more than {MAX_SOURCE} characters, and cannot be run"

log = structlog.get_logger()


@frozen
class CourseChecker:
    """The job that checks a version. Each lesson gets a new lab, and all share one home."""

    _settings: Settings
    _catalogue: Catalogue
    _library: Library
    _checks: CourseChecks
    _packages: Packages
    _throwaways: ThrowawayLabs
    _profiles: MemoryProfiles
    _supervisor: Supervisor

    async def check_next(self) -> None:
        if not self._supervisor.has_capacity_left:
            return
        if (version_id := await asyncio.to_thread(self._checks.claim)) is None:
            return
        course = await retry_in_thread(self._catalogue.version, version_id)
        await self._packages.environment(course.version.requirements)
        builds = await retry_in_thread(self._library.builds, course.version)
        problems = [build_problem(build.log) for build in builds if build.state == "failed"][:1]
        async with self._throwaways.home() as home:
            for lesson in map(course.lesson, course.lessons):
                if lesson.content.blocks:
                    problems += [each async for each in self._check_lesson(home, lesson)]
            await retry_in_thread(self._checks.finish, version_id, problems)

    async def _check_lesson(self, home: str, lesson: StoredLesson) -> AsyncIterator[Problem]:
        version_id, block = lesson.course.version.id, lesson.content.blocks[0]
        while not self._supervisor.has_capacity_left:
            await asyncio.sleep(0.2)
        profile = await self._profiles.get(lesson.id, version_id)
        verdicts = _LessonJudge(lesson, Limits.of(self._settings, None))
        try:
            async with self._throwaways.lab(home, profile) as lab:
                runner = LessonRunner(lab, lesson, self._settings.run_seconds)
                for block in lesson.content.blocks:
                    position = f"{lesson.content.file}:{block.line}"
                    await retry_in_thread(self._checks.report, version_id, position)
                    if len(block.solved_source) > MAX_SOURCE:
                        yield verdicts.error(block, _TOO_LONG)
                    elif problem := verdicts.problem_with(block, *await runner.run(block)):
                        yield problem
            if await self._packages.are_ready(lesson.course):  # Else it has imported too little.
                await self._profiles.store(profile, runner.measured())
        except Exception as fault:
            log.exception("a lesson could not be checked", lesson=lesson.id)
            yield verdicts.error(
                block, f"the lab failed ({fault!r}), so the lesson was not run to its end"
            )


@define
class _LessonJudge:
    """The verdicts on one lesson's runs. Below an exercise or a prompt, a failure only warns."""

    _lesson: StoredLesson
    _limits: Limits
    _excuse: str | None = None

    def error(self, block: Block, message: str) -> Problem:
        return self._problem("error", block.line, message)

    def problem_with(self, block: Block, run: Run, prompted: bool) -> Problem | None:
        if block.exercise and block.solution is None:
            self._excuse = f"the unfinished exercise at line {block.line}"
        if prompted:
            self._excuse = f"the prompt at line {block.line}"
            message = "the block waits for input, so it was not run to its end"
            return self._problem("warning", block.line, message)
        if fault := self._fault(run, block):
            line = (block.check_line if run.verdict else None) or block.line
            if self._excuse and run.status != RunStatus.INTERRUPTED and run.verdict != "not_run":
                return self._problem(
                    "warning", line, f"{fault} (perhaps because of {self._excuse})"
                )
            return self._problem("error", line, fault)
        if block.raises and run.status == RunStatus.SUCCEEDED:
            return self._problem("warning", block.line, "the block is meant to fail, and did not")
        return None

    def _fault(self, run: Run, block: Block) -> str | None:
        if run.status == RunStatus.SUCCEEDED:
            return {
                "timed_out": "the check took too long",
                "not_run": "the check could not run",
                "failed": f"the check fails: {run.hint}",
            }.get(run.verdict or "")
        if block.raises and run.status == RunStatus.FAILED and not run.reason:
            # It must count for a learner who runs it, and an untouched exercise never does.
            if block.exercise or judge(run, self._lesson) in PASSES:
                return None
            return f"the block is meant to fail, but not with this error: {run.error}"
        if run.reason:
            return REASONS[run.reason] % self._limits.message_values()
        if block.kind == "cell":
            return f"the cell fails: {run.error}"
        return f"the command ends with exit code {run.exit_code}: {run.error or 'no output'}"

    def _problem(self, severity: Literal["error", "warning"], line: int, message: str) -> Problem:
        return Problem(
            severity=severity, file=self._lesson.content.file, line=line, message=message
        )
