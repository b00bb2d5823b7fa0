"""One run, from its hand-over to the agent until the database has it."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.errors import ChannelClosed, Code, ProtocolError
from labrun_lab.protocol.eventlog import EventLog
from labrun_lab.protocol.messages import (
    EndOtherKernels,
    Execute,
    GetStatus,
    HasRun,
    RunControl,
    RunResult,
)
from labrun_lab.waiting import race, within
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.ledger import Ending, Ledger
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import RunStatus, WaitReason
from labrun_orchestrator.storage.tables import Run

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.capacity.reservations import AdmissionRequest, Reservation
from labrun_worker.containers.link import Link
from labrun_worker.containers.preparer import Preparer
from labrun_worker.retry import retry_in_thread
from labrun_worker.runs import events

_STOP_SECONDS = 90
_SAVE_SECONDS = 0.5
_NOTICEABLE_WAIT = 1
_END_KERNELS_SECONDS = 10


@dataclass(frozen=True)
class LabConnection:
    """A lab, for as long as one link to it lasts."""

    lab_id: str
    launch_id: str
    link: Link
    preparer: Preparer
    reservation: Reservation
    on_asked: Callable[[], None]
    """Called when a run begins, or is to stop."""
    on_run_end: Callable[[], None]
    since: float = field(default_factory=time.time)


class RunExecutor:
    """A run on this host. It waits for memory, goes to the agent, and has its events stored."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        admission: Admission,
        profiles: MemoryProfiles,
        lab: LabConnection,
        run: Run,
    ) -> None:
        self.run = run
        self.log = EventLog()
        self.stop_wanted = asyncio.Event()
        self._settings = settings
        self._ledger = ledger
        self._admission = admission
        self._profiles = profiles
        self._lab = lab
        self._request: AdmissionRequest | None = None
        self._handed_over = asyncio.Event()
        self._channel: Channel | None = None
        self._lesson: StoredLesson | None = None
        self._agent_ended = False
        self._ending: Ending | None = None
        self._clock_runs = asyncio.Event()
        self._out_of_time = False
        self._save_now = asyncio.Event()
        self._logger = structlog.get_logger(run_id=run.id, lab_id=run.lab_id)
        for event in transcript.unpack(run.events):  # What a worker before this one has saved.
            self.log.add(event, event["n"])

    async def execute(self) -> bool:
        """Sees the run through, and says whether others wait. A lost link raises ChannelClosed."""
        try:
            try:
                await race(self._hand_over(), self._enforce_deadline(), self._keep_saving())
            except ChannelClosed, ProtocolError:
                raise
            except Exception:
                self._logger.exception("a run could not be executed")
                self._ending = self._ending or _interrupted(Code.LAB_FAILED)
            if not self._agent_ended and not await within(_STOP_SECONDS, self._stop_in_lab()):
                raise ProtocolError("a run was not stopped")
            more = await self._store(self._ending or Ending(RunStatus.STOPPED))
            with contextlib.suppress(ChannelClosed):
                await within(5, self._send({"stored": True}))
            return more
        finally:
            self._finish_request()
            if self._channel:
                self._channel.close()

    async def interrupt(self, reason: str) -> None:
        """Ends a run whose lab is gone. What it had printed is kept."""
        await self._store(
            self._ending or _interrupted("time_limit" if self._out_of_time else reason)
        )

    async def answer(self, text: str) -> None:
        await self._send({"input": text})

    async def _hand_over(self) -> None:
        run, lab = self.run, self._lab
        try:
            course = await lab.preparer.course(run.version_id)
        except NotFound:
            self._ending = _interrupted("lab_stopped")
            return
        self._lesson = lesson = course.lesson(run.lesson)
        block = lesson.content.block(run.block)
        if block and block.check != block.public_check:
            block = await retry_in_thread(self._ledger.for_practice, run, block)
        check = block.check if block else None
        request = Execute(id=run.id, kind=run.kind, source=run.source, check=check, block=run.block)
        # Claimed before this link was made, it may be with the agent already.
        is_resumed = (run.started_at or 0) < lab.since and await self._agent_has_it()
        if not is_resumed and not await self._wait_for_memory():
            return
        self._clock_runs.set()
        if not is_resumed:
            context = lesson.context(run.language, run.block)
            request.context = await lab.preparer.prepare(course, context)
            lab.on_asked()
        self._channel = await lab.link.open_channel(request)
        self._handed_over.set()
        await race(self._collect_events(self._channel, block), self._announce_if_slow())

    async def _collect_events(self, channel: Channel, block: Block | None) -> None:
        while not isinstance(message := await events.next_message(channel), RunResult):
            if message.n > self.log.last:
                self.log.add(message.model_dump(), message.n)
                if isinstance(message, events.Prompt):
                    self._save_now.set()
                    self._finish_request()  # Others must not wait for one learner's answer.
        self._ending, self._agent_ended = Ending.of(message, block, self._out_of_time), True

    async def _wait_for_memory(self) -> bool:
        """Gives False if the run is stopped meanwhile. Waiting counts toward no time limit."""
        run = self.run
        profile = await self._profiles.get(run.lesson, run.version_id)
        request = self._admission.request(self._lab.reservation, profile, run.started_at)
        self._request = request
        while not (request.granted.is_set() or self.stop_wanted.is_set()):
            if await within(
                _NOTICEABLE_WAIT, race(request.granted.wait(), self.stop_wanted.wait())
            ):
                break
            reason = WaitReason.LESSON_MEMORY if request.enlarges else WaitReason.BLOCK_MEMORY
            if reason != run.waiting_for:
                run.waiting_for = reason
                await retry_in_thread(self._ledger.record_wait, run)
            # Or a class that fills the host could never move on to its next lesson.
            if request.enlarges and request.other_kernels and self._admission.nobody_to_evict:
                await within(_END_KERNELS_SECONDS, self._end_other_kernels(request))
        if run.waiting_for or time.time() - (run.started_at or 0) > _NOTICEABLE_WAIT:
            run.waiting_for, run.started_at = None, time.time()
            await retry_in_thread(self._ledger.record_wait, run)
        return request.granted.is_set()

    async def _end_other_kernels(self, request: AdmissionRequest) -> None:
        held = request.other_kernels
        await self._lab.link.call(EndOtherKernels(lesson=self.run.lesson))
        request.reservation.kernels = (await self._lab.link.call(GetStatus())).kernels
        self._admission.give_back(request, max(0, held - request.other_kernels))

    def _finish_request(self) -> None:
        if self._request:
            self._admission.finish(self._request)
            self._request = None

    async def _stop_in_lab(self) -> None:
        """Makes sure that a run which is about to be recorded as ended does not go on."""
        if self._channel:
            self._channel.close()  # It may have been left in the middle of a message.
            self._channel = None
        if await self._agent_has_it():
            self._channel = await self._lab.link.open_channel(Execute(id=self.run.id))
            await self._send({"stop": True})
            while not isinstance(await events.next_message(self._channel), RunResult):
                pass

    async def _agent_has_it(self) -> bool:
        return (await self._lab.link.call(HasRun(id=self.run.id))).known

    async def _send(self, control: RunControl) -> None:
        if self._channel:
            await self._channel.send_json(control)

    async def _announce_if_slow(self) -> None:
        """Tells pages that it runs. A run that ends at once is announced only then."""
        await asyncio.sleep(0.04)
        await asyncio.to_thread(self._ledger.announce, self.run)
        await asyncio.Future()

    async def _enforce_deadline(self) -> None:
        """Stops the run when asked, or at its time limit. The agent is not relied on for that."""
        await self._clock_runs.wait()
        deadline = (self.run.started_at or 0) + self._settings.run_seconds
        if not await within(max(0.01, deadline - time.time()), self.stop_wanted.wait()):
            self._out_of_time = True
        self._lab.on_asked()
        if not await within(2, self._handed_over.wait()):
            if self._out_of_time:
                self._ending = _interrupted("time_limit")
            return  # It is still waiting for the course's packages.
        await within(_STOP_SECONDS, self._send({"stop": True}))
        await asyncio.sleep(_STOP_SECONDS)
        raise ProtocolError("a run was not stopped")

    async def _keep_saving(self) -> None:
        saved = self.log.last
        while True:
            await asyncio.sleep(0.1)
            # A long log is saved less often: each save writes all of it.
            await within(_SAVE_SECONDS * (1 + self.log.size / 250_000), self._save_now.wait())
            self._save_now.clear()
            if saved != self.log.last:
                saved = self.log.last
                await retry_in_thread(self._ledger.save_so_far, self.run, self.log.since(0))

    async def _store(self, ending: Ending) -> bool:
        logged = self.log.since(0)
        more = await retry_in_thread(self._ledger.end, self.run, ending, logged, self._lesson)
        self.log.end()
        self._logger.info("run ended", status=ending.status, reason=ending.reason)
        return more


def _interrupted(reason: str) -> Ending:
    return Ending(RunStatus.INTERRUPTED, reason=reason)
