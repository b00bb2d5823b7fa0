"""The memory that is set aside for one lab, and a run's request for more."""

import asyncio
import collections
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from labrun_orchestrator.settings import MB

from labrun_worker.capacity.profiles import JUPYTERLAB, MemoryProfile

BASE_BYTES = 90 * MB
"""For a lab that has not begun a lesson."""
BEHIND_LEARNERS = math.inf
"""As a request's time, this puts it at the end of the line."""
_GROWN = 0.9
_LEAST_OBSERVED_KERNELS = 8
_MOST_OBSERVED_BYTES = 400 * MB


@dataclass(eq=False)
class Reservation:
    """One lab's share. Its reports can only lower what is set aside, so a lie harms nobody."""

    lab_id: str
    used: int = 0
    kernels: dict[str, int] = field(default_factory=dict)
    """The memory of each, by lesson."""
    reported_preload: str | None = None
    """The lesson among those for which no run has been admitted, as it has only imported ahead."""
    profiles: list[MemoryProfile] = field(default_factory=list)
    """Of the lesson that it ran last, and of JupyterLab once that was opened."""
    preload_profile: MemoryProfile | None = None
    """Of a lesson that it has imported for, and not run yet. That gives way to others."""
    running: list[AdmissionRequest] = field(default_factory=list)
    """Its runs that may still reach their peak."""
    report_pending: bool = False
    """Whether it ran under an earlier worker, and has yet to say what it holds."""

    @property
    def may_be_at_work(self) -> bool:
        return bool(self.kernels or self.profiles or self.report_pending)

    @property
    def growth(self) -> int:
        """What it is still expected to take, and to keep."""
        profiles = self.all_profiles
        return self._lacks(profiles) if profiles else max(0, BASE_BYTES - self.used)

    @property
    def all_profiles(self) -> list[MemoryProfile]:
        return [*self.profiles, self.preload_profile] if self.preload_profile else self.profiles

    @property
    def set_aside(self) -> int:
        """What is kept free for it, beyond what it uses."""
        peaks = (min(each.profile.peak_bytes, each.peak - self.used) for each in self.running)
        return self.growth + max([0, *peaks])

    def adopt(self) -> None:
        """Marks it as that of a running lab, whose memory is in the host's measurement already."""
        self.used, self.report_pending = BASE_BYTES, True

    def growth_for(self, profile: MemoryProfile) -> int:
        return self._lacks(self._profiles_with(profile))

    def resumes(self, profile: MemoryProfile) -> bool:
        """Whether it was in this lesson under an earlier worker, and so was admitted then."""
        has_run = profile.lesson in self.kernels and profile.lesson != self.reported_preload
        return has_run and all(it is JUPYTERLAB for it in self.profiles)

    def grant(self, request: AdmissionRequest) -> None:
        self.profiles = self._profiles_with(request.profile)
        if self.preload_profile and self.preload_profile.lesson == request.profile.lesson:
            self.preload_profile = None
        if request.profile.peak_bytes:
            request.peak = self.used + request.profile.peak_bytes
            request.granted_at = time.monotonic()
            self.running.append(request)
        request.granted.set()

    def _profiles_with(self, profile: MemoryProfile) -> list[MemoryProfile]:
        others = [it for it in self.profiles if (it is JUPYTERLAB) != (profile is JUPYTERLAB)]
        return [*others, profile]

    def _lacks(self, profiles: list[MemoryProfile]) -> int:
        outside = max(0, self.used - sum(self.kernels.values()))
        return sum(
            _gap(each.expected_kernel_bytes, self.kernels.get(each.lesson, 0))
            + _gap(each.background_bytes, outside)
            for each in profiles
        )


@dataclass(eq=False)
class AdmissionRequest:
    """One run's request to begin."""

    reservation: Reservation
    profile: MemoryProfile
    asked_at: float
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    freed: int = 0
    """Memory that its lab has freed for it, which is its own before anybody else's."""
    peak: int = 0
    granted_at: float = 0

    @property
    def enlarges(self) -> bool:
        """Whether it needs a larger reservation, and not only a block's peak."""
        held = self.reservation
        covered = max(held.growth, self.freed)
        return held.growth_for(self.profile) > covered and not held.resumes(self.profile)

    @property
    def other_kernels(self) -> int:
        """The memory that its lab holds for other lessons."""
        kernels = self.reservation.kernels
        return sum(kernels.values()) - kernels.get(self.profile.lesson, 0)

    @property
    def cost(self) -> int:
        growth = self.reservation.growth_for(self.profile) if self.enlarges else 0
        return growth + self.profile.peak_bytes


def observe_kernels(reservations: Iterable[Reservation]) -> None:
    """Raises a profile to what a quarter of its kernels hold, since the others will follow."""
    held: dict[MemoryProfile, list[int]] = collections.defaultdict(list)
    for reservation in reservations:
        for profile in reservation.profiles:
            held[profile].append(reservation.kernels.get(profile.lesson, 0))
    for profile, sizes in held.items():
        usual = sorted(sizes)[len(sizes) * 3 // 4] if len(sizes) >= _LEAST_OBSERVED_KERNELS else 0
        profile.observed_bytes = min(usual, _MOST_OBSERVED_BYTES)


def _gap(size: int, held: int) -> int:
    return size - held if held < _GROWN * size else 0
