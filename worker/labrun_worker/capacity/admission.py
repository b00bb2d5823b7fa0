"""Shares out the host's memory. Nothing begins until what it will need has been set aside.

A class arrives together and grows together, so what its labs use now says little. Each lab has a
reservation as large as its lesson will make it, and whatever it has yet to use counts as taken.
"""

import time

from labrun_lab.protocol.messages import Status
from labrun_orchestrator.settings import MB, Settings

from labrun_worker.capacity.profiles import JUPYTERLAB, MemoryProfile
from labrun_worker.capacity.reservations import (
    BASE_BYTES,
    BEHIND_LEARNERS,
    AdmissionRequest,
    Reservation,
    observe_kernels,
)

_PEAK_SECONDS = 60
_PLENTY = 1024 * MB


class Admission:
    """The host's ledger of memory. A lab reserves and releases, and a run requests and finishes."""

    def __init__(self, settings: Settings) -> None:
        self.reservations: set[Reservation] = set()
        self.waiting: list[AdmissionRequest] = []
        self.nobody_to_evict = False
        self._settings = settings
        self._memory_free = 0

    @property
    def free(self) -> int:
        """The bytes that are neither used, nor set aside, nor the platform's own reserve."""
        # Nothing is set aside for those who wait, or they could all wait for each other.
        set_aside = sum(each.set_aside for each in self.reservations - self.enlarging.keys())
        return self._memory_free - self._settings.memory_reserve_mb * MB - set_aside

    @property
    def room(self) -> int:
        """How many more labs fit, behind the learners who wait. Negative when overfull."""
        wanted = sum(it.cost for it in self.enlarging.values() if it.asked_at < BEHIND_LEARNERS)
        labs = (self.free - wanted) // BASE_BYTES
        most = self._settings.max_labs
        return labs if most is None else min(labs, most - len(self.reservations))

    @property
    def enlarging(self) -> dict[Reservation, AdmissionRequest]:
        """The labs that wait for a larger reservation."""
        return {request.reservation: request for request in self.waiting if request.enlarges}

    def reserve(self, lab_id: str) -> Reservation:
        self.reservations.add(reservation := Reservation(lab_id))
        return reservation

    def release(self, reservation: Reservation) -> None:
        self.reservations.remove(reservation)
        self.waiting = [each for each in self.waiting if each.reservation is not reservation]

    def request(
        self, reservation: Reservation, profile: MemoryProfile, since: float | None = None
    ) -> AdmissionRequest:
        """Joins the line. Every request is closed with `finish`, granted or not."""
        request = AdmissionRequest(reservation, profile, since or time.time())
        self.waiting.append(request)
        self._grant()
        return request

    def grant_if_plenty(self, reservation: Reservation, profile: MemoryProfile) -> bool:
        """Sets a lesson's memory aside for preloading, where that holds nobody up."""
        reservation.preload_profile = None
        if profile in reservation.profiles:
            return True
        if self.waiting or self.free - reservation.growth_for(profile) < _PLENTY:
            return False
        reservation.preload_profile = profile
        return True

    def finish(self, request: AdmissionRequest) -> None:
        for requests in (self.waiting, request.reservation.running):
            if request in requests:
                requests.remove(request)
        self._grant()

    def give_back(self, request: AdmissionRequest, freed: int) -> None:
        """Credits a request with the memory of other lessons' kernels, which its lab has ended."""
        request.freed += freed
        held = request.reservation
        held.profiles = [each for each in held.profiles if each is JUPYTERLAB]
        self._grant()

    def report(self, reservation: Reservation, status: Status) -> None:
        """Records what a lab uses."""
        before = reservation.set_aside
        reservation.used, reservation.kernels = status.memory, status.kernels
        reservation.reported_preload, reservation.report_pending = status.preloaded, False
        # The host's last measurement may be from before the lab took this.
        self._memory_free -= max(0, before - reservation.set_aside)

    def update(self, memory_free: int) -> None:
        """Records a measurement of the host."""
        self._memory_free = memory_free
        lately = time.monotonic() - _PEAK_SECONDS
        for each in self.reservations:
            each.running = [request for request in each.running if request.granted_at > lately]
        observe_kernels(self.reservations)
        self._grant()

    def _grant(self) -> None:
        held_up = False
        # Those who need only a peak go first, since they give back what they take.
        for request in sorted(self.waiting, key=lambda each: (each.enlarges, each.asked_at)):
            if request.cost == 0 or (not held_up and self._fits(request)):
                self.waiting.remove(request)
                request.reservation.grant(request)
            else:
                held_up = True

    def _fits(self, request: AdmissionRequest) -> bool:
        """Whether a request may begin. One for which waiting would help nobody always may."""
        lacking = request.cost - self.free
        if lacking <= 0:
            return True
        if request.enlarges:
            waiting = self.enlarging
            at_work = any(it.may_be_at_work for it in self.reservations - waiting.keys())
            moving_on = any(each.other_kernels for each in waiting.values())
            return self.nobody_to_evict and not at_work and not moving_on
        may_borrow = self._settings.memory_reserve_mb * MB // 2
        return lacking <= may_borrow or not any(each.running for each in self.reservations)
