"""Measures a lesson's need for memory, by running its blocks once in a lab of nobody's."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import structlog
from labrun_lab.channels import Channel, Json
from labrun_lab.waiting import race, within
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.settings import MB
from labrun_orchestrator.storage.tables import new_id

from labrun_worker import reports
from labrun_worker.host_parts import HostParts
from labrun_worker.link import Link
from labrun_worker.patience import patiently
from labrun_worker.seats import GUESS, Need

_HOME = ".trial"
_BLOCK_SECONDS = 20
_LESSON_SECONDS = 180
_PAUSE_AFTER_FAILURE = 60
_MARGIN = 1.05
"""Learners write more than the solution does."""
_NEGLIGIBLE = 16 * MB
"""No run waits for this little outside its kernel."""

log = structlog.get_logger()


class Trials:
    def __init__(self, parts: HostParts) -> None:
        self._parts = parts

    async def try_what_is_due(self) -> None:
        if (need := self._parts.seating.due_for_trial()) is None:
            return
        version, found = need.version, Need(need.lesson, lasting=0)
        try:
            course = await patiently(self._parts.core.catalogue.version, version)
            async with asyncio.timeout(2):  # Others must not wait while its packages are built.
                await self._parts.packages.environment(course.version.requirements)
            async with self._lab() as link:
                place = await self._parts.preparer(link).place(course.lesson(need.lesson), "en")
                blocks = course.lessons[need.lesson].blocks
                if not await within(_LESSON_SECONDS, _play(link, blocks, place, found)):
                    found.lasting = max(found.lasting, GUESS)
        except BaseException:
            need.no_trial_before = time.monotonic() + _PAUSE_AFTER_FAILURE
            raise
        need.lasting, need.measured_version = int(found.lasting * _MARGIN), version
        need.beside = found.beside
        need.passing = found.passing if found.passing > _NEGLIGIBLE else 0
        log.info(
            "lesson measured",
            lesson=need.lesson,
            lasting_mb=(need.lasting + need.beside) // MB,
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


async def _play(link: Link, blocks: list[Block], place: Json, found: Need) -> None:
    empty = after = await reports.status(link)
    for block in blocks:
        before, samples = after, [0]
        await race(_run(link, block, place), _sample(link, samples))
        after = await reports.status(link)
        found.lasting = max(found.lasting, kernels := sum(after.kernels.values()))
        if after.memory - kernels > empty.memory + _NEGLIGIBLE:
            found.beside = max(found.beside, after.memory - kernels)
        found.passing = max(found.passing, max(samples) - max(before.memory, after.memory))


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
        samples.append((await reports.status(link)).memory)
