"""The rules by which memory is shared out. `test_full_host.py` shows them on real labs."""

import random

import pytest
from labrun_lab.protocol.messages import Status
from labrun_orchestrator.settings import MB, Settings
from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import JUPYTERLAB, MemoryProfile
from labrun_worker.capacity.reservations import BEHIND_LEARNERS
from labrun_worker.jobs.profiler import Profiler

SETTINGS = Settings()


def profile(name, kernel, peak=0):
    return MemoryProfile(name, kernel_bytes=kernel * MB, peak_bytes=peak * MB, measured_version="")


class Host:
    """Keeps the books of a machine with `usable` MB beyond the platform's reserve."""

    def __init__(self, usable):
        self.usable = usable * MB
        self.admission = Admission(SETTINGS)
        self.profiler = Profiler(None, None, None, self.admission, None)  # Only asked what is due.
        self.labs = []
        self.measure()

    @property
    def free(self):
        return self.usable - sum(lab.used for lab in self.labs)

    def measure(self):
        self.admission.update(self.free + SETTINGS.memory_reserve_mb * MB)

    def lab(self, **kernels):
        self.labs.append(lab := self.admission.reserve(str(len(self.labs))))
        self.hold(lab, **kernels)
        return lab

    def hold(self, lab, **kernels):
        """Gives the lab kernels of these sizes in MB, beside 50 MB of its own."""
        lab.kernels = {lesson: size * MB for lesson, size in kernels.items()}
        lab.used = 50 * MB + sum(lab.kernels.values())
        self.measure()

    def stop(self, lab):
        self.admission.release(lab)
        lab.used = 0
        self.measure()


def granted(requests):
    return [request.granted.is_set() for request in requests]


def test_the_defaults_admit_200_labs_in_24_gb_and_starting_labs_hold_their_reservations():
    host = Host(21 * 1024)
    empty = host.admission.room
    assert empty >= 200
    for _ in range(10):
        host.admission.reserve("starting")
    assert host.admission.room == empty - 10


def test_a_class_that_begins_at_once_is_admitted_by_what_it_will_profile():
    host, lesson = Host(1000), profile("heavy", 230)
    labs = [host.lab() for _ in range(5)]
    requests = [host.admission.request(lab, lesson) for lab in labs]
    assert granted(requests) == [True, True, True, False, False]
    assert [each.reservation.lab_id for each in host.admission.waiting] == ["3", "4"]
    assert host.admission.room < 0
    host.stop(labs[0])
    assert granted(requests[3:]) == [True, False]


def test_whoever_has_a_reservation_goes_on_while_others_wait():
    host, heavy, light = Host(600), profile("heavy", 300), profile("light", 30)
    admitted, waiting, modest = (host.lab() for _ in range(3))
    asked = [(admitted, heavy), (waiting, heavy), (admitted, heavy), (modest, light)]
    assert granted([host.admission.request(*each) for each in asked]) == [True, False, True, True]


def test_a_detour_through_a_light_lesson_is_no_way_past_the_line():
    host, heavy, light = Host(1000), profile("heavy", 700), profile("light", 30)
    first, second = host.lab(), host.lab()
    asked = [(first, heavy), (first, light), (second, heavy), (first, heavy)]
    assert granted([host.admission.request(*each) for each in asked]) == [True, True, True, False]


@pytest.mark.parametrize(("next_size", "goes_on"), [(300, True), (600, False)])
def test_what_a_lab_frees_for_its_next_lesson_is_its_own_and_no_more(next_size, goes_on):
    host, first = Host(500), profile("first", 300)
    admitted, _reading = host.lab(), host.lab()
    host.admission.request(admitted, first)
    host.hold(admitted, first=300)
    waiting = host.admission.request(host.lab(), first)
    moving_on = host.admission.request(admitted, profile("second", next_size))
    assert granted([waiting, moving_on]) == [False, False]
    admitted.kernels = {}
    host.admission.give_back(moving_on, 300 * MB)
    assert granted([waiting, moving_on]) == [False, goes_on]


def test_what_a_lab_reports_takes_no_room_from_others():
    host, lesson = Host(2000), profile("first", 300, peak=100)
    host.admission.request(liar := host.lab(), lesson)
    honest_room = host.admission.room
    for used, held in ((2**49, 0), (0, 2**49), (2**49, 2**49), (0, 0)):
        liar.used, liar.kernels = used, {"first": held}
        host.admission.request(liar, lesson)
        assert host.admission.room >= honest_room


def test_jupyterlab_has_a_reservation_beside_the_lessons():
    host, lesson = Host(700), profile("heavy", 300)
    jupyterlab = JUPYTERLAB
    first, second = host.lab(), host.lab()
    asked = [(first, lesson), (first, jupyterlab), (second, jupyterlab), (first, lesson)]
    assert granted([host.admission.request(*each) for each in asked]) == [True, True, False, True]


def test_commands_that_take_memory_for_a_peak_take_turns_but_never_all_wait():
    host, lesson = Host(20 * 90 + 100), profile("commands", 40, peak=100)
    labs = [host.lab() for _ in range(20)]
    requests = [host.admission.request(lab, lesson) for lab in labs]
    assert sum(granted(requests)) == 1 + 5  # With half the reserve.
    host.usable -= 5000 * MB
    host.measure()
    for request in requests[:6]:
        host.admission.finish(request)
    assert granted(requests[6:9]) == [True, False, False]


def test_a_lesson_too_large_for_the_host_is_open_to_one_at_a_time():
    host, lesson = Host(400), profile("huge", 900)
    host.lab()  # Somebody who only reads.
    host.admission.nobody_to_evict = True
    requests = [host.admission.request(lab, lesson) for lab in (host.lab(), host.lab())]
    assert granted(requests) == [True, False]


