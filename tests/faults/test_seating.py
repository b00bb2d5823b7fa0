"""The rules by which memory is shared out. `test_full_host.py` shows them on real labs."""

import random

import pytest
from labrun_orchestrator.settings import MB, Settings
from labrun_worker.seating import Seating
from labrun_worker.seats import Need


def need(name, lasting, passing=0):
    return Need(name, lasting=lasting * MB, passing=passing * MB, measured=True)


class Host:
    """Keeps the books of a machine with `usable` MB beyond the platform's reserve."""

    def __init__(self, usable):
        self.usable = usable * MB
        self.seating = Seating(Settings())
        self.seats = []
        self.measure()

    @property
    def free(self):
        return self.usable - sum(seat.used for seat in self.seats)

    def measure(self):
        self.seating.update(self.free + Settings().memory_reserve_mb * MB)

    def lab(self, megabytes=50):
        self.seats.append(seat := self.seating.take(str(len(self.seats))))
        self.grow(seat, megabytes)
        return seat

    def grow(self, seat, megabytes):
        seat.used = megabytes * MB
        self.measure()

    def stop(self, seat):
        self.seating.leave(seat)
        self.grow(seat, 0)


def granted(turns):
    return [turn.granted.is_set() for turn in turns]


def test_the_defaults_admit_200_labs_in_24_gb_and_starting_labs_hold_their_seats():
    host = Host(21 * 1024)
    empty = host.seating.room
    assert empty >= 200
    for _ in range(10):
        host.lab(0)
    assert host.seating.room == empty - 10


def test_a_class_that_begins_at_once_is_seated_by_what_it_will_need():
    host, lesson = Host(1000), need("heavy", 300)
    seats = [host.lab() for _ in range(5)]
    turns = [host.seating.ask(seat, lesson) for seat in seats]
    assert granted(turns) == [True, True, True, False, False]
    assert host.seating.waiting_labs() == ["3", "4"]
    assert host.seating.room < 0
    host.stop(seats[0])
    assert granted(turns[3:]) == [True, False]


def test_whoever_has_a_seat_goes_on_while_others_wait():
    host, heavy, light = Host(500), need("heavy", 300), need("light", 55)
    seated, waiting, modest = (host.lab() for _ in range(3))
    asked = [(seated, heavy), (waiting, heavy), (seated, heavy), (modest, light)]
    assert granted([host.seating.ask(*each) for each in asked]) == [True, False, True, True]


def test_a_second_lesson_comes_on_top_of_what_the_first_has_left():
    host = Host(2000)
    seat = host.lab()
    host.seating.ask(seat, need("first", 300))
    host.grow(seat, 300)
    host.seating.ask(seat, need("second", 200))
    assert seat.size == (300 - 50 + 200) * MB


def test_whoever_leaves_a_lesson_for_one_as_large_keeps_their_seat():
    host, first, second = Host(400), need("first", 300), need("second", 300)
    seated, waiting = host.lab(), host.lab()
    host.seating.ask(seated, first)
    host.grow(seated, 300)
    turns = [host.seating.ask(waiting, first), host.seating.ask(seated, second)]
    assert granted(turns) == [False, False]
    seated.leave_lessons(50 * MB)
    host.measure()
    assert granted(turns) == [False, True]


def test_commands_that_take_memory_in_passing_take_turns_but_never_all_wait():
    host, lesson = Host(20 * 90 + 600), need("commands", 90, passing=100)
    seats = [host.lab() for _ in range(20)]
    turns = [host.seating.ask(seat, lesson) for seat in seats]
    assert sum(granted(turns)) == 6
    host.usable -= 5000 * MB
    host.measure()
    for turn in turns[:6]:
        host.seating.end(turn)
    assert granted(turns[6:12]) == [True] * 4 + [False] * 2


def test_a_lesson_too_large_for_the_host_is_open_to_one_at_a_time():
    host, lesson = Host(400), need("huge", 900)
    turns = [host.seating.ask(seat, lesson) for seat in (host.lab(), host.lab())]
    assert granted(turns) == [True, False]


def test_after_a_restart_a_lab_that_has_grown_already_does_not_wait():
    host, lesson = Host(650), need("heavy", 320)
    grown = [host.lab(300) for _ in range(2)]
    turns = [host.seating.ask(seat, lesson) for seat in (grown[0], host.lab(), grown[1])]
    assert granted(turns) == [True, False, True]


@pytest.mark.parametrize(("grown", "seat_mb"), [(1, 60), (5, 400)])
def test_seats_grow_with_what_many_of_a_lessons_labs_use_but_not_with_one(grown, seat_mb):
    host, lesson = Host(20_000), need("exercises", 60)
    seats = [host.lab() for _ in range(20)]
    for seat in seats:
        host.seating.ask(seat, lesson)
    for seat in seats[:grown]:
        host.grow(seat, 400)
    assert seats[-1].size == seat_mb * MB


def test_a_lesson_is_measured_only_once_guesses_begin_to_matter():
    host = Host(21 * 1024)
    lesson = host.seating.need("new", "version")
    due = []
    for _ in range(30):
        turn = host.seating.ask(host.lab(), lesson)
        assert turn.granted.is_set()
        due.append(host.seating.due_for_trial())
    assert due == [None] * 10 + [lesson] * 20


@pytest.mark.parametrize("seed", range(20))
def test_labs_that_keep_to_their_lesson_never_overfill_the_host_and_all_get_in(seed):
    chance, host = random.Random(seed), Host(3000)
    lessons = [need(str(size), size) for size in (50, 140, 400, 700)]
    to_come, turns, done = 60, [], 0
    for _ in range(5000):
        if to_come and host.seating.room > 0:
            to_come -= 1
            turns.append(host.seating.ask(host.lab(), chance.choice(lessons)))
        elif turns and (turn := chance.choice(turns)).granted.is_set():
            if turn.seat.used < turn.need.lasting:
                host.grow(turn.seat, turn.need.lasting // MB)
            elif chance.random() < 0.2:
                turns.remove(turn)
                host.seating.end(turn)
                host.stop(turn.seat)
                done += 1
        assert host.free >= 0
    assert done == 60
