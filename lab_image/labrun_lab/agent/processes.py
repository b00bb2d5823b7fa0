"""Starting, reaping and killing the learner's processes. The agent is PID 1."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from labrun_lab.agent.usage import cpu_seconds
from labrun_lab.protocol.errors import Declined
from labrun_lab.waiting import race

# When memory or CPU run short, everything else must give way before the agent does.
_YIELDING = ["/usr/bin/choom", "-n", "1000", "--", "/usr/bin/nice", "-n", "10"]
_SILENT = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]

_OWN_TIME_TICK = 0.25
_TICK = 0.05
_LONGEST_GRACE = 25

_children: dict[int, "Process"] = {}


class Process:
    """A child in a session of its own. Unless `files` says otherwise, it is silent."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str] = os.environ,
        files: Sequence[tuple[Any, ...]] = (),
    ) -> None:
        try:
            self.pid = os.posix_spawn(
                _YIELDING[0],
                [*_YIELDING, "/usr/bin/env", "-C", str(folder), *command],
                environment,
                file_actions=[*_SILENT, *files],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except BlockingIOError as error:
            raise Declined("process_limit") from error
        self.exit: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        _children[self.pid] = self

    @property
    def alive(self) -> bool:
        return not self.exit.done()

    async def wait(self) -> int:
        return await asyncio.shield(self.exit)

    @property
    def folder(self) -> str | None:
        """Its working folder. None if that has been deleted, or the process is gone."""
        link = Path(f"/proc/{self.pid}/cwd")
        with contextlib.suppress(OSError):
            if link.stat().st_nlink:
                return str(link.readlink())
        return None

    async def grace(self, seconds: float, held_up: Callable[[], bool] = lambda: False) -> None:
        """Returns once its session has had `seconds` in which it could have acted.

        On a busy host that takes longer. Time spent waiting for a CPU, for the disk, or while it
        is `held_up` by us, does not count.
        """
        deadline = time.monotonic() + _LONGEST_GRACE
        await asyncio.sleep(_TICK)  # Most waits are over by now, and then cost nothing.
        used = self._activity()[0]
        while seconds > 0 and time.monotonic() < deadline:
            await asyncio.sleep(_TICK)
            before, (used, is_ready) = used, self._activity()
            seconds -= max(0, used - before) if is_ready or held_up() else _TICK

    async def within_grace(self, seconds: float, job: Awaitable[object]) -> bool:
        """Whether `job` ends before the `grace` does. If not, it is cancelled."""
        task = asyncio.ensure_future(job)
        await race(task, self.grace(seconds))
        return not task.cancelled()

    def _activity(self) -> tuple[float, bool]:
        return _activity(pid for pid in all_pids() if _session(pid) == self.pid)

    def signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill_session(self, spare: frozenset[int] = frozenset()) -> set[int]:
        """Kills this session's processes, also those that fork meanwhile, and says which."""
        doomed: set[int] = set()
        while fresh := {pid for pid in all_pids() - spare - doomed if _session(pid) == self.pid}:
            _signal_all(fresh, signal.SIGSTOP)
            doomed |= fresh
        _signal_all(doomed, signal.SIGKILL)
        return doomed


async def own_time() -> AsyncIterator[float]:
    """Gives the seconds for which the lab's programs compute or sleep, a few at a time."""
    used, now = cpu_seconds(), time.monotonic()
    while True:
        await asyncio.sleep(_OWN_TIME_TICK)
        before, then, used, now = used, now, cpu_seconds(), time.monotonic()
        is_ready = _activity(all_pids() - {os.getpid()})[1]
        computed = min(max(0, used - before), now - then)  # Several cores at once count once.
        yield computed if is_ready else _OWN_TIME_TICK


def _activity(pids: Iterable[int]) -> tuple[float, bool]:
    """Their CPU seconds, and whether any of their threads has work to do."""
    ticks, is_ready = 0, False
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                line = Path(f"/proc/{pid}/task/{thread}/stat").read_bytes()
                fields = line.rpartition(b")")[2].split()
                ticks += int(fields[11]) + int(fields[12])
                is_ready |= fields[0] in b"RD"
    return ticks / os.sysconf("SC_CLK_TCK"), is_ready


async def start_piped(
    command: Sequence[str], folder: Path, environment: Mapping[str, str] = os.environ
) -> tuple[Process, asyncio.StreamReader]:
    """Starts a process, and gives its standard output."""
    read_end, write_end = os.pipe()
    pipe = os.fdopen(read_end, "rb")
    try:
        process = Process(command, folder, environment, [(os.POSIX_SPAWN_DUP2, write_end, 1)])
    finally:
        os.close(write_end)
    reader = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return process, reader


def all_pids() -> frozenset[int]:
    return frozenset(int(name) for name in os.listdir("/proc") if name.isdigit())


async def reaped(pids: set[int]) -> None:
    while pids & all_pids():
        await asyncio.sleep(0.005)


def reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if process := _children.pop(ended[0], None):
                code = os.waitstatus_to_exitcode(ended[1])
                process.exit.set_result(code if code >= 0 else 128 - code)


def _session(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except ProcessLookupError:
        return None


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
