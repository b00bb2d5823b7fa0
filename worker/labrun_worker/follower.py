"""One run, from its hand-over to the agent until the database has it."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

import structlog
from labrun_lab.channels import Channel, ChannelClosed, ProtocolError
from labrun_lab.eventlog import EventLog
from labrun_lab.waiting import race, within
from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.reasons import LAB_REASONS
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.ledger import Ending
from labrun_orchestrator.storage.tables import Run

from labrun_worker import reports
from labrun_worker.link import Link
from labrun_worker.patience import patiently
from labrun_worker.preparing import Preparer
from labrun_worker.seating import Seating
from labrun_worker.seats import Seat, Turn

_SAVE_SECONDS = 0.5
_STOP_SECONDS = 90
_NOTICEABLE_WAIT = 1


@dataclass(frozen=True)
class Connection:
    """A lab, for as long as one link to it lasts."""

    link: Link
    preparer: Preparer
    seat: Seat
    since: float


class Follower:
    def __init__(self, core: Core, seating: Seating, run: Run, lab: Connection) -> None:
        self.run = run
        self.log = EventLog()
        self.stop_wanted = asyncio.Event()
        self._core = core
        self._seating = seating
        self._lab = lab
        self._turn: Turn | None = None
        self._handed_over = asyncio.Event()
        self._channel: Channel | None = None
        self._lesson: StoredLesson | None = None
        self._agent_ended = False
        self._ending: Ending | None = None
        self._clock_runs = asyncio.Event()
        self._out_of_time = False
        self._save_now = asyncio.Event()
        self._log = structlog.get_logger(run_id=run.id, lab_id=run.lab_id)
        for event in transcript.unpack(run.events):  # What a worker before this one has saved.
            self.log.add(event, event["n"])

    async def follow(self) -> bool:
        """Says whether other runs wait. Raises ChannelClosed if the link goes first."""
        try:
            try:
                await race(self._converse(), self._enforce_deadline(), self._keep_saving())
            except (ChannelClosed, ProtocolError):
                raise
            except Exception:
                self._log.exception("a run could not be followed")
                self._ending = self._ending or Ending("interrupted", reason="lab_failed")
            if not self._agent_ended and not await within(_STOP_SECONDS, self._call_off()):
                raise ProtocolError("a run was not stopped")
            more = await self._store(self._ending or Ending("stopped"))
            if self._channel:
                with contextlib.suppress(ChannelClosed):
                    await within(5, self._channel.send_json({"stored": True}))
            return more
        finally:
            self._end_turn()
            if self._channel:
                self._channel.close()

    async def interrupt(self, reason: str) -> None:
        """Its lab is gone. What it had printed is kept."""
        interrupted = Ending("interrupted", reason="time_limit" if self._out_of_time else reason)
        await self._store(self._ending or interrupted)

    async def answer(self, text: str) -> None:
        if self._channel:
            await self._channel.send_json({"input": text})

    async def _converse(self) -> None:
        try:
            course = await self._lab.preparer.course(self.run.version_id)
        except NotFound:
            self._ending = Ending("interrupted", reason="lab_stopped")
            return
        self._lesson = lesson = course.lesson(self.run.lesson)
        block = lesson.content.block(self.run.block)
        link = self._lab.link
        # Claimed before this link was made, it may be with the agent already.
        resumed = (self.run.started_at or 0) < self._lab.since
        if resumed and (await link.call("has_run", id=self.run.id)).get("known"):
            self._clock_runs.set()
            self._channel = await link.open("run", id=self.run.id)
        else:
            if not await self._gets_memory():
                return
            self._clock_runs.set()
            self._channel = await link.open(
                "run",
                id=self.run.id,
                kind=self.run.kind,
                source=self.run.source,
                check=block.check if block else None,
                place=await self._lab.preparer.place(lesson, self.run.language),
            )
        self._handed_over.set()
        await race(self._listen(self._channel), self._announce_if_slow())

    async def _call_off(self) -> None:
        """A run that is about to be recorded as ended must not go on in the lab."""
        link = self._lab.link
        if self._channel:
            self._channel.close()  # It may have been left in the middle of a message.
            self._channel = None
        if (await link.call("has_run", id=self.run.id)).get("known"):
            self._channel = await link.open("run", id=self.run.id)
            await self._channel.send_json({"stop": True})
            while not isinstance(await reports.run_message(self._channel), reports.End):
                pass

    async def _gets_memory(self) -> bool:
        """False if it is stopped while it waits. Waiting counts toward no time limit."""
        need = self._seating.need(self.run.lesson, self.run.version_id)
        self._turn = turn = self._seating.ask(self._lab.seat, need, self.run.started_at)
        if not turn.granted.is_set():
            await race(
                turn.granted.wait(), self.stop_wanted.wait(), self._leave_other_lessons(turn)
            )
        if time.time() - (self.run.started_at or 0) > _NOTICEABLE_WAIT:
            self.run.started_at = time.time()
            await patiently(self._core.ledger.restart_clock, self.run)
        return turn.granted.is_set()

    async def _leave_other_lessons(self, turn: Turn) -> None:
        """Or a class that fills the host could never move on to its next lesson."""
        seat, link = turn.seat, self._lab.link
        while True:
            await asyncio.sleep(1)
            if turn.needs_larger_seat and turn.other_kernels and self._seating.nobody_to_evict:
                held = turn.other_kernels
                await link.call("end_other_kernels", lesson=self.run.lesson)
                seat.kernels = (await reports.status(link)).kernels
                self._seating.give_back(turn, max(0, held - turn.other_kernels))

    def _end_turn(self) -> None:
        if self._turn:
            self._seating.end(self._turn)
            self._turn = None

    async def _listen(self, channel: Channel) -> None:
        while True:
            message = await reports.run_message(channel)
            if isinstance(message, reports.End):
                self._ending, self._agent_ended = self._ending_of(message), True
                return
            if message.n > self.log.last:
                self.log.add(message.model_dump(), message.n)
                if isinstance(message, reports.Prompt):
                    self._save_now.set()
                    self._end_turn()  # Others must not wait for one learner's answer.

    async def _announce_if_slow(self) -> None:
        """A run that ends at once is announced once, when it has."""
        await asyncio.sleep(0.04)
        await asyncio.to_thread(self._core.ledger.announce, self.run)
        await asyncio.Future()

    async def _enforce_deadline(self) -> None:
        """The deadline is ours: neither Celery's thread pool nor the agent can be relied on."""
        await self._clock_runs.wait()
        deadline = (self.run.started_at or 0) + self._core.settings.run_seconds
        if not await within(max(0.01, deadline - time.time()), self.stop_wanted.wait()):
            self._out_of_time = True
        if not await within(2, self._handed_over.wait()):
            if self._out_of_time:
                self._ending = Ending("interrupted", reason="time_limit")
            return  # It is still waiting for the course's packages.
        assert self._channel
        await within(_STOP_SECONDS, self._channel.send_json({"stop": True}))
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
                await patiently(self._core.ledger.save_so_far, self.run, self.log.since(0))

    def _ending_of(self, end: reports.End) -> Ending:
        status: str = end.status
        reason = end.reason if end.reason is None or end.reason in LAB_REASONS else "lab_failed"
        if self._out_of_time and status == "stopped":
            status, reason = "interrupted", "time_limit"
        verdict: str | None
        verdict, hint = (end.check.verdict, end.check.hint) if end.check else (None, None)
        hint = hint and hint.replace("\0", "")
        block = self._lesson and self._lesson.content.block(self.run.block)
        if status == "succeeded" and block and block.check and verdict is None:
            verdict = "not_run"
        clues = end.clues.model_dump()
        return Ending(status, end.exit_code, reason, end.kernel, verdict, hint, **clues)

    async def _store(self, ending: Ending) -> bool:
        events = self.log.since(0)
        more = await patiently(self._core.ledger.end, self.run, ending, events, self._lesson)
        self.log.end()
        self._log.info("run ended", status=ending.status, reason=ending.reason)
        return more
