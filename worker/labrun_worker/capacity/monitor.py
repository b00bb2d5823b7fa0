"""What the host has, as its keeper measures it."""

import asyncio

from attrs import define
from labrun_lab.protocol.keeper_messages import Machine, MeasureMachine
from labrun_orchestrator.settings import MB, Settings

from labrun_worker.capacity.admission import Admission
from labrun_worker.containers.keeper import Keeper


@define
class HostMonitor:
    """The host's latest figures. `machine` is None while the engine is away."""

    _settings: Settings
    _keeper: Keeper
    _admission: Admission
    machine: Machine | None = None

    @property
    def room(self) -> int:
        """How many more labs fit in memory and on the disk."""
        return 0 if self.machine is None or self.disk_low else self._admission.room

    @property
    def disk_low(self) -> bool:
        """Whether a new lab could, by filling its home, bring the disk to its floor."""
        return self._has_less_disk(self._settings.disk_floor_mb + self._settings.home_mb)

    @property
    def disk_at_floor(self) -> bool:
        return self._has_less_disk(self._settings.disk_floor_mb)

    async def measure(self) -> None:
        try:
            async with asyncio.timeout(30):
                self.machine = await self._keeper.call(MeasureMachine())
        except BaseException:
            self.machine = None
            raise
        self._admission.update(self.machine.memory_free)

    def _has_less_disk(self, megabytes: int) -> bool:
        return self.machine is not None and self.machine.disk_free < megabytes * MB
