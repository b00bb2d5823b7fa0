"""One Jupyter kernel, and the running of cells on it."""

import ast
import asyncio
import contextlib
import json
import os
import shutil
import signal
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from labrun_lab.agent.cell import Cell
from labrun_lab.agent.cells import Cells
from labrun_lab.agent.kernelspecs import spec_for
from labrun_lab.agent.paths import (
    RUNTIME,
    SYSTEM,
    environment_for,
    lesson_variables,
    working_folder,
)
from labrun_lab.agent.preload import Preloading, Unsuited
from labrun_lab.agent.processes import Process
from labrun_lab.agent.run import Run
from labrun_lab.agent.widgets.comms import Comms
from labrun_lab.agent.widgets.displays import Displays
from labrun_lab.agent.widgets.models import Models
from labrun_lab.protocol.encoding import Json
from labrun_lab.protocol.errors import Declined
from labrun_lab.protocol.messages import Completions, LessonContext
from labrun_lab.waiting import race, within

if TYPE_CHECKING:
    from jupyter_client.asynchronous.client import AsyncKernelClient

_PORTS = ("shell_port", "iopub_port", "stdin_port", "control_port", "hb_port")
_INTERRUPT_SECONDS = 2.5
_HUNG_CALLBACKS = 10
"""How many may be ahead of a stopped cell. People press a dead button again and again."""
_EXIT_SECONDS = 2
_END_OF_INPUT = "\x04"
_CALLS = "__import__('labrun_lab.kernel.calls').kernel.calls"
_R_CHECKS = SYSTEM.parent / "kernel" / "checks.R"


