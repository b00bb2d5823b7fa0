"""Runs a lesson's blocks in a throwaway lab, with their solutions, and measures its memory."""

import asyncio

import structlog
from labrun_lab.protocol.messages import Execute, Status
from labrun_lab.waiting import race
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.runs.ledger import Ending
from labrun_orchestrator.settings import MB
from labrun_orchestrator.storage.tables import LessonMemory, Run, new_id

from labrun_worker.labs.throwaway import ThrowawayLab
from labrun_worker.runs import unstored

_STARVED = 4
"""A block has this many times its limit, counting its waits for a CPU or the disk."""
_SILENT_SECONDS = 180
_MARGIN = 1.05
"""Learners write more than the solution does."""
_NEGLIGIBLE = 16 * MB
"""No run waits for this little outside its kernel."""

log = structlog.get_logger()


class LessonRunner:
    """One pass through a lesson. A block that asks for input, or outlasts `seconds`, is stopped."""

    def __init__(self, lab: ThrowawayLab, lesson: StoredLesson, seconds: float) -> None:
        self._lab = lab
        self._lesson = lesson
        self._seconds = seconds
        self._empty_bytes: int | None = None
        self._kernel_bytes = self._background_bytes = self._peak_bytes = self._highest = 0

    async def run(self, block: Block) -> tuple[Run, bool]:
        """Gives the block's run, which is not stored, and whether it asked for input."""
        lesson = self._lesson
        context = await self._lab.preparer.prepare(lesson.course, lesson.context("en", block.id))
        async with asyncio.timeout(_STARVED * self._seconds + _SILENT_SECONDS):
            source, before = block.solved_source, await self._lab.status()
            request = Execute(id=new_id(), context=context, kind=block.kind, source=source)
            request.check, request.seconds, self._highest = block.check, self._seconds, 0
            executing = asyncio.create_task(self._execute(request, block))
            await race(executing, self._sample_memory())
            self._record_memory(before, await self._lab.status())
        return executing.result()

    def measured(self, at_least: int = 0) -> LessonMemory:
        """Gives what the blocks have taken so far."""
        found = LessonMemory(
            version_id=self._lesson.course.version.id,
            lesson=self._lesson.id,
            kernel_bytes=int(max(self._kernel_bytes, at_least) * _MARGIN),
            background_bytes=self._background_bytes,
            peak_bytes=self._peak_bytes if self._peak_bytes > _NEGLIGIBLE else 0,
        )
        kept_mb = (found.kernel_bytes + found.background_bytes) // MB
        log.info(
            "lesson measured", lesson=found.lesson, kept_mb=kept_mb, peak_mb=found.peak_bytes // MB
        )
        return found

    async def _execute(self, request: Execute, block: Block) -> tuple[Run, bool]:
        outcome = await unstored.execute(self._lab.link, request, _STARVED * self._seconds)
        ending = Ending.of(outcome.result, block, out_of_time=not outcome.prompted)
        return ending.as_run(block.id, request.source, outcome.events), outcome.prompted

    async def _sample_memory(self) -> None:
        while True:
            await asyncio.sleep(0.02)
            self._highest = max(self._highest, (await self._lab.status()).memory)

    def _record_memory(self, before: Status, after: Status) -> None:
        self._empty_bytes = self._empty_bytes or before.memory
        self._kernel_bytes = max(self._kernel_bytes, kernels := sum(after.kernels.values()))
        if after.memory - kernels > self._empty_bytes + _NEGLIGIBLE:
            self._background_bytes = max(self._background_bytes, after.memory - kernels)
        self._peak_bytes = max(self._peak_bytes, self._highest - max(before.memory, after.memory))
