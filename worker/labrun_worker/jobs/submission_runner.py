"""Runs one submission in a throwaway lab. A step that ends its kernel costs only that step."""

import asyncio
from collections.abc import AsyncIterator

from attrs import Factory, define
from labrun_lab.protocol.errors import Code
from labrun_lab.protocol.messages import EndKernel, Execute, LessonContext, WriteFile
from labrun_orchestrator.homework.files import HandInFiles
from labrun_orchestrator.homework.sheet import Sheet, Step
from labrun_orchestrator.runs.ledger import Ending
from labrun_orchestrator.states import RunStatus
from labrun_orchestrator.storage.tables import SubmissionFile, new_id

from labrun_worker.labs.throwaway import ThrowawayLab
from labrun_worker.runs import unstored

IN_ALL = 20
"""A submission has this many times a step's limit. The steps beyond that are not run."""
_STARVED = 20
"""A step that takes this many times its limit, and a minute, has not been given the CPU."""
_LEAST_SECONDS = 0.02
_UNTIL_STOPPED = 1_000_000
_OUR_FAULTS = (Code.LAB_FAILED, "no_kernel", "terminal_failed")
_ENDS_THE_KERNEL = ("kernel_exited", "kernel_restarted")


class MarkingFault(Exception):
    """A reason why a submission cannot be marked now, for which it may not be to blame."""


@define
class SubmissionRunner:
    """One pass through a sheet's steps, each with `seconds`."""

    _lab: ThrowawayLab
    _sheet: Sheet
    _files: HandInFiles
    _seconds: float
    _harmless: list[Step] = Factory(list)
    """The cells so far, but for those that ran out of time or ended their kernel."""
    _used: float = 0

    @property
    def _has_time(self) -> bool:
        return self._used < IN_ALL * self._seconds

    async def run(self) -> None:
        await self._lab.preparer.deliver(self._sheet.lesson.course)
        if not self._lab.preparer.has(self._sheet.lesson.course):
            raise MarkingFault("the course's data does not fit into a home")
        for file in (each for each in self._sheet.files if each.sha256):
            path = f"{self._sheet.lesson.workdir}/{file.path}"
            request = WriteFile(path=path, overwrite=True, size=file.size, executable=True)
            await self._lab.link.write(request, self._content(file))
        needs_replay = False
        for step in self._sheet.steps():
            while needs_replay and self._has_time:
                needs_replay = not await self._replay(step)
            if not self._has_time:
                self._sheet.record(step, Ending(RunStatus.INTERRUPTED, reason="not_run"), [])
                continue
            outcome = await self._execute(step)
            ending = Ending.of(outcome.result, None, out_of_time=not outcome.prompted)
            if outcome.prompted:
                ending = Ending(RunStatus.STOPPED, reason="prompt")
            self._sheet.record(step, ending, outcome.events)
            needs_replay = _has_lost_its_kernel(step, outcome)
            if step.kind == "cell" and not (needs_replay or ending.reason == "time_limit"):
                self._harmless.append(step)

    async def _replay(self, before: Step) -> bool:
        """Brings the variables back in new kernels, and says whether that has worked."""
        await self._lab.link.call(EndKernel(context=await self._context(before)))
        for position, step in enumerate(self._harmless):
            if not self._has_time:
                return False
            outcome = await self._execute(step)
            is_out_of_time = outcome.result.status == "stopped" and not outcome.prompted
            if is_out_of_time or _has_lost_its_kernel(step, outcome):
                del self._harmless[position]
                return False
        return True

    async def _execute(self, step: Step) -> unstored.Outcome:
        request = Execute(id=new_id(), context=await self._context(step), kind=step.kind)
        request.source, request.check, request.seconds = step.source, step.check, self._seconds
        request.check_seconds = _UNTIL_STOPPED
        async with asyncio.timeout(longest := _STARVED * self._seconds + 60):
            outcome = await unstored.execute(self._lab.link, request, 2 * longest)
        if outcome.result.reason in _OUR_FAULTS:
            raise MarkingFault(outcome.result.reason)
        self._used += max(outcome.result.seconds, _LEAST_SECONDS)
        return outcome

    async def _context(self, step: Step) -> LessonContext:
        lesson = self._sheet.lesson
        return await self._lab.preparer.prepare(lesson.course, lesson.context("en", step.block))

    async def _content(self, file: SubmissionFile) -> AsyncIterator[bytes]:
        yield await asyncio.to_thread(b"".join, self._files.content(file))


def _has_lost_its_kernel(step: Step, outcome: unstored.Outcome) -> bool:
    result = outcome.result
    has_died = result.status == "failed" and result.exit_code is None
    return step.kind == "cell" and (has_died or result.reason in _ENDS_THE_KERNEL)
