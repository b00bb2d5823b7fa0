"""Builds a worker's parts, and runs them on one event loop, in a thread beside Celery's."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import uvloop
from labrun_lab.outbound import Outbound, origin_of
from labrun_orchestrator.bus import Task
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.image import ensure_image
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.installation import DOWNLOAD_CACHE
from labrun_orchestrator.settings import DAY, MB, Settings
from rich.console import Console

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.monitor import HostMonitor
from labrun_worker.capacity.profiles import MemoryProfiles
from labrun_worker.containers.builder import Builder
from labrun_worker.containers.hand_in_reader import HandInReader
from labrun_worker.containers.keeper import Keeper
from labrun_worker.containers.lab_containers import LabContainers
from labrun_worker.containers.packages import Packages
from labrun_worker.containers.preparer import Preparer
from labrun_worker.containers.shared_data import SharedData
from labrun_worker.downloads.cache import Cache
from labrun_worker.downloads.service import DownloadService
from labrun_worker.downloads.sources import Sources
from labrun_worker.downloads.store import Store
from labrun_worker.gateway import GatewayServer
from labrun_worker.jobs.backups import ScheduledBackups
from labrun_worker.jobs.cleanup import Cleanup
from labrun_worker.jobs.course_check import CourseChecker
from labrun_worker.jobs.hand_in_files import FileCollector
from labrun_worker.jobs.heartbeat import Heartbeat
from labrun_worker.jobs.host_warnings import HostWarnings
from labrun_worker.jobs.marker import Marker
from labrun_worker.jobs.profiler import Profiler
from labrun_worker.labs.launch import Launch
from labrun_worker.labs.rows import LabRows
from labrun_worker.labs.spares import SparePool
from labrun_worker.labs.supervisor import Supervisor
from labrun_worker.labs.throwaway import ThrowawayLabs
from labrun_worker.retry import Background, every
from labrun_worker.runs.dispatcher import Dispatcher

_MARKED_AT_ONCE = 8
_say = Console(stderr=True, markup=False, highlight=False, soft_wrap=True).print


def _download_cache(settings: Settings) -> Cache:
    outbound = Outbound({origin_of(url) for url in settings.private_origins}, settings.host)
    floor = (settings.disk_floor_mb + settings.home_mb) * MB
    store = Store(settings.data_dir / DOWNLOAD_CACHE, settings.download_cache_mb * MB, floor)
    return Cache(Sources(outbound), store)


class Worker:
    """Everything in a worker process but Celery, which calls its `tasks`."""

    def __init__(self, services: Services) -> None:
        self._settings = settings = services.settings
        database, bus, catalogue = services.database, services.bus, services.catalogue
        host_id, library = services.installation.host_id, services.library
        self._loop = loop = uvloop.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(24, "worker"))
        self._background = Background()

        self._engine = engine = Engine(services.installation)
        if settings.runtime and settings.runtime not in engine.info()["Runtimes"]:
            raise SetupError(
                f"Docker has no runtime named {settings.runtime}. "
                "Register it in Docker's daemon.json, or unset LABRUN_RUNTIME."
            )
        image = ensure_image(engine, settings, _say)
        image_id, keeper = engine.image_id(image), Keeper(settings, engine)
        containers = LabContainers(settings, engine, keeper, image)
        builder = Builder(settings, engine, keeper)
        packages = Packages(database, catalogue, library, builder, host_id, image_id)
        shared = SharedData(settings, database, catalogue, services.blobs, keeper, host_id)
        new_preparer = partial(Preparer, catalogue, services.blobs, packages, shared)
        downloads = DownloadService(services.downloads, _download_cache(settings))

        admission, profiles = Admission(settings), MemoryProfiles(database)
        self._monitor = monitor = HostMonitor(settings, keeper, admission)
        dispatcher = Dispatcher(settings, services.ledger, bus, admission, profiles, host_id, loop)

        rows = LabRows(settings, database, bus, services.notices, host_id)
        new_launch = partial(
            Launch,
            settings,
            engine,
            containers,
            rows,
            admission,
            profiles,
            dispatcher,
            new_preparer,
            downloads,
            hand_in_reader := HandInReader(services.hand_in_files),
        )
        self._throwaways = throwaways = ThrowawayLabs(
            settings, engine, keeper, containers, admission, monitor, new_preparer, downloads
        )
        profiler = Profiler(catalogue, packages, throwaways, admission, profiles)
        pool = SparePool(settings, rows)
        supervisor = Supervisor(
            settings, rows, admission, monitor, pool, new_launch, profiler.is_pending
        )
        self._gateway = GatewayServer(
            settings, services.installation, keeper, admission, supervisor, dispatcher
        )

        warnings = HostWarnings(engine, monitor, supervisor)
        cleanup = Cleanup(settings, engine, keeper, packages, rows, supervisor, warnings)
        self._heartbeat = heartbeat = Heartbeat(
            settings, database, bus, rows, supervisor, monitor, warnings, cleanup, host_id
        )
        checker = CourseChecker(
            settings,
            catalogue,
            library,
            services.checks,
            packages,
            shared,
            throwaways,
            downloads,
            profiles,
            supervisor,
        )

        self._marking_queue, self._host_id = services.marking_queue, host_id
        files = services.hand_in_files
        collector = FileCollector(files, hand_in_reader, throwaways, supervisor, host_id)
        # One more than the cores, since starting and removing a lab is mostly waiting.
        at_once = min(engine.info()["NCPU"] + 1, _MARKED_AT_ONCE)
        marker = Marker(
            bus,
            services.marking_queue,
            files,
            packages,
            shared,
            profiles,
            throwaways,
            supervisor,
            host_id,
            at_once,
        )

        def reconcile() -> None:
            loop.call_soon_threadsafe(supervisor.wake)

        def mark() -> None:
            loop.call_soon_threadsafe(marker.wake)
            asyncio.run_coroutine_threadsafe(collector.collect_wanted(), loop).result()

        self.tasks: dict[Task, Callable[..., object]] = {
            "dispatch": dispatcher.dispatch,
            "reconcile": reconcile,
            "ping": heartbeat.answer_ping,
            "mark": mark,
        }
        self._jobs: list[tuple[float, Callable[[], object]]] = [
            (0, supervisor.reconcile),
            (0.5, supervisor.measure),
            (0.5, profiler.measure_next),
            (1, collector.collect_wanted),
            (2, marker.resend_lost_task),
            (2, heartbeat.beat),
            (2, heartbeat.send_ping),
            (2, dispatcher.resend_lost_tasks),
            (2, packages.build_wanted),
            (2, shared.follow_versions),
            (2, downloads.save_record),
            (3, cleanup.delete_homes),
            (5, supervisor.record_usage),
            (5, pool.count_newcomers),
            (15, cleanup.remove_orphans),
            (300, warnings.examine_host),
            (300, cleanup.report_unknown_homes),
            (DAY, cleanup.remove_old_builds),
            # For the whole installation. Every worker tries these, and none does harm twice.
            (1, checker.check_next),
            (1, services.assignments.collect_overdue),
            (2, services.assignments.follow_courses),
            (2, services.warming.warm_those_due),
            (10, ScheduledBackups(settings, database, services.backups, warnings).back_up),
            (60, services.retention.end_runs_of_dead_hosts),
            (300, services.retention.delete_expired),
        ]

    def start(self) -> None:
        threading.Thread(target=self._loop.run_forever, name="links", daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self) -> None:
        """Ends the worker's part. Labs run on, and the next worker takes them over."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        with contextlib.suppress(Exception):
            self._heartbeat.sign_off()
            self._throwaways.remove_all()
            self._engine.remove(self._engine.name("keeper"))

    async def _start(self) -> None:
        await asyncio.to_thread(self._throwaways.remove_all)
        await asyncio.to_thread(self._marking_queue.give_back, self._host_id)
        if self._settings.home_quota:
            await self._throwaways.verify_quota()
        self._heartbeat.address = await self._gateway.start()
        await self._monitor.measure()
        await self._heartbeat.beat()
        _say(f"This host has room for about {max(0, self._monitor.room)} labs at a time.")
        for seconds, job in self._jobs:
            self._background.start(every(seconds, job))
