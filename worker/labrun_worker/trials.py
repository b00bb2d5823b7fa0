"""Measures a lesson's need for memory, by running its blocks once in a lab of nobody's."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import structlog
from labrun_lab.channels import Channel, Json
from labrun_lab.waiting import race, within
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.settings import MB
from labrun_orchestrator.storage.tables import new_id

from labrun_worker import reports
from labrun_worker.host_parts import HostParts
from labrun_worker.link import Link
from labrun_worker.patience import patiently
from labrun_worker.seats import WARM_LAB

_HOME = ".trial"
_BLOCK_SECONDS = 20
_LESSON_SECONDS = 180
_PAUSE_AFTER_FAILURE = 60
_MARGIN = 1.05
"""Learners write more than the solution does."""
_NEGLIGIBLE = 16 * MB
"""No run waits for this little in passing."""

log = structlog.get_logger()


class Trials:
    def __init__(self, parts: HostParts) -> None:
        self._parts = parts

    async def try_what_is_due(self) -> None:
        if (need := self._parts.seating.due_for_trial()) is None:
            return
        uses: list[tuple[int, int]] = []
        try:
            course = await patiently(self._parts.core.catalogue.version, need.version_id)
            async with self._lab() as link:
                await within(_LESSON_SECONDS, self._play(link, course.lesson(need.lesson), uses))
        finally:
            need.no_trial_before = time.monotonic() + _PAUSE_AFTER_FAILURE
        if uses:
            lasting, passing = map(max, zip(*uses, strict=True))
            need.lasting, need.measured = int(max(lasting, WARM_LAB) * _MARGIN), True
            need.passing = passing if passing > _NEGLIGIBLE else 0
            log.info(
                "lesson measured",
                lesson=need.lesson,
                lasting_mb=need.lasting // MB,
                passing_mb=need.passing // MB,
            )

    async def clear_away(self) -> None:
        await asyncio.to_thread(self._parts.engine.remove, self._parts.engine.name("trial"))
        await self._parts.keeper.call("delete", home=_HOME)

    @contextlib.asynccontextmanager
    async def _lab(self) -> AsyncIterator[Link]:
        parts = self._parts
        name, limits = parts.engine.name("trial"), Limits.of(parts.core.settings, None)
        await self.clear_away()
        try:
            async with parts.keeper.lend(_HOME, limits.home_mb, create=True) as mount:
                trial = specifications.trial(parts.lab_specification(limits, mount))
                await asyncio.to_thread(parts.engine.start, name, "trial", trial)
            with contextlib.closing(await parts.attach(name, lambda _: None)) as link:
                yield link
        finally:
            await self.clear_away()

    async def _play(self, link: Link, lesson: StoredLesson, uses: list[tuple[int, int]]) -> None:
        """Adds what the lab holds after each block, and what it took on top while that ran."""
        place = await self._parts.preparer(link).place(lesson, "en")
        uses.append((held := await _memory(link), 0))
        for block in lesson.content.blocks:
            samples = [held]
            await race(_run(link, block, place), _sample(link, samples))
            samples.append(held := await _memory(link))
            uses.append((held, max(samples) - max(samples[0], held)))


async def _run(link: Link, block: Block, place: Json) -> None:
    """A block that asks for input, or takes long, is stopped as a learner would stop it."""
    request = {"kind": block.kind, "source": block.solved_source, "check": block.check}
    with await link.open("run", id=new_id(), place=place, **request) as channel:
        deadline = asyncio.create_task(_stop_after(channel, _BLOCK_SECONDS))
        try:
            while not isinstance(message := await reports.run_message(channel), reports.End):
                if isinstance(message, reports.Prompt):
                    await channel.send_json({"stop": True})
        finally:
            deadline.cancel()
        await channel.send_json({"stored": True})


async def _stop_after(channel: Channel, seconds: float) -> None:
    await asyncio.sleep(seconds)
    await channel.send_json({"stop": True})


async def _sample(link: Link, samples: list[int]) -> None:
    while True:
        await asyncio.sleep(0.02)
        samples.append(await _memory(link))


async def _memory(link: Link) -> int:
    return (await reports.status(link)).memory
