"""Shares out the host's memory. Nothing begins until what it will need has been set aside.

A class arrives together and grows together, so what its labs use now says little. Each lab has a
seat instead, as large as its lesson will make it, and whatever it has yet to use counts as taken.
"""

import collections
import functools
import time

from labrun_orchestrator.settings import MB, Settings

from labrun_worker.seats import FIRST_SEAT, GUESS, Need, Seat, Turn

_RUNS_ON_A_FULL_HOST = 4
_ENOUGH_TO_GO_BY = 8


class Seating:
    def __init__(self, settings: Settings) -> None:
        self.need = functools.lru_cache(maxsize=4096)(Need)
        """By lesson and course version."""
        self._settings = settings
        self._memory_free = 0
        self._seats: set[Seat] = set()
        self._line: list[Turn] = []

    @property
    def room(self) -> int:
        """For further labs, behind those that wait. Negative when the host is overfull."""
        wanted = sum(turn.cost for turn in self._unseated().values())
        labs = (self._free() - wanted) // FIRST_SEAT
        most = self._settings.max_labs
        return labs if most is None else min(labs, most - len(self._seats))

    @property
    def unseated(self) -> int:
        """How many labs wait for a larger seat."""
        return len(self._unseated())

    def waiting_labs(self, longer_than: float = 0) -> list[str]:
        """In the order in which they will go on."""
        since = time.time() - longer_than
        return list(dict.fromkeys(t.seat.lab_id for t in self._in_order() if t.asked_at <= since))

    def take(self, lab_id: str) -> Seat:
        self._seats.add(seat := Seat(lab_id))
        return seat

    def leave(self, seat: Seat) -> None:
        self._seats.remove(seat)

    def update(self, memory_free: int) -> None:
        self._memory_free = memory_free
        for seat in self._seats:
            seat.turns = [turn for turn in seat.turns if turn.peaked_by > time.monotonic()]
        self._observe()
        self._call_up()

    def ask(self, seat: Seat, need: Need, since: float | None = None) -> Turn:
        """Every turn is given back with `end`, granted or not."""
        self._line.append(turn := Turn(seat, need, since or time.time()))
        self._call_up()
        return turn

    def end(self, turn: Turn) -> None:
        for turns in (self._line, turn.seat.turns):
            if turn in turns:
                turns.remove(turn)
        self._call_up()

    def due_for_trial(self) -> Need | None:
        """The commonest guess, once guesses hold a quarter of the memory that was left."""
        needs = [seat.need for seat in self._seats] + [turn.need for turn in self._line]
        now = time.monotonic()
        guesses = collections.Counter(
            need for need in needs if need and not need.measured and need.no_trial_before <= now
        )
        if guesses and 3 * GUESS * guesses.total() > self._free():
            return guesses.most_common(1)[0][0]
        return None

    def _in_order(self) -> list[Turn]:
        """Those who have their seats go first, since they give back what they take."""
        return sorted(self._line, key=lambda turn: (turn.needs_larger_seat, turn.asked_at))

    def _unseated(self) -> dict[Seat, Turn]:
        return {turn.seat: turn for turn in self._line if turn.needs_larger_seat}

    def _seated(self) -> set[Seat]:
        """Whoever waits to move on keeps the last lesson's seat until they have left it."""
        return self._seats - {seat for seat in self._unseated() if seat.need is None}

    def _free(self) -> int:
        # Those who wait are promised nothing, or they could all wait for each other.
        promised = sum(seat.promised for seat in self._seated())
        return self._memory_free - self._settings.memory_reserve_mb * MB - promised

    def _call_up(self) -> None:
        held_up = False
        for turn in self._in_order():
            if turn.cost == 0 or (not held_up and self._may_begin(turn)):
                self._line.remove(turn)
                turn.seat.begin(turn)
                turn.granted.set()
            else:
                held_up = True

    def _may_begin(self, turn: Turn) -> bool:
        """Where waiting would help nobody, the platform's reserve bears the run."""
        if turn.cost <= self._free():
            return True
        if turn.needs_larger_seat:
            return not self._seated()
        return sum(len(seat.turns) for seat in self._seats) < _RUNS_ON_A_FULL_HOST

    def _observe(self) -> None:
        """Where a quarter of a lesson's labs have grown larger, the others will follow."""
        held: dict[Need, list[int]] = collections.defaultdict(list)
        for seat in self._seats:
            if seat.need:
                held[seat.need].append(0 if seat.turns else seat.used - seat.carried)
        for need, sizes in held.items():
            enough = len(sizes) >= _ENOUGH_TO_GO_BY
            need.observed = sorted(sizes)[len(sizes) * 3 // 4] if enough else 0
