"""Paces a program that keeps flooding its terminal, as a slow line would.

Linux passes a terminal's bytes on in threads of its own, which no lab's share of the CPU limits.
"""

_BYTES_PER_SECOND = 256 * 1024
_FREE_BYTES = 64 * 1024 * 1024
"""Not a time, or a large but finite output would crawl whenever the host is busy."""
_LARGE_READ = 16 * 1024
_BREATH = 0.002


class Flood:
    """What a terminal has been sent in the present second, and since it last calmed down."""

    def __init__(self) -> None:
        self._second_ends = 0.0
        self._bytes = 0
        self._total = 0

    def pause_after(self, size: int, now: float) -> float:
        """Counts a read, and gives the seconds to wait before the next."""
        if now >= self._second_ends:
            goes_on = self._bytes >= _BYTES_PER_SECOND and now < self._second_ends + 1
            self._total = self._total if goes_on else 0
            self._second_ends, self._bytes = now + 1, 0
        self._bytes += size
        self._total += size
        if self._total > _FREE_BYTES and self._bytes >= _BYTES_PER_SECOND:
            return self._second_ends - now
        return _BREATH if size > _LARGE_READ else 0
