"""What the lab uses, and which limit it has met, from cgroup v1 or v2."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from labrun_lab.agent.paths import HOME

_CGROUP = Path("/sys/fs/cgroup")
_V2 = (_CGROUP / "cgroup.controllers").exists()

_OFFLINE_SIGNS = (
    "Temporary failure in name resolution",
    "Could not resolve host",
    "Network is unreachable",
)


def _counter(file: str, name: str) -> int:
    try:
        lines = (_CGROUP / file).read_text().splitlines()
    except OSError:
        return 0  # gVisor shows only some of these files.
    return next((int(line.split()[-1]) for line in lines if not name or line.split()[0] == name), 0)


def memory() -> int:
    return _counter("memory.stat", "anon") if _V2 else _counter("memory/memory.stat", "total_rss")


def memory_limit() -> int:
    return _counter("memory.max" if _V2 else "memory/memory.limit_in_bytes", "")


def memory_of(pid: int) -> int:
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds() -> float:
    if _V2:
        return _counter("cpu.stat", "usage_usec") / 1e6
    return _counter("cpuacct/cpuacct.usage", "") / 1e9


def disk() -> int:
    home = os.statvfs(HOME)
    return (home.f_blocks - home.f_bfree) * home.f_frsize


def _is_full(folder: Path) -> bool:
    space = os.statvfs(folder)
    return space.f_bavail * space.f_frsize < 1024 * 1024 or 0 == space.f_favail < space.f_files


@dataclass(frozen=True)
class LimitCounters:
    """The cgroup's counts of limits that were met, which an exit code of 137 does not tell."""

    oom_kills: int
    refused_forks: int

    @classmethod
    def now(cls) -> Self:
        return cls(
            _counter("memory.events" if _V2 else "memory/memory.oom_control", "oom_kill"),
            _counter("pids.events" if _V2 else "pids/pids.events", "max"),
        )

    def limit_met_since(self, output_tail: str) -> str | None:
        """The limit behind a failure that ended with `output_tail`, where there is a clear sign."""
        now = self.now()
        if now.oom_kills > self.oom_kills or "MemoryError" in output_tail:
            return "out_of_memory"
        if now.refused_forks > self.refused_forks:
            return "process_limit"
        if "No space left on device" in output_tail and "/dev/full" not in output_tail:
            return "tmp_full" if _is_full(Path("/tmp")) and not _is_full(HOME) else "disk_full"
        if any(sign in output_tail for sign in _OFFLINE_SIGNS):
            return "offline"
        return None
