"""Has a lab's waiting kernel import what a lesson begins with, while its learner reads."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from attrs import Factory, define
from labrun_lab.protocol.errors import ChannelClosed, ProtocolError
from labrun_lab.protocol.messages import Done, EndPreloaded, LessonContext, Preload, WarmKernel
from labrun_lab.waiting import within
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import Refusal
from labrun_orchestrator.labs.client import receive

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.labs.cpu_weight import CpuWeight
from labrun_worker.labs.rows import LabRows
from labrun_worker.retry import Background, retry_in_thread
from labrun_worker.runs.executor import LabConnection

_MEMORY_SECONDS = 60
"""How long it waits for memory, which comes free once a guessed need has been measured."""
_LONGEST_SECONDS = 20 * 60


@define
class Warmer:
    """The warming of one link's lab. None of it is needed, so what fails is left to a run."""

    _rows: LabRows
    _admission: Admission
    _profiles: MemoryProfiles
    _is_at_work: Callable[[], bool]
    _lab: LabConnection
    _weight: CpuWeight
    _is_warming: bool = False
    _preloading: asyncio.Task[None] | None = None
    _background: Background = Factory(Background)

    def warm_up(self, lesson_id: str) -> None:
        """Prepares the lab for a lesson that no page has open, and then records that."""
        if not self._is_warming:
            self._is_warming = True
            self._background.start(self._warm_up(lesson_id))

    def preload(self, lesson: StoredLesson, context: LessonContext) -> asyncio.Task[None]:
        """Begins, in place of any earlier lesson's. `context` has been prepared."""
        if self._preloading:
            self._preloading.cancel()
        self._preloading = self._background.start(self._preload(lesson, context))
        return self._preloading

    def give_way(self) -> None:
        """Frees what preloading holds, for somebody who waits."""
        self._lab.reservation.preload_profile = None
        if self._preloading:
            self._preloading.cancel()
        self._preloading = self._background.start(self._end_preloaded())

    async def _end_preloaded(self) -> None:
        with contextlib.suppress(ChannelClosed, ProtocolError):
            await self._lab.link.call(EndPreloaded())

    async def _warm_up(self, lesson_id: str) -> None:
        try:
            with contextlib.suppress(Refusal, ChannelClosed, ProtocolError):
                await within(_LONGEST_SECONDS, self._prepare(lesson_id))
            if not self._lab.link.is_lost:
                await retry_in_thread(self._rows.record_warm, self._lab.lab_id, lesson_id)
        finally:
            self._is_warming = False

    async def _prepare(self, lesson_id: str) -> None:
        preparer = self._lab.preparer
        course = await retry_in_thread(preparer.readable, lesson_id.partition("/")[0])
        # Of a lesson that is still closed, not even the imports reach the lab.
        is_open = lesson_id in course.lessons
        lesson = course.lesson(lesson_id if is_open else next(iter(course.lessons), ""))
        context = await preparer.prepare(course, lesson.context("en"))
        if not is_open or any(block.kind == "cell" for block in lesson.content.blocks):
            await self._lab.link.call(WarmKernel(context=context))
        if is_open and lesson.content.opening_imports:
            await asyncio.wait([self.preload(lesson, context)])

    async def _preload(self, lesson: StoredLesson, context: LessonContext) -> None:
        request = Preload(context=context, imports=lesson.content.opening_imports)
        with contextlib.suppress(ChannelClosed, ProtocolError, TimeoutError):
            async with asyncio.timeout(_LONGEST_SECONDS), self._lab.link.open(request) as channel:
                await receive(channel, Done)
                if not await self._reserve_memory(lesson):
                    return
                if not self._is_at_work():
                    self._weight.lower_for_preloading()
                try:
                    await channel.send_json(Done())
                    await receive(channel, Done)
                finally:
                    self._weight.restore()

    async def _reserve_memory(self, lesson: StoredLesson) -> bool:
        profile = await self._profiles.get(lesson.id, lesson.course.version.id)
        deadline = time.monotonic() + _MEMORY_SECONDS
        while not self._admission.grant_if_plenty(self._lab.reservation, profile):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(1)
        return True
