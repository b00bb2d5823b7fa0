"""What a lesson needs of the host's memory, and what is set aside for one lab."""

import asyncio
import time
from dataclasses import dataclass, field

from labrun_orchestrator.settings import MB

FIRST_SEAT = 90 * MB
"""For a lab that has not begun a lesson."""
WARM_LAB = 50 * MB
"""The agent, a shell and a waiting kernel. Every lesson's need includes them."""
GUESS = 512 * MB
JUPYTERLAB = "JupyterLab"
"""It is seated like a lesson."""
_GROWN = 0.9
_PASSING_SECONDS = 60


@dataclass(eq=False)
class Need:
    """A lesson's need for memory. It is a generous guess until a trial has measured it."""

    lesson: str
    version_id: str = ""
    lasting: int = GUESS
    """What a lab holds once the blocks have run."""
    passing: int = 0
    """What a block takes on top of that, only while it runs."""
    observed: int = 0
    """What a quarter of the lesson's labs hold now, which their learners' own code may raise."""
    measured: bool = False
    no_trial_before: float = 0

    @property
    def size(self) -> int:
        return max(self.lasting, self.observed)


@dataclass(eq=False)
class Seat:
    lab_id: str
    used: int = 0
    need: Need | None = None
    """Of the lesson that it entered last."""
    between_lessons: int = FIRST_SEAT
    """Its size while it has none."""
    carried: int = 0
    """What it still held of earlier lessons when it entered the last."""
    entered: set[str] = field(default_factory=set)
    turns: list["Turn"] = field(default_factory=list)
    """Of its runs that are taking memory in passing."""

    @property
    def size(self) -> int:
        return max(self.used, self.carried + self.need.size if self.need else self.between_lessons)

    @property
    def promised(self) -> int:
        """What is set aside for it, beyond what it uses."""
        return max([self.size, *(turn.peak for turn in self.turns)]) - self.used

    def size_in(self, need: Need) -> int:
        if need.lesson in self.entered:
            return self.size
        return max(self.used, self._left_over() + need.size)

    def begin(self, turn: "Turn") -> None:
        need = turn.need
        if need.passing:
            turn.peak = self.size_in(need) + need.passing
            turn.peaked_by = time.monotonic() + _PASSING_SECONDS
            self.turns.append(turn)
        if need.lesson not in self.entered:
            self.carried, self.need = self._left_over(), need
            self.entered.add(need.lesson)

    def has_room_for(self, need: Need) -> bool:
        # A worker that was restarted does not know which labs are in their lesson already.
        has_grown = self.need is None and self.used >= _GROWN * need.size
        return has_grown or self.size_in(need) <= self.size

    def leave_lessons(self, still_used: int) -> None:
        """Their kernels have ended. It keeps its size, so a lesson like them need not wait."""
        self.between_lessons, self.used, self.need = self.size, still_used, None
        self.entered &= {JUPYTERLAB}

    def _left_over(self) -> int:
        return max(0, self.used - WARM_LAB) if self.need else 0


@dataclass(eq=False)
class Turn:
    """One run's wish to begin."""

    seat: Seat
    need: Need
    asked_at: float
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    peak: int = 0
    peaked_by: float = 0

    @property
    def needs_larger_seat(self) -> bool:
        return not self.seat.has_room_for(self.need)

    @property
    def cost(self) -> int:
        lasting = self.seat.size_in(self.need) - self.seat.used if self.needs_larger_seat else 0
        return lasting + self.need.passing
