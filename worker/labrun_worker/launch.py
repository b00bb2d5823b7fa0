"""One life of one lab's container: start it or find it again, watch it, and see it off."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

import structlog
from labrun_lab.channels import ChannelClosed, ProtocolError
from labrun_lab.waiting import race, within
from labrun_orchestrator.engine.engine import EngineError
from labrun_orchestrator.storage.tables import Run

from labrun_worker import reports
from labrun_worker.follower import Connection
from labrun_worker.followers import Followers
from labrun_worker.host_parts import HostParts
from labrun_worker.lab_rows import Admission, run_reason
from labrun_worker.link import Link
from labrun_worker.patience import patiently
from labrun_worker.preparing import Preparer
from labrun_worker.seats import Seat

_STATUS_SECONDS = 10
_LAST_STATUS_SECONDS = 0.5
_SILENT_SECONDS = 180
_BUSY_CPU = 0.05
_MAX_LOG = 16 * 1024


class Launch:
    def __init__(self, parts: HostParts, seat: Seat, launch_id: str, home_id: str) -> None:
        self._home_id = home_id
        self.lab_id = seat.lab_id
        self.seat = seat
        self.id = launch_id
        self.container = parts.engine.name("lab", launch_id)
        self.connection: Connection | None = None
        self.starting = True
        self.ending = asyncio.Event()
        self.status = reports.Status()
        self.busy_at = 0.0
        self.followers = Followers(parts, self._after_run)
        self.agent_log = ""
        self._pause = asyncio.Lock()
        self._end_reason: str | None = None
        self._loop = asyncio.get_running_loop()
        self._parts = parts
        self._admission: Admission | None = None
        self._has_run = asyncio.Event()
        self._log = structlog.get_logger(lab_id=seat.lab_id)

    async def live(self, admission: Admission | None, on_started: Callable[[], None]) -> bool:
        """Says whether it got to run. Without an admission, it takes over an earlier worker's."""
        state, reason = "failed", "start_failed"
        self._admission = admission
        try:
            link = await (self._start(admission) if admission else self._attach_again())
            state, reason = "stopped", "lab_lost"
            self.starting = False
            on_started()
            while link:
                await self._serve(link)
                if fault := await link.lost():
                    raise fault
                link = await self._attach_again()
        except ProtocolError as broken:
            state, reason = "stopped", "lab_failed"
            self._on_agent_log(f"The lab was ended: {broken}\n")
            self._log.warning("the agent broke the rules", error=str(broken))
        except (ChannelClosed, *EngineError) as error:
            if str(error) in ("home_missing", "home_damaged"):
                reason = str(error)
            self._on_agent_log(f"The lab did not start: {error}\n")
            self._log.error("lab did not start", error=str(error))
        self.starting = False
        await self._see_off(state, reason)
        return state != "failed"

    def dispatch(self) -> None:
        """Hands over the runs that are next in line. It blocks, so it is called in a thread."""
        if self.connection:
            runs = self._parts.core.ledger.claim(self.lab_id, self.id)
            self._loop.call_soon_threadsafe(self._follow_all, runs)

    def end(self, reason: str | None = None) -> None:
        self._end_reason = self._end_reason or reason
        self.ending.set()

    @contextlib.asynccontextmanager
    async def standing_still(self) -> AsyncIterator[bool]:
        """Pauses the container, if it runs. Its silence is not held against it meanwhile."""
        async with self._pause:
            try:
                yield await asyncio.to_thread(self._parts.engine.pause, self.container)
            finally:
                try:
                    await patiently(self._parts.engine.resume, self.container)
                except EngineError as refusal:
                    self._on_agent_log(f"The lab could not be resumed: {refusal}\n")
                    self.end("lab_failed")

    def touch(self) -> None:
        self.busy_at = time.time()

    async def _start(self, admission: Admission) -> Link | None:
        parts = self._parts
        home, limits = admission.home_id, admission.limits
        async with parts.keeper.lend(home, limits.home_mb, create=not admission.home_made) as mount:
            lab = parts.lab_specification(limits, mount)
            await asyncio.to_thread(parts.engine.start, self.container, "lab", lab)
        link = await parts.attach(self.container, self._on_agent_log)
        if await patiently(parts.rows.mark_running, self.lab_id, admission):
            return link
        link.close()
        return None

    async def _attach_again(self) -> Link | None:
        """A link can break while its lab lives on: the worker or the engine was restarted."""
        if not self.ending.is_set() and await patiently(
            self._parts.engine.is_running, self.container
        ):
            await patiently(self._parts.engine.resume, self.container)  # From a cut-off backup.
            with contextlib.suppress(OSError):
                return await self._parts.attach(self.container, self._on_agent_log)
        return None

    async def _serve(self, link: Link) -> None:
        preparer = self._parts.preparer(link, self.lab_id)
        self.connection = Connection(link, preparer, self.seat, time.time())
        try:
            await race(self._watch(link, preparer), link.lost(), self.ending.wait())
            if self.ending.is_set():
                with contextlib.suppress(ChannelClosed):  # For the size of its home.
                    await within(_LAST_STATUS_SECONDS, self._ask_status(link))
        finally:
            self.connection = None
            link.close()
            await self.followers.let_go()

    async def _watch(self, link: Link, preparer: Preparer) -> None:
        await patiently(self.dispatch)
        await patiently(self._parts.rows.announce, self.lab_id)
        pause = min(_STATUS_SECONDS, self._parts.core.settings.idle_seconds / 4)
        if (admission := self._admission) and (admission.spare or admission.warm_for):
            with contextlib.suppress(ChannelClosed):
                await within(_SILENT_SECONDS, preparer.warm(admission.warm_for))
        heard = time.monotonic()
        while time.monotonic() - heard < _SILENT_SECONDS:
            with contextlib.suppress(ChannelClosed):
                if await within(_STATUS_SECONDS, self._ask_status(link)) or self._pause.locked():
                    heard = time.monotonic()
            await asyncio.sleep(min(pause, 1))
            # Memory that a run has taken counts twice until we hear of it.
            await within(pause - 1, self._has_run.wait())
            self._has_run.clear()
        raise ProtocolError("the agent does not answer")

    async def _ask_status(self, link: Link) -> None:
        before, self.status = self.status, await reports.status(link)
        self.seat.used, self.seat.kernels = self.status.memory, self.status.kernels
        if self.status.working or self.status.cpu > _BUSY_CPU:
            self.touch()
        if (dropped := self.status.dropped) != before.dropped:
            await patiently(self._parts.rows.record_dropped, self.lab_id, dropped, before.dropped)

    def _follow_all(self, runs: list[Run]) -> None:
        if self.connection:
            for run in runs:
                self.followers.follow(run, self.connection)

    async def _after_run(self, others_wait: bool) -> None:
        self.touch()
        self._has_run.set()
        if others_wait:
            await patiently(self.dispatch)

    async def _see_off(self, state: str, reason: str) -> None:
        rows = self._parts.rows
        reason = self._end_reason or reason
        try:
            await patiently(self._parts.engine.remove, self.container)
        except EngineError as refusal:  # As an orphan, it is tried again and reported.
            state, reason = "failed", "lab_failed"
            self._on_agent_log(f"The lab could not be removed: {refusal}\n")
        await self.followers.interrupt(run_reason(reason))
        if self.agent_log:
            await patiently(rows.log, self.lab_id, self.agent_log)
        if self.status.dropped:  # Now all variables are gone, which the lab's state tells.
            await patiently(rows.record_dropped, self.lab_id, [], [])
        # Without a quota, what the lab sees as its disk is the host's.
        if self.status.disk and self._parts.core.settings.home_quota:
            await patiently(rows.record_home_size, self._home_id, self.status.disk)
        await patiently(rows.mark_ended, self.lab_id, self.id, state, reason)
        asked = self.ending.is_set() and not self._end_reason
        self._log.info("lab ended", reason="asked" if asked else reason)

    def _on_agent_log(self, text: str) -> None:
        self.agent_log = (self.agent_log + text)[-_MAX_LOG:]
