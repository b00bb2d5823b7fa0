"""The rules by which memory is shared out. `test_full_host.py` shows them on real labs."""

import random

import pytest
from labrun_orchestrator.settings import MB, Settings
from labrun_worker.seating import Seating
from labrun_worker.seats import JUPYTERLAB, Need


def need(name, lasting, passing=0):
    return Need(name, lasting=lasting * MB, passing=passing * MB, measured_version="")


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

    def lab(self, **kernels):
        self.seats.append(seat := self.seating.take(str(len(self.seats))))
        self.hold(seat, **kernels)
        return seat

    def hold(self, seat, **kernels):
        """Gives the lab kernels of these sizes in MB, beside 50 MB of its own."""
        seat.kernels = {lesson: size * MB for lesson, size in kernels.items()}
        seat.used = 50 * MB + sum(seat.kernels.values())
        self.measure()

    def stop(self, seat):
        self.seating.leave(seat)
        seat.used = 0
        self.measure()


def granted(turns):
    return [turn.granted.is_set() for turn in turns]


def test_the_defaults_admit_200_labs_in_24_gb_and_starting_labs_hold_their_seats():
    host = Host(21 * 1024)
    empty = host.seating.room
    assert empty >= 200
    for _ in range(10):
        host.seating.take("starting")
    assert host.seating.room == empty - 10


def test_a_class_that_begins_at_once_is_seated_by_what_it_will_need():
    host, lesson = Host(1000), need("heavy", 230)
    seats = [host.lab() for _ in range(5)]
    turns = [host.seating.ask(seat, lesson) for seat in seats]
    assert granted(turns) == [True, True, True, False, False]
    assert host.seating.waiting_labs() == ["3", "4"]
    assert host.seating.room < 0
    host.stop(seats[0])
    assert granted(turns[3:]) == [True, False]


def test_whoever_has_a_seat_goes_on_while_others_wait():
    host, heavy, light = Host(600), need("heavy", 300), need("light", 30)
    seated, waiting, modest = (host.lab() for _ in range(3))
    asked = [(seated, heavy), (waiting, heavy), (seated, heavy), (modest, light)]
    assert granted([host.seating.ask(*each) for each in asked]) == [True, False, True, True]


def test_a_detour_through_a_light_lesson_is_no_way_past_the_line():
    host, heavy, light = Host(1000), need("heavy", 700), need("light", 30)
    first, second = host.lab(), host.lab()
    asked = [(first, heavy), (first, light), (second, heavy), (first, heavy)]
    assert granted([host.seating.ask(*each) for each in asked]) == [True, True, True, False]


@pytest.mark.parametrize(("next_size", "goes_on"), [(300, True), (600, False)])
def test_what_a_lab_frees_for_its_next_lesson_is_its_own_and_no_more(next_size, goes_on):
    host, first = Host(500), need("first", 300)
    seated, _reading = host.lab(), host.lab()
    host.seating.ask(seated, first)
    host.hold(seated, first=300)
    waiting = host.seating.ask(host.lab(), first)
    moving_on = host.seating.ask(seated, need("second", next_size))
    assert granted([waiting, moving_on]) == [False, False]
    seated.kernels = {}
    host.seating.give_back(moving_on, 300 * MB)
    assert granted([waiting, moving_on]) == [False, goes_on]


def test_what_a_lab_reports_takes_no_room_from_others():
    host, lesson = Host(2000), need("first", 300, passing=100)
    host.seating.ask(liar := host.lab(), lesson)
    honest_room = host.seating.room
    for used, held in ((2**49, 0), (0, 2**49), (2**49, 2**49), (0, 0)):
        liar.used, liar.kernels = used, {"first": held}
        host.seating.ask(liar, lesson)
        assert host.seating.room >= honest_room


def test_jupyterlab_has_a_seat_beside_the_lessons():
    host, lesson = Host(700), need("heavy", 300)
    jupyterlab = host.seating.need(JUPYTERLAB)
    first, second = host.lab(), host.lab()
    asked = [(first, lesson), (first, jupyterlab), (second, jupyterlab), (first, lesson)]
    assert granted([host.seating.ask(*each) for each in asked]) == [True, True, False, True]


def test_commands_that_take_memory_in_passing_take_turns_but_never_all_wait():
    host, lesson = Host(20 * 90 + 100), need("commands", 40, passing=100)
    seats = [host.lab() for _ in range(20)]
    turns = [host.seating.ask(seat, lesson) for seat in seats]
    assert sum(granted(turns)) == 1 + 5  # With half the reserve.
    host.usable -= 5000 * MB
    host.measure()
    for turn in turns[:6]:
        host.seating.end(turn)
    assert granted(turns[6:9]) == [True, False, False]


def test_a_lesson_too_large_for_the_host_is_open_to_one_at_a_time():
    host, lesson = Host(400), need("huge", 900)
    host.lab()  # Somebody who only reads.
    host.seating.nobody_to_evict = True
    turns = [host.seating.ask(seat, lesson) for seat in (host.lab(), host.lab())]
    assert granted(turns) == [True, False]


def test_after_a_restart_whoever_is_in_their_lesson_does_not_wait():
    host = Host(450)
    seats = [host.lab(begun=100), host.lab(), host.lab(begun=100)]
    turns = [host.seating.ask(seat, host.seating.need("begun", "version")) for seat in seats]
    assert granted(turns) == [True, False, True]


@pytest.mark.parametrize(("grown", "seat_mb"), [(1, 60), (5, 300)])
def test_seats_grow_with_what_many_of_a_lessons_labs_use_but_not_with_one(grown, seat_mb):
    host, lesson = Host(20_000), need("exercises", 60)
    seats = [host.lab() for _ in range(20)]
    for seat in seats:
        host.seating.ask(seat, lesson)
    for seat in seats[:grown]:
        host.hold(seat, exercises=300)
    assert seats[-1].promised == seat_mb * MB


def test_a_lesson_is_measured_only_once_guesses_begin_to_matter():
    host = Host(21 * 1024)
    lesson = host.seating.need("new", "version")
    due = []
    for _ in range(30):
        turn = host.seating.ask(host.lab(), lesson)
        assert turn.granted.is_set()
        due.append(host.seating.due_for_trial())
    assert due == [None] * 10 + [lesson] * 20


def test_a_new_version_goes_by_the_last_ones_figures():
    host = Host(400)
    lesson = host.seating.need("edited", "old")
    lesson.lasting, lesson.measured_version = 300 * MB, "old"
    turn = host.seating.ask(host.lab(edited=300), host.seating.need("edited", "new"))
    assert turn.granted.is_set()
    assert (host.seating.due_for_trial(), host.seating.guessing) == (lesson, False)


@pytest.mark.parametrize("seed", range(20))
def test_labs_that_keep_to_their_lesson_never_overfill_the_host_and_all_get_in(seed):
    chance, host = random.Random(seed), Host(3000)
    lessons = [need(str(size), size) for size in (30, 110, 400, 700)]
    to_come, turns, done = 60, [], 0
    for _ in range(5000):
        if to_come and host.seating.room > 0:
            to_come -= 1
            turns.append(host.seating.ask(host.lab(), chance.choice(lessons)))
        elif turns and (turn := chance.choice(turns)).granted.is_set():
            if not turn.seat.kernels:
                host.hold(turn.seat, **{turn.need.lesson: turn.need.lasting // MB})
            elif chance.random() < 0.2:
                turns.remove(turn)
                host.seating.end(turn)
                host.stop(turn.seat)
                done += 1
        assert host.free >= 0
    assert done == 60
