"""Closes the gap between the labs that the database wants on this host and those that run."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from attrs import Factory, define
from labrun_lab.waiting import within
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import LabState

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.monitor import HostMonitor
from labrun_worker.labs.launch import Launch
from labrun_worker.labs.rows import LabRow, LabRows, LaunchPlan
from labrun_worker.labs.spares import SparePool
from labrun_worker.retry import OUTAGES, Background

_ROOM_LEFT_BY_SPARES = 1
_SPARE_PAUSE = 1.0
_SPARE_PAUSE_AFTER_FAILURE = 30


class _Running(NamedTuple):
    """A running lab as a round of reconciling found it. Its launch may end during the round."""

    row: LabRow
    launch: Launch

    @property
    def idle_seconds(self) -> float:
        idle: float = time.time() - max(self.row.active_at, self.launch.busy_at)
        return idle


@define
class Supervisor:
    """This host's launches. `is_guessing` says whether it may only seem full, until measured."""

    _settings: Settings
    _rows: LabRows
    _admission: Admission
    _monitor: HostMonitor
    _pool: SparePool
    _new_launch: Callable[[LabRow, LaunchPlan | None], Launch]
    _is_guessing: Callable[[], bool]
    launches: dict[str, Launch] = Factory(dict)
    draining: bool = False
    queued: int = 0
    _queue_reason: str | None = None
    _woken: asyncio.Event = Factory(asyncio.Event)
    _background: Background = Factory(Background)
    _next_spare_at: float = 0
    _spares: set[str] = Factory(set)

    @property
    def full(self) -> bool:
        """Whether somebody waits for another learner to leave."""
        wanting = self._queue_reason == "host_full" or bool(self._admission.enlarging)
        return wanting and not self._is_guessing()

    @property
    def spares(self) -> int:
        return len(self._spares)

    @property
    def capacity(self) -> int:
        """How many learners it holds: those who are at work, and as many as would still fit."""
        at_work = len(self.launches) - self.spares - len(self._admission.enlarging)
        return at_work + max(0, self._monitor.room + self.spares)

    @property
    def has_capacity_left(self) -> bool:
        """Whether it may take on work that can wait, such as a check."""
        return not self.draining and not self.queued and self._monitor.room + self.spares > 0

    def wake(self) -> None:
        self._woken.set()

    async def measure(self) -> None:
        await self._monitor.measure()
        if self._monitor.disk_at_floor:
            # A home whose file cannot grow loses writes. Stopped now, each is unmounted cleanly.
            for launch in self.launches.values():
                launch.end("host_disk_full")

    async def reconcile(self) -> None:
        await within(1, self._woken.wait())
        self._woken.clear()
        rows = await asyncio.to_thread(self._rows.wanted)
        queued = [row for row in rows if row.state == LabState.QUEUED]
        self.queued = len(queued) + len(self._admission.enlarging)
        claimed = self._spares & {row.id for row in rows if row.account_id}
        self._spares = {row.id for row in rows if row.account_id is None}
        if claimed or any(row.account_id for row in queued):
            self._next_spare_at = time.monotonic() + _SPARE_PAUSE
        self._match_launches([row for row in rows if row.state != LabState.QUEUED])
        for request in self._admission.waiting:
            if launch := self.launches.get(request.reservation.lab_id):
                launch.touch()  # Whoever waits for memory is not idle.
        running = [
            _Running(row, launch)
            for row in rows
            if row.state == LabState.RUNNING and (launch := self.launches.get(row.id))
        ]
        for row, launch in running:
            if row.warm_for and launch.warmer:
                launch.warmer.warm_up(row.warm_for)
        await self._stop_unused(running)
        self._queue_reason = await self._admit(queued)
        if any(row.reason != self._queue_reason for row in queued):
            await asyncio.to_thread(self._rows.record_queue_reason, self._queue_reason)
        await self._make_room(queued, running)
        await self._keep_spares(running)

    async def record_usage(self) -> None:
        usage = [
            {"lab": launch.lab_id, "busy_at": launch.busy_at}
            | {"cpu": status.cpu, "memory": status.memory, "disk": status.disk}
            for launch in self.launches.values()
            if (status := launch.status).memory
        ]
        if usage:
            await asyncio.to_thread(self._rows.record_usage, usage)

    def _match_launches(self, rows: list[LabRow]) -> None:
        wanted = {row.launch_id for row in rows if row.state != LabState.STOPPING}
        for row in rows:
            if row.id not in self.launches:
                launch = self._launch(row, None)
                launch.reservation.adopt()
                if row.state == LabState.STARTING:  # Its start was cut short, so it begins anew.
                    launch.end()
        for launch in self.launches.values():
            if launch.id not in wanted:
                launch.end()

    async def _stop_unused(self, running: list[_Running]) -> None:
        for lab in running:
            if time.time() - (row := lab.row).started_at > self._settings.lab_age_seconds:
                await self._stop(row, "max_age", unless_used=row.account_id is None)
            elif row.account_id and lab.idle_seconds > self._settings.idle_seconds:
                await self._stop(row, "idle")

    async def _admit(self, queued: list[LabRow]) -> str | None:
        """Starts as many as it may, and gives the reason that holds back the rest, if any."""
        if self._monitor.machine is None or not queued:
            return None
        if self._monitor.disk_low:
            return "host_disk_full"
        for row in queued:
            starting = sum(launch.starting for launch in self.launches.values())
            if starting >= self._settings.parallel_starts:
                return None
            if self._monitor.room <= 0:
                return "host_full"
            if row.id not in self.launches and (
                plan := await asyncio.to_thread(self._rows.admit, row.id)
            ):
                self._launch(row, plan)
        return None

    async def _make_room(self, queued: list[LabRow], running: list[_Running]) -> None:
        """Ends preloaded kernels and spares for those who wait, then the longest-idle labs."""
        waiting = len(self._admission.enlarging)
        if self._queue_reason == "host_full":
            waiting += sum(1 for row in queued if row.account_id and row.id not in self.launches)
        # Below zero, its labs have outgrown their reservations.
        waiting = waiting or int(self._monitor.room < 0)
        if not waiting or self._is_guessing():
            self._admission.nobody_to_evict = False
            return
        preloaded = [it.warmer for it in self.launches.values() if it.reservation.preload_profile]
        warmers = [each for each in preloaded if each][:waiting]
        for warmer in warmers:
            warmer.give_way()
        leaving = sum(launch.ending.is_set() for launch in self.launches.values())
        candidates = [
            lab
            for lab in running
            if lab.row.account_id is None or lab.idle_seconds > self._settings.protected_seconds
        ]
        candidates.sort(key=lambda lab: (lab.row.account_id is not None, -lab.idle_seconds))
        self._admission.nobody_to_evict = not (candidates or leaving or warmers)
        wanted = min(waiting, self._settings.parallel_starts) - leaving
        for row, _ in candidates[: max(0, wanted)]:
            await self._stop(row, "made_room")

    async def _keep_spares(self, running: list[_Running]) -> None:
        """Starts spares one at a time, and only while nobody waits: learners need the CPU more."""
        spares = [lab for lab in running if lab.row.account_id is None]
        for row, launch in spares:
            if launch.is_adopted:  # It may have an earlier release's image.
                await self._stop(row, "made_room")
        if self._monitor.machine is None:
            return
        wanted = 0 if self.draining else self._pool.wanted(self.spares, self._monitor.room)
        if self.spares > wanted:
            for row, _ in spares[wanted:]:
                await self._stop(row, "made_room")
        elif (
            self.spares < wanted
            and not self.queued
            and self._monitor.room > _ROOM_LEFT_BY_SPARES
            and time.monotonic() > self._next_spare_at
            and not any(launch.starting for launch in self.launches.values())
        ):
            self._next_spare_at = time.monotonic() + _SPARE_PAUSE
            await asyncio.to_thread(self._rows.add_spare)
            self.wake()

    async def _stop(self, row: LabRow, reason: str, *, unless_used: bool = True) -> None:
        await asyncio.to_thread(self._rows.evict, row, reason, unless_used=unless_used)
        self.wake()

    def _launch(self, row: LabRow, plan: LaunchPlan | None) -> Launch:
        self.launches[row.id] = launch = self._new_launch(row, plan)

        async def run() -> None:
            try:
                if not await launch.run(self.wake):
                    self._next_spare_at = time.monotonic() + _SPARE_PAUSE_AFTER_FAILURE
                if self.queued:  # Or a second lab would make room for the same learner.
                    with contextlib.suppress(*OUTAGES):
                        await self.measure()
            finally:
                self._admission.release(launch.reservation)
                del self.launches[row.id]
            self.wake()

        self._background.start(run())
        return launch
