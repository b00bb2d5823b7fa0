"""The worker's private WebSocket server. Each connection becomes one channel to a lab."""

import asyncio
import collections
import contextlib
import hmac
import itertools
import json
import sys
from collections.abc import Callable
from http import HTTPStatus

from labrun_lab.channels import (
    KEYS,
    MAX_MESSAGE,
    Channel,
    ChannelClosed,
    Declined,
    Json,
    ProtocolError,
)
from labrun_lab.eventlog import EventLog
from labrun_lab.waiting import race, within
from labrun_orchestrator.errors import NotFound, SetupError
from labrun_orchestrator.gateway import authorization
from pydantic_core import to_json
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from labrun_worker.host_parts import HostParts
from labrun_worker.launch import Launch
from labrun_worker.seats import JUPYTERLAB
from labrun_worker.supervisor import Supervisor

_MAX_CONNECTIONS_PER_LAB = 128
_JUPYTERLAB_PATIENCE = 10
_BATCH_BYTES = 128 * 1024


class GatewayServer:
    def __init__(self, parts: HostParts, supervisor: Supervisor) -> None:
        self._parts = parts
        self._supervisor = supervisor
        self._expected = authorization(parts.core.installation).encode()
        self._connections: collections.Counter[str] = collections.Counter()

    async def start(self) -> Server:
        settings = self._parts.core.settings
        try:
            return await serve(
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

    def _authenticate(self, connection: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if hmac.compare_digest(given, self._expected):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    async def _serve(self, connection: ServerConnection) -> None:
        code = ""
        try:
            request = json.loads(await connection.recv())
            await race(
                self._route(connection, request.pop("op"), request), connection.wait_closed()
            )
        except Declined as declined:
            code = str(declined)
        except ChannelClosed as closed:
            code = "lab_not_running" if closed.error == "link_lost" else closed.error
        except (ProtocolError, NotFound):
            code = "lab_failed"
        except ConnectionClosed:
            return
        await connection.close(reason=code.encode("ascii", "ignore").decode())

    async def _route(self, connection: ServerConnection, op: str, request: Json) -> None:
        if op == "export":
            await self._export(connection, request)
        elif op in ("import", "list_homes"):
            with await self._parts.keeper.open(op, **request) as channel:
                await _bridge(connection, channel, None)
        else:
            launch = self._supervisor.launches.get(request.pop("lab"))
            if launch is None or self._connections[launch.id] >= _MAX_CONNECTIONS_PER_LAB:
                raise Declined("lab_not_running")
            self._connections[launch.id] += 1
            try:
                await self._serve_lab(connection, launch, op, request)
            finally:
                self._connections[launch.id] -= 1
                if not self._connections[launch.id]:
                    del self._connections[launch.id]

    async def _serve_lab(
        self, connection: ServerConnection, launch: Launch, op: str, request: Json
    ) -> None:
        if op == "log":
            await connection.send(json.dumps({"text": launch.agent_log}))
            return
        if op in ("watch", "input"):
            await _serve_run(connection, launch, op, request)
            return
        for _ in range(100):  # The row says "running" a moment before the link is in use.
            if lab := launch.connection:
                break
            await asyncio.sleep(0.01)
        else:
            raise Declined("lab_not_running")
        if op == "jupyterlab" and not launch.status.jupyterlab:
            await self._seat_for_jupyterlab(launch)
            await lab.preparer.offer_kernels()
        if "version" in request:
            course = await lab.preparer.course(request.pop("version"))
            await lab.preparer.deliver(course)
            if "lesson" in request:
                lesson = course.lesson(request.pop("lesson"))
                request["place"] = await lab.preparer.place(lesson, request["language"])
        with await lab.link.open(op, **request) as channel:
            await _bridge(connection, channel, launch.touch if op == "terminal" else None)

    async def _seat_for_jupyterlab(self, launch: Launch) -> None:
        seating = self._parts.seating
        turn = seating.ask(launch.seat, seating.need(JUPYTERLAB))
        try:
            if not await within(_JUPYTERLAB_PATIENCE, turn.granted.wait()):
                raise Declined("no_room_for_jupyterlab")
        finally:
            seating.end(turn)

    async def _export(self, connection: ServerConnection, request: Json) -> None:
        """The lab stands still while its home is copied, and runs on while the copy is sent."""
        copying = asyncio.create_task(self._copy_home(request["home"], request["lab"]))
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
            async with (
                launch.standing_still() if launch else contextlib.nullcontext(False) as paused
            ):
                channel = await self._parts.keeper.open("export", home=home, paused=paused)
                try:
                    await channel.receive()
                    break
                except ChannelClosed as closed:  # Its lab has started since we looked.
                    if closed.error != "home_in_use" or not tries_left:
                        raise
        return channel


def _close_unwanted(copying: asyncio.Task[Channel]) -> None:
    if not copying.exception():
        copying.result().close()


async def _serve_run(connection: ServerConnection, launch: Launch, op: str, request: Json) -> None:
    if (follower := launch.followers.get(request["run"])) is None:
        raise Declined("not_running")
    if op == "input":
        launch.touch()
        await follower.answer(request["text"])
        await connection.send(b"{}")
    else:
        await _send_batches(connection, follower.log, request["after"])


async def _send_batches(connection: ServerConnection, log: EventLog, after: int) -> None:
    """One for each asking, so a slow reader skips the frames that have been drawn over.

    An asking may name a size. The batch is then empty if more than that waits.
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
