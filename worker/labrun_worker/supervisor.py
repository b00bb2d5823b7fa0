"""Closes the gap between the labs that the database wants on this host and those that run."""

import asyncio
import contextlib
import time

from labrun_lab.waiting import within

from labrun_worker import capacity
from labrun_worker.host_parts import HostParts
from labrun_worker.lab_rows import Admission, LabRow
from labrun_worker.launch import Launch
from labrun_worker.patience import OUTAGES, Background
from labrun_worker.seats import FIRST_SEAT

_ROOM_LEFT_BY_SPARES = 1
_SPARE_PAUSE = 1.0
_SPARE_PAUSE_AFTER_FAILURE = 30


class Supervisor:
    def __init__(self, parts: HostParts) -> None:
        self.launches: dict[str, Launch] = {}
        self.machine: capacity.Machine | None = None
        self.draining = False
        self.holding_back: str | None = None
        self.queued = 0
        self._parts = parts
        self._settings = parts.core.settings
        self._rows = parts.rows
        self._seating = parts.seating
        self._woken = asyncio.Event()
        self._background = Background()
        self._next_spare_at = 0.0
        self._spares: set[str] = set()

    @property
    def room(self) -> int:
        if self.machine is None or not capacity.disk_admits(self._settings, self.machine):
            return 0
        return self._seating.room

    @property
    def full(self) -> bool:
        """Whether somebody waits for another learner to leave."""
        wanting = self.holding_back == "host_full" or self._seating.unseated > 0
        return wanting and not self._seating.guessing

    @property
    def spares(self) -> int:
        return len(self._spares)

    def wake(self) -> None:
        self._woken.set()

    async def measure(self) -> None:
        try:
            async with asyncio.timeout(30):
                self.machine = capacity.Machine(**await self._parts.keeper.call("measure"))
        except BaseException:
            self.machine = None
            raise
        self._seating.update(self.machine.memory_free)
        if capacity.disk_at_floor(self._settings, self.machine):
            # A home whose file cannot grow loses writes. Stopped now, each is unmounted cleanly.
            for launch in self.launches.values():
                launch.end("host_disk_full")

    async def tend(self) -> None:
        await within(1, self._woken.wait())
        self._woken.clear()
        rows = await asyncio.to_thread(self._rows.wanted)
        queued = [row for row in rows if row.state == "queued"]
        self.queued = len(queued) + self._seating.unseated
        claimed = self._spares & {row.id for row in rows if row.account_id}
        self._spares = {row.id for row in rows if row.account_id is None}
        if claimed or any(row.account_id for row in queued):
            self._next_spare_at = time.monotonic() + _SPARE_PAUSE
        self._match_launches([row for row in rows if row.state != "queued"])
        for lab_id in self._seating.waiting_labs():
            self.launches[lab_id].touch()  # Whoever waits for a turn is not idle.
        running = [row for row in rows if row.state == "running" and row.id in self.launches]
        await self._stop_unused(running)
        await self._admit(queued)
        await self._make_room(queued, running)
        await self._keep_spares(queued, running)

    def _match_launches(self, rows: list[LabRow]) -> None:
        wanted = {row.launch_id for row in rows if row.state != "stopping"}
        for row in rows:
            if row.id not in self.launches:
                launch = self._launch(row, row.launch_id, None)
                launch.seat.used = FIRST_SEAT  # What it uses is in the measurement already.
                if row.state == "starting":  # Its start was cut short, so it begins anew.
                    launch.end()
        for launch in self.launches.values():
            if launch.id not in wanted:
                launch.end()

    def _idle_seconds(self, row: LabRow) -> float:
        idle: float = time.time() - max(row.active_at, self.launches[row.id].busy_at)
        return idle

    async def _stop_unused(self, running: list[LabRow]) -> None:
        for row in running:
            if time.time() - row.started_at > self._settings.lab_age_seconds:
                await self._stop(row, "max_age", unless_used=row.account_id is None)
            elif row.account_id and self._idle_seconds(row) > self._settings.idle_seconds:
                await self._stop(row, "idle")

    async def _admit(self, queued: list[LabRow]) -> None:
        self.holding_back = None
        if self.machine is None or not queued:
            return
        if not capacity.disk_admits(self._settings, self.machine):
            self.holding_back = "host_disk_full"
            return
        for row in queued:
            starting = sum(launch.starting for launch in self.launches.values())
            if starting >= self._settings.parallel_starts:
                return
            if self.room <= 0:
                self.holding_back = "host_full"
                return
            if row.id not in self.launches and (
                admission := await asyncio.to_thread(self._rows.admit, row.id)
            ):
                self._launch(row, admission.launch_id, admission)

    async def _make_room(self, queued: list[LabRow], running: list[LabRow]) -> None:
        """Spares go first, then whoever has been idle longest."""
        waiting = self._seating.unseated
        if self.holding_back == "host_full":
            waiting += sum(1 for row in queued if row.account_id and row.id not in self.launches)
        waiting = waiting or int(self.room < 0)  # Its labs have outgrown their seats.
        if not waiting or self._seating.guessing:
            self._seating.nobody_to_evict = False
            return
        leaving = sum(launch.ending.is_set() for launch in self.launches.values())
        candidates = [
            row
            for row in running
            if row.account_id is None or self._idle_seconds(row) > self._settings.protected_seconds
        ]
        candidates.sort(key=lambda row: (row.account_id is not None, -self._idle_seconds(row)))
        self._seating.nobody_to_evict = not candidates and not leaving
        wanted = min(waiting, self._settings.parallel_starts) - leaving
        for row in candidates[: max(0, wanted)]:
            await self._stop(row, "made_room")

    async def _keep_spares(self, queued: list[LabRow], running: list[LabRow]) -> None:
        """One at a time, and only while nobody waits: learners need the CPU more."""
        wanted = 0 if self.draining else self._settings.spare_labs
        if self.spares > wanted:
            for row in [row for row in running if row.account_id is None][wanted:]:
                await self._stop(row, "made_room")
        elif (
            self.spares < wanted
            and not queued
            and self.room > _ROOM_LEFT_BY_SPARES
            and time.monotonic() > self._next_spare_at
            and not any(launch.starting for launch in self.launches.values())
        ):
            self._next_spare_at = time.monotonic() + _SPARE_PAUSE
            await asyncio.to_thread(self._rows.add_spare)
            self.wake()

    async def _stop(self, row: LabRow, reason: str, *, unless_used: bool = True) -> None:
        await asyncio.to_thread(self._rows.ask_to_stop, row, reason, unless_used=unless_used)
        self.wake()

    def _launch(self, row: LabRow, launch_id: str, admission: Admission | None) -> Launch:
        home_id = admission.home_id if admission else row.home_id
        launch = Launch(self._parts, self._seating.take(row.id), launch_id, home_id)
        self.launches[row.id] = launch

        async def live() -> None:
            try:
                if not await launch.live(admission, self.wake):
                    self._next_spare_at = time.monotonic() + _SPARE_PAUSE_AFTER_FAILURE
                if self.queued:  # Or a second lab would make room for the same learner.
                    with contextlib.suppress(*OUTAGES):
                        await self.measure()
            finally:
                self._seating.leave(launch.seat)
                del self.launches[row.id]
            self.wake()

        self._background.start(live())
        return launch