def test_after_a_restart_whoever_is_in_their_lesson_does_not_wait():
    host, lesson = Host(450), MemoryProfile("begun", "version")
    labs = [host.lab(begun=100), host.lab(), host.lab(begun=100)]
    requests = [host.admission.request(lab, lesson) for lab in labs]
    assert granted(requests) == [True, False, True]


@pytest.mark.parametrize(("kernels", "goes_on"), [({"huge": 900 * MB}, False), ({}, True)])
def test_after_a_restart_a_lab_counts_as_at_work_until_it_has_reported(kernels, goes_on):
    host = Host(400)
    host.admission.nobody_to_evict = True
    (silent := host.admission.reserve("silent")).adopt()
    request = host.admission.request(host.lab(), profile("huge", 900))
    assert not request.granted.is_set()
    host.admission.report(silent, Status(memory=50 * MB + sum(kernels.values()), kernels=kernels))
    host.measure()
    assert request.granted.is_set() == goes_on


@pytest.mark.parametrize(("grown", "reserved_mb"), [(1, 60), (5, 300)])
def test_reservations_grow_with_what_many_of_a_lessons_labs_use_but_not_with_one(
    grown, reserved_mb
):
    host, lesson = Host(20_000), profile("exercises", 60)
    labs = [host.lab() for _ in range(20)]
    for lab in labs:
        host.admission.request(lab, lesson)
    for lab in labs[:grown]:
        host.hold(lab, exercises=300)
    assert labs[-1].set_aside == reserved_mb * MB


def test_a_lesson_is_measured_only_once_guesses_begin_to_matter():
    host = Host(21 * 1024)
    lesson = MemoryProfile("new", "version")
    due = []
    for _ in range(30):
        request = host.admission.request(host.lab(), lesson)
        assert request.granted.is_set()
        due.append(host.profiler.due())
    assert due == [None] * 10 + [lesson] * 20


def test_a_new_version_goes_by_the_last_ones_figures():
    host = Host(400)
    lesson = MemoryProfile("edited", "new", 300 * MB, measured_version="old")
    request = host.admission.request(host.lab(edited=300), lesson)
    assert request.granted.is_set()
    assert (host.profiler.due(), host.profiler.is_pending()) == (lesson, False)


@pytest.mark.parametrize("seed", range(20))
def test_labs_that_keep_to_their_lesson_never_overfill_the_host_and_all_get_in(seed):
    chance, host = random.Random(seed), Host(3000)
    lessons = [profile(str(size), size) for size in (30, 110, 400, 700)]
    to_come, requests, done = 60, [], 0
    for _ in range(5000):
        if to_come and host.admission.room > 0:
            to_come -= 1
            requests.append(host.admission.request(host.lab(), chance.choice(lessons)))
        elif requests and (request := chance.choice(requests)).granted.is_set():
            if not request.reservation.kernels:
                host.hold(
                    request.reservation,
                    **{request.profile.lesson: request.profile.kernel_bytes // MB},
                )
            elif chance.random() < 0.2:
                requests.remove(request)
                host.admission.finish(request)
                host.stop(request.reservation)
                done += 1
        assert host.free >= 0
    assert done == 60


def test_memory_that_a_lab_reports_is_not_handed_out_again_before_the_host_is_measured():
    host, lesson = Host(1100), profile("heavy", 650)
    first, second = host.lab(), host.lab()
    host.admission.finish(host.admission.request(first, lesson))
    host.admission.report(first, Status(memory=700 * MB, kernels={"heavy": 650 * MB}))
    assert granted([host.admission.request(second, lesson)]) == [False]


def test_a_throwaway_lab_waits_behind_learners_and_keeps_none_out():
    host, lesson = Host(1000), profile("heavy", 600)
    host.admission.request(first := host.lab(), lesson)
    throwaway = host.admission.request(host.lab(), lesson, BEHIND_LEARNERS)
    assert host.admission.room > 0
    learner = host.admission.request(host.lab(), lesson)
    host.stop(first)
    assert granted([throwaway, learner]) == [False, True]


def test_importing_ahead_gets_memory_only_while_there_is_plenty_and_nobody_waits():
    host, lesson = Host(2500), profile("a", 500)
    labs = [host.lab() for _ in range(4)]
    assert [host.admission.grant_if_plenty(lab, lesson) for lab in labs] == [
        True,
        True,
        False,
        False,
    ]
    assert host.admission.free > 1024 * MB
    assert not host.admission.request(labs[2], profile("large", 5000)).granted.is_set()
    assert not host.admission.grant_if_plenty(labs[3], profile("small", 1))


def test_importing_ahead_takes_nothing_from_the_lesson_that_runs_and_is_not_paid_twice():
    host, running, next_one = Host(4000), profile("a", 800), profile("b", 100)
    host.admission.request(lab := host.lab(), running)
    before = host.admission.free
    assert host.admission.grant_if_plenty(lab, next_one)
    assert host.admission.free == before - 100 * MB
    assert host.admission.request(lab, next_one).granted.is_set()
    assert host.admission.free == before + 700 * MB


@pytest.mark.parametrize(("preloaded", "goes_on"), [(None, True), ("a", False)])
def test_a_kernel_that_has_only_imported_ahead_is_no_way_past_the_line(preloaded, goes_on):
    host = Host(400)
    status = Status(memory=150 * MB, kernels={"a": 100 * MB}, preloaded=preloaded)
    host.admission.report(lab := host.lab(), status)
    assert host.admission.request(lab, profile("a", 900)).granted.is_set() == goes_on
