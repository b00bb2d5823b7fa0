"""One life of one lab's container: start it or find it again, watch it, and remove it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

import structlog
from labrun_lab.protocol.errors import ChannelClosed, Code, Declined, LabError, ProtocolError
from labrun_lab.protocol.messages import GetStatus, Status, WarmKernel
from labrun_lab.waiting import race, within
from labrun_orchestrator import transitions
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import EngineError
from labrun_orchestrator.engine.specifications import Priority
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import LabState

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.containers.hand_in_reader import HandInReader
from labrun_worker.containers.lab_containers import LabContainers
from labrun_worker.containers.link import Link
from labrun_worker.containers.preparer import NewPreparer
from labrun_worker.downloads.service import DownloadService
from labrun_worker.labs.cpu_weight import CpuWeight
from labrun_worker.labs.rows import LabRow, LabRows, LaunchPlan
from labrun_worker.labs.warmer import Warmer
from labrun_worker.retry import retry_in_thread
from labrun_worker.runs.dispatcher import Dispatcher
from labrun_worker.runs.executor import LabConnection

_STATUS_SECONDS = 10
_LAST_STATUS_SECONDS = 0.5
_SILENT_SECONDS = 180
_BUSY_CPU = 0.05
_MAX_LOG = 16 * 1024


class Launch:
    """A lab's container. Without a plan, it is one that an earlier worker has started."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        containers: LabContainers,
        rows: LabRows,
        admission: Admission,
        profiles: MemoryProfiles,
        dispatcher: Dispatcher,
        new_preparer: NewPreparer,
        downloads: DownloadService,
        hand_ins: HandInReader,
        row: LabRow,
        plan: LaunchPlan | None,
    ) -> None:
        self.lab_id: str = row.id
        self.id: str = plan.launch_id if plan else row.launch_id
        self.container = engine.name("lab", self.id)
        self.reservation = admission.reserve(row.id)
        self.connection: LabConnection | None = None
        self.warmer: Warmer | None = None
        self.weight = CpuWeight(engine, self.container, Priority.USUAL if plan else None)
        self.starting = True
        self.ending = asyncio.Event()
        self.status = Status()
        self.busy_at = 0.0
        self.agent_log = ""
        self._settings = settings
        self._engine = engine
        self._containers = containers
        self._rows = rows
        self._admission = admission
        self._new_warmer = partial(Warmer, rows, admission, profiles, self._is_at_work)
        self._dispatcher = dispatcher
        self._new_preparer = new_preparer
        self._downloads = downloads
        self._hand_ins = hand_ins
        self._plan = plan
        self.home_id: str = plan.home_id if plan else row.home_id
        self._pause = asyncio.Lock()
        self._end_reason: str | None = None
        self._has_run = asyncio.Event()
        self._log = structlog.get_logger(lab_id=row.id)

    async def run(self, on_connected: Callable[[], None]) -> bool:
        """Runs the lab until its end has been recorded, and says whether it did start."""
        state, reason = LabState.FAILED, "start_failed"
        try:
            link = await (self._start(self._plan) if self._plan else self._attach_again())
            state, reason = LabState.STOPPED, "lab_lost"
            self.starting = False
            while link:
                await self._serve(link, on_connected)
                if fault := await link.lost():
                    raise fault
                link = await self._attach_again()
        except ProtocolError as broken:
            state, reason = LabState.STOPPED, Code.LAB_FAILED
            self._on_agent_log(f"The lab was ended: {broken}\n")
            self._log.warning("the agent broke the rules", error=str(broken))
        except (ChannelClosed, EngineError) as error:
            if isinstance(error, LabError) and error.code in (Code.HOME_MISSING, Code.HOME_DAMAGED):
                reason = error.code
            self._on_agent_log(f"The lab did not start: {error}\n")
            self._log.error("lab did not start", error=str(error))
        self.starting = False
        await self._tear_down(state, reason)
        return state != LabState.FAILED

    @property
    def is_adopted(self) -> bool:
        return self._plan is None

    def end(self, reason: str | None = None) -> None:
        self._end_reason = self._end_reason or reason
        self.ending.set()

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[bool]:
        """Pauses the container, or else ends it. Its silence is not held against it meanwhile."""
        async with self._pause:
            self.weight.restore()  # It needs the CPU to finish the system calls that it is in.
            try:
                yield await self._pause_container()
            finally:
                try:
                    await retry_in_thread(self._engine.resume, self.container)
                except EngineError as refusal:
                    self._on_agent_log(f"The lab could not be resumed: {refusal}\n")
                    self.end(Code.LAB_FAILED)

    def touch(self) -> None:
        self.busy_at = time.time()

    def note_input(self) -> None:
        self.touch()
        self.weight.restore()

    async def _pause_container(self) -> bool:
        try:  # Docker can fail to freeze a busy container, and succeed a moment later.
            return await retry_in_thread(self._engine.pause, self.container)
        except EngineError as refusal:
            self._log.error("lab could not be paused", error=str(refusal))
            self._on_agent_log(f"The lab could not be paused for a backup: {refusal}\n")
        # With cgroup v2, a pause that has timed out leaves it frozen, and Docker cannot undo that.
        self.end(Code.LAB_FAILED)
        try:
            await retry_in_thread(self._engine.remove, self.container)
        except EngineError:
            raise Declined(Code.LAB_FAILED) from None
        return False

    async def _start(self, plan: LaunchPlan) -> Link | None:
        name, is_new = self.container, not plan.home_made
        await self._containers.start(
            name, "lab", plan.home_id, plan.limits, Priority.USUAL, create=is_new
        )
        link = await self._attach()
        if await retry_in_thread(self._rows.mark_running, self.lab_id, plan):
            return link
        link.close()
        return None

    async def _attach_again(self) -> Link | None:
        """Links to a lab that has lived through a restart of the worker or of the engine."""
        name = self.container
        if not self.ending.is_set() and await retry_in_thread(self._engine.is_running, name):
            await retry_in_thread(self._engine.resume, name)  # From a cut-off backup.
            with contextlib.suppress(EngineError, ChannelClosed):
                return await self._attach()
        return None

    async def _attach(self) -> Link:
        link = await self._containers.attach(self.container, self._on_agent_log)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            await self._hand_ins.before_use(link, self.home_id)
            on_failure.pop_all()
        return link

    async def _serve(self, link: Link, on_connected: Callable[[], None]) -> None:
        preparer = self._new_preparer(link, partial(self._rows.account_of, self.lab_id))
        lab = LabConnection(
            self.lab_id,
            self.id,
            link,
            preparer,
            self.reservation,
            self.weight.restore,
            self._on_run_end,
        )
        async with self._dispatcher.connected(lab):
            self.connection, self.warmer = lab, self._new_warmer(lab, self.weight)
            on_connected()
            try:
                await race(
                    self._watch(link),
                    self.weight.keep_applying(),
                    self._downloads.serve(link, preparer.rules),
                    self._dispatcher.collect_late_output(lab),
                    link.lost(),
                    self.ending.wait(),
                )
                if self.ending.is_set():
                    with contextlib.suppress(ChannelClosed):  # For the size of its home.
                        await within(_LAST_STATUS_SECONDS, self._poll_status(link))
            finally:
                self.connection = self.warmer = None

    async def _watch(self, link: Link) -> None:
        await retry_in_thread(self._dispatcher.dispatch, self.lab_id)
        await retry_in_thread(self._rows.announce, self.lab_id)
        pause = min(_STATUS_SECONDS, self._settings.idle_seconds / 4)
        if self._plan and self._plan.spare:
            with contextlib.suppress(ChannelClosed):
                await within(_SILENT_SECONDS, link.call(WarmKernel()))
        heard = time.monotonic()
        while time.monotonic() - heard < _SILENT_SECONDS:
            with contextlib.suppress(ChannelClosed):
                if await within(_STATUS_SECONDS, self._poll_status(link)) or self._pause.locked():
                    heard = time.monotonic()
            await asyncio.sleep(min(pause, 1))
            # Memory that a run has taken counts twice until we hear of it.
            await within(pause - 1, self._has_run.wait())
            self._has_run.clear()
        raise ProtocolError("the agent does not answer")

    async def _poll_status(self, link: Link) -> None:
        before, self.status = self.status, await link.call(GetStatus())
        self._admission.report(self.reservation, self.status)
        working, uses_cpu = self.status.working, self.status.cpu > _BUSY_CPU
        if working or uses_cpu:
            self.touch()
        # We do not hear of each short cell that is run in JupyterLab.
        self.weight.report(is_busy=working or (uses_cpu and not self.status.jupyterlab))
        if (dropped := self.status.dropped) != before.dropped:
            await retry_in_thread(self._rows.record_dropped, self.lab_id, dropped, before.dropped)

    def _is_at_work(self) -> bool:
        status = self.status
        return status.working or status.jupyterlab or self._dispatcher.has_runs(self.lab_id)

    def _on_run_end(self) -> None:
        self.touch()
        self._has_run.set()

    async def _tear_down(self, state: LabState, reason: str) -> None:
        rows = self._rows
        reason = self._end_reason or reason
        try:
            await retry_in_thread(self._engine.remove, self.container)
        except EngineError as refusal:  # As an orphan, it is tried again and reported.
            state, reason = LabState.FAILED, Code.LAB_FAILED
            self._on_agent_log(f"The lab could not be removed: {refusal}\n")
        await self._dispatcher.interrupt(self.lab_id, transitions.run_reason(reason))
        if self.agent_log:
            await retry_in_thread(rows.log, self.lab_id, self.agent_log)
        if self.status.dropped:  # Now all variables are gone, which the lab's state tells.
            await retry_in_thread(rows.record_dropped, self.lab_id, [], [])
        # Without a quota, what the lab sees as its disk is the host's.
        if self.status.disk and self._settings.home_quota:
            await retry_in_thread(rows.record_home_size, self.home_id, self.status.disk)
        await retry_in_thread(rows.mark_ended, self.lab_id, self.id, state, reason)
        asked = self.ending.is_set() and not self._end_reason
        self._log.info("lab ended", reason="asked" if asked else reason)

    def _on_agent_log(self, text: str) -> None:
        self.agent_log = (self.agent_log + text)[-_MAX_LOG:]
