"""The worker's private WebSocket server. Each connection becomes one channel to a lab."""

import asyncio
import collections
import contextlib
import hmac
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

from attrs import Factory, frozen
from labrun_lab.protocol.channels import MAX_MESSAGE, Channel
from labrun_lab.protocol.encoding import Request, decode_request, encode
from labrun_lab.protocol.errors import ChannelClosed, Code, Declined, LabError
from labrun_lab.protocol.eventlog import EventLog
from labrun_lab.protocol.keeper_messages import ExportHome, FlushHome, ImportHome, ListHomes
from labrun_lab.protocol.messages import (
    KEYS,
    Done,
    EndKernel,
    LessonRequest,
    OpenJupyterLab,
    OpenTerminal,
    OpenWidgets,
    WatchPorts,
)
from labrun_lab.waiting import race, within
from labrun_orchestrator.errors import NotFound, SetupError
from labrun_orchestrator.installation import Installation
from labrun_orchestrator.labs.gateway import (
    AgentLog,
    ReadAgentLog,
    SendInput,
    WatchRun,
    authorization,
)
from labrun_orchestrator.settings import Settings
from pydantic_core import to_json
from websockets import http11
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from labrun_worker.capacity.admission import Admission
from labrun_worker.capacity.profiles import JUPYTERLAB
from labrun_worker.containers.keeper import Keeper
from labrun_worker.containers.link import Link
from labrun_worker.labs.launch import Launch
from labrun_worker.labs.supervisor import Supervisor
from labrun_worker.runs.dispatcher import Dispatcher
from labrun_worker.runs.executor import RunExecutor

_MAX_CONNECTIONS_PER_LAB = 128
_JUPYTERLAB_SECONDS = 10
_BATCH_BYTES = 128 * 1024
_UNATTENDED = (OpenJupyterLab, OpenWidgets, WatchPorts)
"""Pages send these by themselves, so they are no sign that somebody waits."""


