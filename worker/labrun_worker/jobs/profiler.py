"""Measures the lessons that no check has measured, once their guesses begin to fill the host."""

import asyncio
import collections
import time

from attrs import frozen
from labrun_lab.waiting import within
from labrun_orchestrator.courses.catalogue import Catalogue

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import GUESS, MemoryProfile, MemoryProfiles
from labrun_worker.containers.packages import Packages
from labrun_worker.jobs.lesson_runner import LessonRunner
from labrun_worker.labs.throwaway import ThrowawayLabs
from labrun_worker.retry import retry_in_thread

_BLOCK_SECONDS = 20
_LESSON_SECONDS = 180
_PAUSE_AFTER_FAILURE = 60


@frozen
class Profiler:
    """The job that replaces a guessed memory profile by a measured one."""

    _catalogue: Catalogue
    _packages: Packages
    _throwaways: ThrowawayLabs
    _admission: Admission
    _profiles: MemoryProfiles

    def is_pending(self) -> bool:
        """Whether the host may only seem full, until a guess has been measured."""
        guesses = any(each.measured_version is None for each in self._unmeasured())
        return guesses and self.due() is not None

    def due(self) -> MemoryProfile | None:
        """Gives the commonest, once unmeasured lessons hold a quarter of the memory left."""
        unmeasured = self._unmeasured()
        held = sum(each.expected_kernel_bytes for each in unmeasured.elements())
        return (
            unmeasured.most_common(1)[0][0]
            if unmeasured and 3 * held > self._admission.free
            else None
        )

    async def measure_next(self) -> None:
        if (profile := self.due()) is None:
            return
        await self._profiles.reload(profile)  # Another host may have measured it meanwhile.
        try:
            if profile.measured_version != profile.version_id:
                await self._measure(profile)
        finally:
            profile.retry_at = time.monotonic() + _PAUSE_AFTER_FAILURE

    async def _measure(self, profile: MemoryProfile) -> None:
        course = await retry_in_thread(self._catalogue.version, profile.version_id)
        lesson = course.lesson(profile.lesson)
        # Other lessons must not wait while this one's packages are built.
        async with asyncio.timeout(2):
            if not await self._packages.are_ready(course):
                return

        async def run_all() -> None:
            for block in lesson.content.blocks:
                await runner.run(block)

        async with self._throwaways.home() as home, self._throwaways.lab(home, None) as lab:
            runner = LessonRunner(lab, lesson, _BLOCK_SECONDS)
            finished = await within(_LESSON_SECONDS, run_all())
        measured = runner.measured(at_least=0 if finished else GUESS)
        await self._profiles.store(profile, measured)

    def _unmeasured(self) -> collections.Counter[MemoryProfile]:
        in_use = [profile for each in self._admission.reservations for profile in each.all_profiles]
        return collections.Counter(
            each
            for each in in_use + [request.profile for request in self._admission.waiting]
            if each.measured_version != each.version_id and each.retry_at <= time.monotonic()
        )
