"""The `dispatch` task: claims the runs that are next in a lab's line, and has each executed."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator
from functools import partial

import structlog
from labrun_lab.protocol.errors import Code, LabError, ProtocolError
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.runs.ledger import Ledger
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.tables import Run

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.retry import Background, retry_in_thread
from labrun_worker.runs import late_output
from labrun_worker.runs.executor import LabConnection, RunExecutor

log = structlog.get_logger()


class Dispatcher:
    """This host's open runs. They outlast a link that breaks, and are taken up over the next."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        bus: Bus,
        admission: Admission,
        profiles: MemoryProfiles,
        host_id: str,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._ledger = ledger
        self._bus = bus
        self._host_id = host_id
        self._loop = loop
        self._new_executor = partial(RunExecutor, settings, ledger, admission, profiles)
        self._connections: dict[str, LabConnection] = {}
        self._executors: dict[str, dict[str, RunExecutor]] = collections.defaultdict(dict)
        self._tasks: dict[str, dict[str, asyncio.Task[None]]] = collections.defaultdict(dict)
        """Both by lab, and then by run."""
        self._background = Background()

    def dispatch(self, lab_id: str) -> None:
        """Claims and starts runs, and blocks. A lab that is not connected calls it once it is."""
        if lab := self._connections.get(lab_id):
            runs = self._ledger.claim(lab_id, lab.launch_id)
            self._loop.call_soon_threadsafe(self._start_all, lab, runs)

    def executor(self, lab_id: str, run_id: str) -> RunExecutor | None:
        return self._executors.get(lab_id, {}).get(run_id)

    def has_runs(self, lab_id: str) -> bool:
        return bool(self._executors.get(lab_id))

    @contextlib.asynccontextmanager
    async def connected(self, lab: LabConnection) -> AsyncIterator[None]:
        """Sends a lab its runs while the block lasts. Afterwards they wait for the next link."""
        self._connections[lab.lab_id] = lab
        try:
            yield
        finally:
            del self._connections[lab.lab_id]
            lab.link.close()
            tasks = list(self._tasks[lab.lab_id].values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            del self._tasks[lab.lab_id]

    async def collect_late_output(self, lab: LabConnection) -> None:
        await late_output.collect(self._ledger, lab)

    async def interrupt(self, lab_id: str, reason: str) -> None:
        """Ends the runs of a lab that is gone."""
        for executor in self._executors.pop(lab_id, {}).values():
            await executor.interrupt(reason)

    async def resend_lost_tasks(self) -> None:
        """Sends the task again for runs and stops that nobody attends to, as Redis has lost it."""
        unattended = set()
        open_runs = await asyncio.to_thread(self._ledger.open_runs, self._host_id)
        for run_id, lab_id, stop_wanted in open_runs:
            executor = self.executor(lab_id, run_id)
            if executor is None or (stop_wanted and not executor.stop_wanted.is_set()):
                unattended.add(lab_id)
        for lab_id in unattended:
            await asyncio.to_thread(self._bus.send, self._host_id, "dispatch", lab_id)

    def _start_all(self, lab: LabConnection, runs: list[Run]) -> None:
        """Starts those that are new. For the others, it only passes on a wish to stop."""
        if self._connections.get(lab.lab_id) is not lab:
            return
        executors, tasks = self._executors[lab.lab_id], self._tasks[lab.lab_id]
        for run in runs:
            if run.id not in tasks:
                if earlier := executors.get(run.id):
                    earlier.log.end()  # Its link broke. Its viewers move on to the new one.
                executors[run.id] = executor = self._new_executor(lab, run)
                tasks[run.id] = self._background.start(self._execute(lab, executor))
            if run.stop_wanted:
                executors[run.id].stop_wanted.set()

    async def _execute(self, lab: LabConnection, executor: RunExecutor) -> None:
        run, others_wait = executor.run, False
        try:
            try:
                others_wait = await executor.execute()
            except LabError as error:
                if error.code != Code.ALREADY_STORED:  # With that code, two dispatches crossed.
                    lab.link.abort(ProtocolError(str(error)))
                    return
                await executor.interrupt(Code.LAB_FAILED)
            except Exception:
                log.exception("a run could not be stored", run_id=run.id, lab_id=run.lab_id)
                await executor.interrupt(Code.LAB_FAILED)
            del self._executors[lab.lab_id][run.id]
        finally:
            del self._tasks[lab.lab_id][run.id]
        lab.on_run_end()
        if others_wait:
            await retry_in_thread(self.dispatch, lab.lab_id)