@frozen
class GatewayServer:
    """The far end of `labs.gateway`. It serves some requests itself, and passes on the rest."""

    _settings: Settings
    _installation: Installation
    _keeper: Keeper
    _admission: Admission
    _supervisor: Supervisor
    _dispatcher: Dispatcher
    _connections: collections.Counter[str] = Factory(collections.Counter)

    async def start(self) -> str:
        """Listens, and gives the address at which others reach it."""
        settings = self._settings
        try:
            server = await serve(
                self._serve,
                settings.worker_bind,
                settings.worker_port,
                process_request=self._authenticate,
                compression=None,
                max_size=MAX_MESSAGE,
                max_queue=2,
                ping_timeout=None,  # A receiver that is held up by its browser answers late.
                close_timeout=1,
            )
        except OSError as error:
            raise SetupError(
                f"The worker cannot listen on {settings.worker_bind}:{settings.worker_port}: "
                f"{error.strerror}. Change LABRUN_WORKER_BIND or LABRUN_WORKER_PORT."
            ) from None
        port = next(iter(server.sockets)).getsockname()[1]
        return settings.worker_address or f"{settings.worker_bind}:{port}"

    def _authenticate(
        self, connection: ServerConnection, request: http11.Request
    ) -> http11.Response | None:
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if hmac.compare_digest(given, authorization(self._installation).encode()):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    async def _serve(self, connection: ServerConnection) -> None:
        code = ""
        try:
            lab_id, version_id, sent = json.loads(await connection.recv())
            routing = self._route(connection, lab_id, version_id, decode_request(sent))
            await race(routing, connection.wait_closed())
        except LabError as error:
            code = Code.LAB_NOT_RUNNING if error.code == Code.LINK_LOST else error.code
        except NotFound:
            code = Code.LAB_FAILED
        except ConnectionClosed:
            return
        await connection.close(reason=code.encode("ascii", "ignore").decode())

    async def _route(
        self,
        connection: ServerConnection,
        lab_id: str,
        version_id: str | None,
        request: Request[Any],
    ) -> None:
        match request:
            case ExportHome():
                await self._export(connection, request.home, lab_id)
            case ImportHome() | ListHomes():
                async with self._keeper.open(request) as channel:
                    await _bridge(connection, channel, None)
            case _:
                with self._counted(lab_id) as launch:
                    await self._serve_lab(connection, launch, version_id, request)

    async def _serve_lab(
        self,
        connection: ServerConnection,
        launch: Launch,
        version_id: str | None,
        request: Request[Any],
    ) -> None:
        match request:
            case WatchRun():
                await _send_batches(
                    connection, self._executor(launch, request.run).log, request.after
                )
            case SendInput():
                launch.note_input()
                await self._executor(launch, request.run).answer(request.text)
                await connection.send(encode(Done()))
            case ReadAgentLog():
                await connection.send(encode(AgentLog(text=launch.agent_log)))
            case _:
                link = await self._prepare(launch, version_id, request)
                if not isinstance(request, _UNATTENDED):
                    launch.weight.restore()
                has_keys = isinstance(request, OpenTerminal | OpenWidgets)
                async with link.open(request) as channel:
                    await self._preload(launch, version_id, request)
                    await _bridge(connection, channel, launch.note_input if has_keys else None)

    async def _preload(self, launch: Launch, version_id: str | None, request: Request[Any]) -> None:
        """Follows the requests after which a kernel waits for a lesson's first cell."""
        match request:
            case EndKernel(context=context) | OpenTerminal(context=context, warm=True):
                if version_id and (lab := launch.connection) and (warmer := launch.warmer):
                    course = await lab.preparer.course(version_id)
                    warmer.preload(course.lesson(context.lesson), context)

    async def _prepare(self, launch: Launch, version_id: str | None, request: Request[Any]) -> Link:
        """Gives the lab what a request needs: a version's files, its packages, or memory."""
        for _ in range(100):  # The row says "running" a moment before the link is in use.
            if lab := launch.connection:
                break
            await asyncio.sleep(0.01)
        else:
            raise Declined(Code.LAB_NOT_RUNNING)
        if isinstance(request, OpenJupyterLab) and not launch.status.jupyterlab:
            await self._admit_jupyterlab(launch)
            await lab.preparer.offer_kernels()
        if version_id:
            course = await lab.preparer.course(version_id)
            if isinstance(request, LessonRequest):
                request.context = await lab.preparer.prepare(course, request.context)
            else:
                await lab.preparer.deliver(course)
        return lab.link

    async def _admit_jupyterlab(self, launch: Launch) -> None:
        request = self._admission.request(launch.reservation, JUPYTERLAB)
        try:
            if not await within(_JUPYTERLAB_SECONDS, request.granted.wait()):
                raise Declined("no_room_for_jupyterlab")
        finally:
            self._admission.finish(request)

    @contextlib.contextmanager
    def _counted(self, lab_id: str) -> Iterator[Launch]:
        launch = self._supervisor.launches.get(lab_id)
        if launch is None or self._connections[launch.id] >= _MAX_CONNECTIONS_PER_LAB:
            raise Declined(Code.LAB_NOT_RUNNING)
        self._connections[launch.id] += 1
        try:
            yield launch
        finally:
            self._connections[launch.id] -= 1
            if not self._connections[launch.id]:
                del self._connections[launch.id]

    def _executor(self, launch: Launch, run_id: str) -> RunExecutor:
        if (executor := self._dispatcher.executor(launch.lab_id, run_id)) is None:
            raise Declined("not_running")
        return executor

    async def _export(self, connection: ServerConnection, home: str, lab_id: str) -> None:
        """Sends a home. Its lab is paused while it is copied, and runs on while that is sent."""
        copying = asyncio.create_task(self._copy_home(home, lab_id))
        try:
            channel = await asyncio.shield(copying)  # Whoever asked may go, but the lab resumes.
        except asyncio.CancelledError:
            copying.add_done_callback(_close_unwanted)
            raise
        with channel:
            await _bridge(connection, channel, None)

    async def _copy_home(self, home: str, lab_id: str) -> Channel:
        for tries_left in (2, 1, 0):
            launch = self._supervisor.launches.get(lab_id)
            if launch:  # A program that waits for its writes cannot be paused.
                await self._keeper.call(FlushHome(home=home))
            async with launch.paused() if launch else contextlib.nullcontext(False) as paused:
                channel = await self._keeper.open_channel(ExportHome(home=home, paused=paused))
                try:
                    await channel.receive()
                    break
                except ChannelClosed as closed:  # Its lab has started since we looked.
                    if closed.code != Code.HOME_IN_USE or not tries_left:
                        raise
        return channel


def _close_unwanted(copying: asyncio.Task[Channel]) -> None:
    if not copying.exception():
        copying.result().close()


async def _send_batches(connection: ServerConnection, log: EventLog, after: int) -> None:
    """Sends a batch for each message, so a slow reader skips frames that were drawn over.

    A message may name a size. The batch is then empty if more than that waits.
    """
    while True:
        most = int(await connection.recv() or sys.maxsize)
        if not (events := await log.next_after(after)):
            return
        sizes_before = itertools.accumulate((log.size_of([each]) for each in events), initial=0)
        fitting = sum(size < _BATCH_BYTES for size in sizes_before)
        events = events[:fitting] if log.size_of(events) <= most else []
        after = events[-1]["n"] if events else after
        await connection.send(to_json(events, inf_nan_mode="null"))


async def _bridge(
    connection: ServerConnection, channel: Channel, on_keys: Callable[[], None] | None
) -> None:
    async def inwards() -> None:
        while True:
            message = await connection.recv(decode=False)
            if on_keys and message[:1] == KEYS:
                on_keys()
            # What the far end has already said must still get out, so its close is left to that.
            with contextlib.suppress(ChannelClosed):
                await channel.send(message)

    async def outwards() -> None:
        async for message in channel:
            await connection.send(message)

    await race(outwards(), inwards())
