"""Shares out the host's memory. Nothing begins until what it will need has been set aside.

A class arrives together and grows together, so what its labs use now says little. Each lab has a
seat instead, as large as its lesson will make it, and whatever it has yet to use counts as taken.
"""

import collections
import time

from labrun_orchestrator.settings import MB, Settings

from labrun_worker.seats import FIRST_SEAT, JUPYTERLAB, Need, Seat, Turn

_PASSING_SECONDS = 60
_ENOUGH_TO_GO_BY = 8
_MOST_OBSERVED = 400 * MB


class Seating:
    def __init__(self, settings: Settings) -> None:
        self.nobody_to_evict = False
        self._settings = settings
        self._memory_free = 0
        self._needs = {
            JUPYTERLAB: Need(JUPYTERLAB, lasting=0, beside=250 * MB, measured_version="")
        }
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

    @property
    def guessing(self) -> bool:
        """Whether the host may only seem full, until a trial has ended."""
        guesses = any(need.measured_version is None for need in self._untried())
        return guesses and self.due_for_trial() is not None

    def waiting_labs(self, longer_than: float = 0) -> list[str]:
        """In the order in which they will go on."""
        since = time.time() - longer_than
        return list(dict.fromkeys(t.seat.lab_id for t in self._in_order() if t.asked_at <= since))

    def need(self, lesson: str, version: str = "") -> Need:
        """A new version of a lesson goes by the last one's figures until it has had its trial."""
        need = self._needs.setdefault(lesson, Need(lesson))
        need.version = version
        return need

    def take(self, lab_id: str) -> Seat:
        self._seats.add(seat := Seat(lab_id))
        return seat

    def leave(self, seat: Seat) -> None:
        self._seats.remove(seat)
        self._line = [turn for turn in self._line if turn.seat is not seat]

    def update(self, memory_free: int) -> None:
        self._memory_free = memory_free
        lately = time.monotonic() - _PASSING_SECONDS
        for seat in self._seats:
            seat.turns = [turn for turn in seat.turns if turn.began_at > lately]
        self._observe()
        self._call_up()

    def ask(self, seat: Seat, need: Need, since: float | None = None) -> Turn:
        """Every turn is closed with `end`, granted or not."""
        self._line.append(turn := Turn(seat, need, since or time.time()))
        self._call_up()
        return turn

    def give_back(self, turn: Turn, freed: int) -> None:
        """Its lab has ended the kernels of other lessons, and has no seat for those any more."""
        turn.given_back += freed
        turn.seat.needs = [need for need in turn.seat.needs if need.lesson == JUPYTERLAB]
        self._call_up()

    def end(self, turn: Turn) -> None:
        for turns in (self._line, turn.seat.turns):
            if turn in turns:
                turns.remove(turn)
        self._call_up()

    def due_for_trial(self) -> Need | None:
        """The commonest, once unmeasured lessons hold a quarter of the memory that was left."""
        untried = self._untried()
        if untried and 3 * sum(need.kernel for need in untried.elements()) > self._free():
            return untried.most_common(1)[0][0]
        return None

    def _untried(self) -> collections.Counter[Need]:
        needs = [need for seat in self._seats for need in seat.needs]
        return collections.Counter(
            need
            for need in needs + [turn.need for turn in self._line]
            if need.measured_version != need.version and need.no_trial_before <= time.monotonic()
        )

    def _in_order(self) -> list[Turn]:
        """Those who have their seats go first, since they give back what they take."""
        return sorted(self._line, key=lambda turn: (turn.needs_larger_seat, turn.asked_at))

    def _unseated(self) -> dict[Seat, Turn]:
        return {turn.seat: turn for turn in self._line if turn.needs_larger_seat}

    def _free(self) -> int:
        # Those who wait are promised nothing, or they could all wait for each other.
        promised = sum(seat.promised for seat in self._seats - self._unseated().keys())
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
        """The platform's reserve helps out in passing, and where waiting would help nobody."""
        lacking = turn.cost - self._free()
        if lacking <= 0:
            return True
        if turn.needs_larger_seat:
            waiting = self._unseated()
            at_work = any(seat.kernels or seat.needs for seat in self._seats - waiting.keys())
            moving_on = any(each.other_kernels for each in waiting.values())
            return self.nobody_to_evict and not at_work and not moving_on
        half_the_reserve = self._settings.memory_reserve_mb * MB // 2
        return lacking <= half_the_reserve or not any(seat.turns for seat in self._seats)

    def _observe(self) -> None:
        """Where a quarter of a lesson's kernels have grown larger, the others will follow."""
        held: dict[Need, list[int]] = collections.defaultdict(list)
        for seat in self._seats:
            for need in seat.needs:
                held[need].append(seat.kernels.get(need.lesson, 0))
        for need, sizes in held.items():
            usual = sorted(sizes)[len(sizes) * 3 // 4] if len(sizes) >= _ENOUGH_TO_GO_BY else 0
            need.observed = min(usual, _MOST_OBSERVED)