class Kernel:
    """A kernel's process. One for Python starts before it has a lesson, to wait warm."""

    def __init__(self, context: LessonContext, widgets: Models) -> None:
        self.id = os.urandom(8).hex()
        self._spec = spec = spec_for(context)
        self._context = context
        self.used_at = time.monotonic()
        self._at_prompt = False
        self._folder = RUNTIME / f"kernel-{self.id}"
        self._folder.mkdir()
        self._run_lock = asyncio.Lock()
        self._cell: Cell | None = None
        self._cells = Cells()
        self._displays = Displays(widgets)
        self._comms = Comms(widgets, self._send_comm, self._displays.remove)
        self._replies: dict[str, asyncio.Future[Json]] = {}
        self._ready = asyncio.Event()
        self._has_lesson = False
        self.preloading: Preloading | None = None
        self._evaluation = ""
        self._evaluation_over = asyncio.Event()
        self._ended_on_request = False
        connection = self._write_connection_file()
        environment = environment_for(context) | dict(spec.env)
        environment["LABRUN_DATABASE"] = context.database or ""
        environment["LABRUN_ANSWERS"] = str(self._folder / "answers")
        os.mkfifo(self._folder / "answers")
        # Not in the home: a learner's `random.py` must not keep the kernel from starting.
        folder = self._folder if spec.takes_ours else working_folder(context)
        self.process = Process(spec.command(self._folder / "link"), folder, environment)
        self._life = asyncio.create_task(self._live(connection))

    def fits(self, context: LessonContext) -> bool:
        """Whether it is the kernel that would be started for this."""
        mine, theirs = ((it.lesson, it.database) for it in (self._context, context))
        return self._spec == spec_for(context) and (self._spec.takes_ours or mine == theirs)

    @property
    def awaits_preload(self) -> bool:
        """Whether it can import ahead, and has not finished doing so."""
        return self._spec.takes_ours and not (self.preloading and self.preloading.over.is_set())

    @property
    def working(self) -> bool:
        waits = self._at_prompt or bool(self._cell and self._cell.command_waits)
        return self._run_lock.locked() and not waits

    @property
    def disposable(self) -> bool:
        return not self._run_lock.locked()

    def close(self, *, on_request: bool = False) -> None:
        self._ended_on_request |= on_request
        self.process.kill_session()

    async def wait_until_ready(self) -> None:
        await race(self._ready.wait(), self.process.wait())

    async def preload(self, preloading: Preloading) -> None:
        """Imports until all is done, something goes wrong, or a cell claims the kernel."""
        self.preloading = preloading
        try:
            await race(self._import_ahead(preloading), self.process.wait())
        finally:
            preloading.over.set()

    async def run(self, run: Run) -> None:
        async with self._run_lock:
            self.used_at = time.monotonic()
            run.result.kernel = self.id
            try:
                await race(self._execute(run), self.process.wait(), self._stop_when_wanted(run))
            except Unsuited:
                self.close()
                await self.process.wait()
                raise
            self._cell, self._at_prompt = None, False
            if run.result.reason == "kernel_exited":
                await self.process.within_grace(_EXIT_SECONDS, self.process.wait())
                self.close()
                await self.process.wait()
        if run.result.exit_code is not None:
            return
        if self._ended_on_request:
            run.stop_wanted.set()
        if not run.stop_wanted.is_set():
            raise Declined("kernel_died")

    async def complete(self, code: str, cursor: int) -> Completions:
        if self._run_lock.locked() or not self._ready.is_set():
            return Completions(matches=[], start=cursor)
        reply = await self._reply(self._client.complete(code, cursor))
        return Completions(matches=reply["matches"][:200], start=reply["cursor_start"])

    async def _execute(self, run: Run) -> None:
        await self._ready.wait()
        if self.preloading:
            await self._claim(self.preloading, run)
        if self._spec.takes_ours and (not self._has_lesson or self.process.folder is None):
            await self._enter_lesson(run.context)
            self._has_lesson = True
        if run.stop_wanted.is_set():
            return
        request = self._client.execute(run.source, allow_stdin=True, stop_on_error=False)
        self._cell = cell = Cell(run, request)
        self._cells.add(cell)
        run.answer = lambda text: self._answer(cell, text)
        reply = await self._reply(request)
        await cell.wait_until_idle()
        run.folder = self.process.folder
        self._displays.add_snapshots(cell)
        for payload in reply.get("payload") or []:
            cell.take_payload(payload)
            if payload["source"] == "ask_exit" and not payload.get("keepkernel"):
                run.result.reason = "kernel_exited"
        if reply["status"] == "ok" and run.check and not run.result.reason:
            run.record_check(await self._check(run.check, run.check_seconds))
        run.result.exit_code = 0 if reply["status"] == "ok" else 1

    async def _enter_lesson(self, context: LessonContext) -> None:
        folder, variables = str(working_folder(context)), lesson_variables(context)
        await self._evaluate(f"{_CALLS}.enter_lesson({folder!r}, {variables!r})")

    async def _import_ahead(self, preloading: Preloading) -> None:
        await self._ready.wait()
        await self._enter_lesson(preloading.context)
        for statement in preloading.wanted:
            if preloading.is_claimed or preloading.spoiled:
                return
            preloading.begun.append(statement)
            if not await self._evaluate(f"{_CALLS}.preload({statement!r})"):
                preloading.spoiled = True
            await self._evaluation_over.wait()  # Its output may come after its reply.

    async def _claim(self, preloading: Preloading, run: Run) -> None:
        preloading.is_claimed = True
        if not preloading.suits(run.context, run.source):
            raise Unsuited
        await preloading.over.wait()
        await self._enter_lesson(run.context)  # Its folder may have been replaced.
        self._has_lesson = True
        if preloading.spoiled or not await self._evaluate(f"{_CALLS}.preload_is_current()"):
            raise Unsuited
        self.preloading = None

    async def _check(self, source: str, seconds: float) -> Any:
        """Gives the verdict, or None where this kernel cannot run checks."""
        if self._spec.takes_ours:
            return await self._evaluate(f"{_CALLS}.check({source!r}, {seconds})")
        if self._spec.name == "sql":
            return await self._evaluate(f"check({source!r}, {seconds})")
        if self._spec.language != "r":
            return None
        (self._folder / "check").write_text(source)
        (verdict := self._folder / "verdict").write_text("")
        apart = "base::new.env(parent = base::baseenv())"
        code = f"base::source('{_R_CHECKS}', local = {apart})$value('{self._folder}', {seconds})"
        await self._reply(self._client.execute(code, silent=True, store_history=False))
        word, _, hint = verdict.read_text(errors="replace").partition("\n")
        return {"verdict": word, "hint": hint.strip()[:1000]} if word else None

    async def _evaluate(self, expression: str) -> Any:
        """Gives the JSON that an expression makes, past the kernel's history and namespace."""
        request = self._client.execute("", silent=True, user_expressions={"result": expression})
        self._evaluation = request
        self._evaluation_over.clear()
        result = (await self._reply(request))["user_expressions"]["result"]
        if result["status"] != "ok":
            return None
        return json.loads(ast.literal_eval(result["data"]["text/plain"]))

    async def _reply(self, request: str) -> Json:
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._replies[request] = reply
        _rearm(self._client.shell_channel)
        try:
            return await reply
        finally:
            del self._replies[request]

    def _answer(self, cell: Cell, text: str) -> None:
        if cell is self._cell and self._at_prompt:
            self._at_prompt = False
            cell.echo_answer(text)
            self._send_input(text)
        elif cell is self._cell and cell.command_waits:
            cell.command_waits = False
            self._answer_command(f"{text}\n")

    def _answer_command(self, keys: str) -> None:
        with contextlib.suppress(OSError):  # The command may have ended meanwhile.
            answers = os.open(self._folder / "answers", os.O_WRONLY | os.O_NONBLOCK)
            with open(answers, "wb", buffering=0) as fifo:
                fifo.write(keys.encode())

    def _send_input(self, text: str) -> None:
        self._client.input(text)
        _rearm(self._client.stdin_channel)

    def _send_comm(self, request: str | None, content: Json, buffers: list[bytes]) -> None:
        message = self._client.session.msg("comm_msg", content)
        message["header"]["msg_id"] = request or message["msg_id"]
        self._client.shell_channel.send(message | {"buffers": buffers})
        _rearm(self._client.shell_channel)

    async def _stop_when_wanted(self, run: Run) -> None:
        await run.stop_wanted.wait()
        if self._cell is None:
            if self.preloading:  # An import may hang, and this kernel has no variables to lose.
                self.close()
                await self.process.wait()
            return
        # The kernel ignores an interrupt that arrives just before the cell begins.
        begun = self._cell.begun
        await self.process.within_grace(1, begun.wait())
        for _ in range(_HUNG_CALLBACKS):
            if not begun.is_set():
                self.process.signal_group(signal.SIGINT)
                await self.process.within_grace(0.3, begun.wait())
        await asyncio.sleep(0.02)
        self.process.signal_group(signal.SIGINT)
        output = self._client.iopub_channel
        await self.process.grace(_INTERRUPT_SECONDS, held_up=lambda: _has_unread(output))
        run.result.reason = "kernel_restarted"
        self.close()
        await self.process.wait()

    def _write_connection_file(self) -> Json:
        connection = {
            "transport": "ipc",
            "ip": str(self._folder / "socket"),
            "key": os.urandom(16).hex(),
            "signature_scheme": "hmac-sha256",
            **{port: number for number, port in enumerate(_PORTS, start=1)},
        }
        (self._folder / "link").write_text(json.dumps(connection))
        return connection

    async def _live(self, connection: Json) -> None:
        self._client = client = _connect(connection)
        try:
            await race(
                self.process.wait(),
                self._listen(client.get_iopub_msg, self._on_broadcast),
                self._listen(client.get_shell_msg, self._on_reply),
                self._listen(client.get_stdin_msg, self._on_prompt),
                self._greet(),
            )
        finally:
            self.close()
            self._comms.close()
            client.stop_channels()
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _greet(self) -> None:
        # Only a broadcast proves that the subscription is live, and that no output will be lost.
        while not self._ready.is_set():
            await self._reply(self._client.kernel_info())
            await within(0.02, self._ready.wait())
        await self.process.wait()

    @staticmethod
    async def _listen(receive: Callable[[], Awaitable[Json]], take: Callable[[Json], None]) -> None:
        while True:
            # A message that a learner's code has garbled costs that message, not the kernel.
            with contextlib.suppress(
                ValueError, LookupError, TypeError, AttributeError, RecursionError
            ):
                take(await receive())
            await asyncio.sleep(0)  # A flood must leave time for Stop.

    def _on_broadcast(self, message: Json) -> None:
        kind, request = message["msg_type"], message["parent_header"].get("msg_id", "")
        if kind == "status" and request:
            self._ready.set()
            if request == self._evaluation and message["content"]["execution_state"] == "idle":
                self._evaluation_over.set()
        elif self.preloading and self.preloading.begun and kind != "status":
            self.preloading.spoiled = True
        if self._comms.take(message):
            return
        origin = self._comms.origin(request)
        if kind in ("status", "execute_input"):
            cell = self._cells.made(request)
        else:
            cell = self._cells.showing(origin)
        if cell is None:
            return
        is_own = cell.request == request  # And not from a widget's callback, or an earlier run.
        if kind == "command_prompt" and origin != request:
            self._answer_command(_END_OF_INPUT)
        elif is_own or kind != "clear_output":
            self._displays.note(cell, kind, message["content"])
            cell.take(kind, message["content"])

    def _on_reply(self, message: Json) -> None:
        reply = self._replies.get(message["parent_header"].get("msg_id"))
        if reply and not reply.done():
            reply.set_result(message["content"])

    def _on_prompt(self, message: Json) -> None:
        request = message["parent_header"].get("msg_id", "")
        if self._cell and self._comms.origin(request) == request:
            self._at_prompt = True
            self._cell.prompt(message["content"])
        else:  # A widget's callback has no place to ask, and must not hold up the kernel.
            self._send_input(_END_OF_INPUT)


def _rearm(channel: Any) -> None:
    """Wakes the socket's reader after a send. jupyter_client sends past the asyncio socket, and
    that can swallow the one signal that a reply has come."""
    import zmq

    channel.socket.get(zmq.EVENTS)


def _has_unread(channel: Any) -> bool:
    import zmq

    return bool(channel.socket.get(zmq.EVENTS) & zmq.POLLIN)


def _connect(connection: Any) -> "AsyncKernelClient":
    # Imported late: a lab without cells saves the memory, and the kernel starts meanwhile.
    import zmq
    import zmq.asyncio
    from jupyter_client.asynchronous.client import AsyncKernelClient

    context = zmq.asyncio.Context.instance()
    context.setsockopt(zmq.RECONNECT_IVL, 10)
    context.setsockopt(zmq.RCVHWM, 100)  # What is queued here, Stop has to wait for.
    client = AsyncKernelClient(context=context)
    client.load_connection_info(connection)
    client.start_channels(hb=False, control=False)
    return client
