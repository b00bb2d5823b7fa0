"""One bash on a real PTY, and the marks by which it says what it is doing."""

import asyncio
import contextlib
import os
import re
import signal
import termios
import time
from collections.abc import Callable
from pathlib import Path

from labrun_lab.agent.paths import RUNTIME, SYSTEM, environment_for, working_folder
from labrun_lab.agent.processes import Process
from labrun_lab.agent.terminal.flood import Flood
from labrun_lab.keyboard import reads_single_keys, waits_for_keys
from labrun_lab.protocol.messages import LessonContext

_MAX_TYPED_AHEAD = 1024 * 1024


class Shell:
    """A bash process. `system/bashrc` prints its marks, and all else goes to `on_output`."""

    def __init__(
        self,
        context: LessonContext,
        size: tuple[int, int],
        on_output: Callable[[bytes], None],
        on_mark: Callable[[str, int], None],
        *,
        read_learners_bashrc: bool,
    ) -> None:
        nonce = os.urandom(8).hex()
        self.command_file = RUNTIME / f"command-{nonce}"
        self._on_output = on_output
        self._on_mark = on_mark
        self._mark_start = f"\x1b]133;{nonce};".encode()
        self._mark = re.compile(re.escape(self._mark_start) + rb"(\w+);(\d+)\x07")
        self._unread = b""
        self._unwritten = bytearray()
        self._flood = Flood()
        self._loop = asyncio.get_running_loop()
        # Our own handle on the far side keeps reads from failing between two programs.
        self._pty, self._tty = os.openpty()
        os.set_blocking(self._pty, False)
        os.set_blocking(self._tty, False)
        self.resize(size)
        folder = working_folder(context)
        environment = environment_for(context) | {
            "TERM": "xterm-256color",
            "LABRUN_WORKDIR": str(folder),
            "LABRUN_NONCE": nonce,
            "LABRUN_BASHRC": "yes" if read_learners_bashrc else "",
        }
        files = [
            (os.POSIX_SPAWN_OPEN, 0, os.ttyname(self._tty), os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, 0, 2),
        ]
        command = ["/bin/bash", "--rcfile", str(SYSTEM / "bashrc"), "-i"]
        try:
            self.process = Process(command, folder, environment, files)
        except BaseException:
            os.close(self._pty)
            os.close(self._tty)
            raise
        self._open = True
        self._listen()
        self.process.exit.add_done_callback(lambda _: self._close())

    @property
    def alive(self) -> bool:
        return self._open and self.process.alive

    def type(self, keys: bytes) -> None:
        if self.alive and len(self._unwritten) < _MAX_TYPED_AHEAD:
            self._hurry()
            self._unwritten += keys
            self._write()

    def resize(self, size: tuple[int, int]) -> None:
        termios.tcsetwinsize(self._pty, size)

    def at_prompt(self) -> bool:
        """Whether bash itself is editing a line, whatever the learner did to the prompt."""
        try:
            name = Path(f"/proc/{self.process.pid}/comm").read_text()
        except OSError:
            return False
        in_front = self.alive and os.tcgetpgrp(self._pty) == self.process.pid
        return in_front and name == "bash\n" and reads_single_keys(self._pty)

    def waits_for_keys(self) -> bool:
        """Whether the program in front, if any, waits for a person."""
        return not self.alive or waits_for_keys(self._tty)

    def program_in_front(self) -> str | None:
        """Gives the foreground program's name, or None at the prompt."""
        if self.alive and not self.at_prompt():
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{os.tcgetpgrp(self._pty)}/comm").read_bytes()
                return name.decode(errors="replace").strip()
            return "bash"  # The first program of a pipeline has ended.
        return None

    def interrupt(self) -> None:
        """Sends Ctrl-C, or SIGTERM to a program that has turned that key off, as editors do.

        An interrupt would kill it, with no chance to save its text.
        """
        if self.alive:
            self._hurry()
            self._unwritten.clear()
            termios.tcflush(self._tty, termios.TCIFLUSH)
            takes_ctrl_c = termios.tcgetattr(self._pty)[3] & termios.ISIG
            is_shell = os.tcgetpgrp(self._pty) == self.process.pid
            self.signal_foreground(signal.SIGINT if takes_ctrl_c or is_shell else signal.SIGTERM)

    def skip_rest_of_run(self) -> None:
        """Has bash skip the run's later lines, which it would run if a program traps Ctrl-C."""
        if self.alive:
            os.kill(self.process.pid, signal.SIGURG)

    def signal_foreground(self, number: int) -> None:
        if self.alive:
            with contextlib.suppress(OSError):
                os.killpg(os.tcgetpgrp(self._pty), number)

    def abandon(self) -> None:
        """Ends the shell. Nothing more is heard of it, so no mark is taken for its successor's."""
        self._on_output = lambda output: None
        self._on_mark = lambda name, status: None
        if self.process.alive:
            self.process.kill_session()

    def _listen(self) -> None:
        if self._open:
            self._loop.add_reader(self._pty, self._on_readable)

    def _on_readable(self) -> None:
        if pause := self._flood.pause_after(self._read(), time.monotonic()):
            self._loop.remove_reader(self._pty)
            self._loop.call_later(pause, self._listen)

    def _hurry(self) -> None:
        """Reads at full speed again, since somebody waits for an answer."""
        self._flood = Flood()
        self._listen()

    def _read(self) -> int:
        data = bytearray()
        with contextlib.suppress(OSError):
            while len(data) < 64 * 1024 and (chunk := os.read(self._pty, 64 * 1024)):
                data += chunk
        *marked, rest = self._mark.split(self._unread + data)
        for output, name, status in zip(marked[::3], marked[1::3], marked[2::3], strict=True):
            self._on_output(output)
            self._on_mark(name.decode(), int(status))
        # A read may end in the middle of a mark.
        escape = rest.rfind(b"\x1b", -48)
        unfinished = escape >= 0 and self._mark_start.startswith(
            rest[escape : escape + len(self._mark_start)]
        )
        output, self._unread = (rest[:escape], rest[escape:]) if unfinished else (rest, b"")
        self._on_output(output)
        return len(data)

    def _write(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self._unwritten[: os.write(self._pty, self._unwritten)]
        if self._unwritten:
            self._loop.add_writer(self._pty, self._write)
        else:
            self._loop.remove_writer(self._pty)

    def _close(self) -> None:
        self._read()
        self._open = False
        self._loop.remove_reader(self._pty)
        self._loop.remove_writer(self._pty)
        os.close(self._pty)
        os.close(self._tty)
        self.command_file.unlink(missing_ok=True)
        self._on_mark("exit", self.process.exit.result())
