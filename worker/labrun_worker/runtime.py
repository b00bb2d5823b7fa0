"""Everything in a worker but Celery: one event loop, in a thread, that holds all the links."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import uvloop
from labrun_orchestrator.core import Core
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.image import ensure_image
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.settings import DAY
from rich.console import Console

from labrun_worker.gateway import GatewayServer
from labrun_worker.host_parts import HostParts
from labrun_worker.host_warnings import HostWarnings
from labrun_worker.keeper import Keeper
from labrun_worker.lab_rows import LabRows
from labrun_worker.packages import Packages
from labrun_worker.patience import Background, every
from labrun_worker.schedule import Schedule
from labrun_worker.seating import Seating
from labrun_worker.supervisor import Supervisor
from labrun_worker.trials import Trials
from labrun_worker.upkeep import Upkeep


class Runtime:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._say = Console(stderr=True, markup=False, highlight=False, soft_wrap=True).print
        self._loop = uvloop.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(24, "worker"))
        self._background = Background()
        engine = Engine(core.installation)
        if core.settings.runtime and core.settings.runtime not in engine.api.info()["Runtimes"]:
            raise SetupError(
                f"Docker has no runtime named {core.settings.runtime}. "
                "Register it in Docker's daemon.json, or unset LABRUN_RUNTIME."
            )
        image = ensure_image(engine, core.settings, self._say)
        keeper, packages = Keeper(core.settings, engine), Packages(core, engine, image)
        rows, seating = LabRows(core), Seating(core.settings)
        self._parts = HostParts(core, engine, keeper, packages, rows, seating, image)
        self._supervisor = Supervisor(self._parts)

    def start(self) -> None:
        threading.Thread(target=self._loop.run_forever, name="links", daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self) -> None:
        """Labs run on, and the next worker takes them over."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        with contextlib.suppress(Exception):
            self._upkeep.sign_off()
            self._parts.engine.remove(self._parts.engine.name("keeper"))

    def dispatch(self, lab_id: str) -> None:
        """A lab that is not running yet dispatches by itself once it is."""
        if launch := self._supervisor.launches.get(lab_id):
            launch.dispatch()

    def tend(self) -> None:
        self._loop.call_soon_threadsafe(self._supervisor.wake)

    def prove(self) -> None:
        self._upkeep.prove()

    async def _start(self) -> None:
        settings, supervisor = self._core.settings, self._supervisor
        if settings.home_quota:
            await self._parts.keeper.prove_quota()
        server = await GatewayServer(self._parts, supervisor).start()
        port = next(iter(server.sockets)).getsockname()[1]
        address = settings.worker_address or f"{settings.worker_bind}:{port}"
        warnings = HostWarnings()
        self._upkeep = upkeep = Upkeep(self._parts, supervisor, warnings, address)
        schedule, trials = Schedule(self._core, warnings), Trials(self._parts)
        await trials.clear_away()
        await supervisor.measure()
        await upkeep.heartbeat()
        self._say(f"This host has room for about {max(0, supervisor.room)} labs at a time.")
        for seconds, job in (
            (0, supervisor.tend),
            (0.5, supervisor.measure),
            (0.5, trials.try_what_is_due),
            (2, upkeep.heartbeat),
            (2, upkeep.ask_for_proof),
            (2, upkeep.send_again),
            (2, self._parts.packages.build_wanted),
            (3, upkeep.delete_homes),
            (5, upkeep.record_usage),
            (15, upkeep.remove_orphans),
            (300, upkeep.examine_host),
            (300, upkeep.report_unknown_homes),
            (DAY, upkeep.remove_old_builds),
            *schedule.jobs(),
        ):
            self._background.start(every(seconds, job))
