"""Starting, reaping and killing the learner's processes. The agent is PID 1."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labrun_lab.channels import Declined

# When memory or CPU run short, everything else must give way before the agent does.
_YIELDING = ["/usr/bin/choom", "-n", "1000", "--", "/usr/bin/nice", "-n", "10"]
_SILENT = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]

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
