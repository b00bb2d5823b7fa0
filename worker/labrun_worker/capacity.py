"""What the host has, as its keeper measures it."""

from dataclasses import dataclass

from labrun_orchestrator.settings import MB, Settings


@dataclass(frozen=True)
class Machine:
    memory_free: int
    disk_total: int
    disk_free: int


def disk_admits(settings: Settings, machine: Machine) -> bool:
    """A new lab must be able to fill its home without bringing the disk to its floor."""
    return machine.disk_free > (settings.disk_floor_mb + settings.home_mb) * MB


def disk_at_floor(settings: Settings, machine: Machine) -> bool:
    return machine.disk_free < settings.disk_floor_mb * MB
