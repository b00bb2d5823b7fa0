"""What a lesson needs of the host's memory, and what is set aside for one lab."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from labrun_orchestrator.settings import MB

FIRST_SEAT = 90 * MB
"""For a lab that has not begun a lesson."""
GUESS = 512 * MB
JUPYTERLAB = "JupyterLab"
"""It is seated like a lesson, and beside one."""
_GROWN = 0.9


@dataclass(eq=False)
class Need:
    """A lesson's need for memory. It is a generous guess until a trial has measured it."""

    lesson: str
    lasting: int = GUESS
    """What its kernel holds once the blocks have run."""
    beside: int = 0
    """What its lab then holds outside kernels, where the lesson leaves programs running."""
    passing: int = 0
    """What a block takes on top of that, only while it runs."""
    observed: int = 0
    """What a quarter of its kernels hold now, which the learners' own code may raise."""
    version: str = ""
    measured_version: str | None = None
    no_trial_before: float = 0

    @property
    def kernel(self) -> int:
        return max(self.lasting, self.observed)


@dataclass(eq=False)
class Seat:
    """A lab's reports can only lower what it is promised, so a lie takes nothing from others."""

    lab_id: str
    used: int = 0
    kernels: dict[str, int] = field(default_factory=dict)
    """The memory of each, by lesson."""
    needs: list[Need] = field(default_factory=list)
    """Of the lesson that it ran last, and of JupyterLab once that was opened."""
    turns: list["Turn"] = field(default_factory=list)
    """Of its runs that are taking memory in passing."""

    @property
    def to_grow(self) -> int:
        return self._lacks(self.needs) if self.needs else max(0, FIRST_SEAT - self.used)

    @property
    def promised(self) -> int:
        """What is set aside for it, beyond what it uses."""
        passing = (min(turn.need.passing, turn.peak - self.used) for turn in self.turns)
        return self.to_grow + max([0, *passing])

    def to_grow_for(self, need: Need) -> int:
        return self._lacks(self._needs_with(need))

    def resumes(self, need: Need) -> bool:
        """Whether it was in this lesson under an earlier worker, and so has its seat."""
        return need.lesson in self.kernels and all(n.lesson == JUPYTERLAB for n in self.needs)

    def begin(self, turn: "Turn") -> None:
        self.needs = self._needs_with(turn.need)
        if turn.need.passing:
            turn.peak, turn.began_at = self.used + turn.need.passing, time.monotonic()
            self.turns.append(turn)

    def _needs_with(self, need: Need) -> list[Need]:
        others = [n for n in self.needs if (n.lesson == JUPYTERLAB) != (need.lesson == JUPYTERLAB)]
        return [*others, need]

    def _lacks(self, needs: Iterable[Need]) -> int:
        outside = max(0, self.used - sum(self.kernels.values()))
        return sum(
            _gap(need.kernel, self.kernels.get(need.lesson, 0)) + _gap(need.beside, outside)
            for need in needs
        )


@dataclass(eq=False)
class Turn:
    """One run's wish to begin."""

    seat: Seat
    need: Need
    asked_at: float
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    given_back: int = 0
    """Memory that its lab has freed for it, which is its own before anybody else's."""
    peak: int = 0
    began_at: float = 0

    @property
    def needs_larger_seat(self) -> bool:
        covered = max(self.seat.to_grow, self.given_back)
        return self.seat.to_grow_for(self.need) > covered and not self.seat.resumes(self.need)

    @property
    def other_kernels(self) -> int:
        """The memory that its lab holds for other lessons."""
        return sum(self.seat.kernels.values()) - self.seat.kernels.get(self.need.lesson, 0)

    @property
    def cost(self) -> int:
        lasting = self.seat.to_grow_for(self.need) if self.needs_larger_seat else 0
        return lasting + self.need.passing


def _gap(size: int, held: int) -> int:
    return size - held if held < _GROWN * size else 0
