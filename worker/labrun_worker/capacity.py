"""How many more labs this host can take, from what it has measured."""

from collections.abc import Iterable
from dataclasses import dataclass

from labrun_orchestrator.settings import MB, Settings

SEAT = 90 * MB
"""What a lab with a shell and a kernel needs. One that uses less so far keeps the rest reserved."""
_LARGEST_SEAT = 400 * MB
_ENOUGH_TO_GO_BY = 8


@dataclass(frozen=True)
class Machine:
    memory_free: int
    disk_total: int
    disk_free: int


def room(settings: Settings, machine: Machine, lab_memories: Iterable[int]) -> int:
    """Negative when the host is overfull."""
    memories = list(lab_memories)
    seat = _seat(memories)
    promised = sum(max(0, seat - used) for used in memories)
    seats = (machine.memory_free - settings.memory_reserve_mb * MB - promised) // seat
    return seats if settings.max_labs is None else min(seats, settings.max_labs - len(memories))


def _seat(memories: list[int]) -> int:
    """Where a quarter of the labs have grown larger, the others are expected to follow."""
    if len(memories) < _ENOUGH_TO_GO_BY:
        return SEAT
    return min(_LARGEST_SEAT, max(SEAT, sorted(memories)[len(memories) * 3 // 4]))


def disk_admits(settings: Settings, machine: Machine) -> bool:
    """A new lab must be able to fill its home without bringing the disk to its floor."""
    return machine.disk_free > (settings.disk_floor_mb + settings.home_mb) * MB


def disk_at_floor(settings: Settings, machine: Machine) -> bool:
    return machine.disk_free < settings.disk_floor_mb * MB
