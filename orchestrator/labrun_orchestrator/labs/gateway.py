"""The way to a lab from outside its worker: one private WebSocket per request."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from attrs import frozen
from labrun_lab.protocol.encoding import Message, Request, encode
from labrun_lab.protocol.errors import ChannelClosed, Code, Declined
from labrun_lab.protocol.eventlog import MAX_SIZE
from labrun_lab.protocol.messages import Done
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from labrun_orchestrator.installation import Installation
from labrun_orchestrator.labs.client import Client, Stream
from labrun_orchestrator.labs.labs import LabStatus
from labrun_orchestrator.storage.tables import Host


class WatchRun(Request[bytes], op="watch"):
    """Streams a run's events from the worker's copy, one batch for each message sent."""

    run: str
    after: int


class SendInput(Request[Done], op="input"):
    """Answers a run's prompt."""

    run: str
    text: str


class AgentLog(Message):
    """What a running lab's agent has logged."""

    text: str


class ReadAgentLog(Request[AgentLog], op="log"):
    """Asks the worker for the agent's log."""


def authorization(installation: Installation) -> str:
    return f"Bearer {installation.key('gateway')}"


@frozen
class _SocketStream:
    """A WebSocket with the manners of a channel. Its closing reason is the error code."""

    _connection: ClientConnection

    async def send(self, message: bytes) -> None:
        try:
            await self._connection.send(message)
        except ConnectionClosed as closed:
            raise ChannelClosed(_code(closed) or Code.LAB_NOT_RUNNING) from None

    async def receive(self) -> bytes:
        try:
            return await self._connection.recv(decode=False)
        except ConnectionClosed as closed:
            raise ChannelClosed(_code(closed)) from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while True:
                yield await self.receive()
        except ChannelClosed as closed:
            if closed.code:
                raise


@frozen(repr=False)
class GatewayClient(Client):
    """A client that goes through a worker. With a version, the lab first gets its files."""

    _authorization: str
    _address: str | None
    _lab_id: str | None
    _version_id: str | None

    @contextlib.asynccontextmanager
    async def open(self, request: Request[Any]) -> AsyncIterator[Stream]:
        try:
            connection = await connect(
                f"ws://{self._address}",
                additional_headers={"Authorization": self._authorization},
                compression=None,
                proxy=None,
                max_size=4 * MAX_SIZE,
                max_queue=2,
                ping_interval=None,
                close_timeout=1,
            )
        except OSError, WebSocketException:
            raise Declined(Code.HOST_DOWN) from None
        async with connection:
            stream = _SocketStream(connection)
            await stream.send(encode([self._lab_id, self._version_id, request]))
            yield stream


class Gateway:
    """The maker of clients for any host's worker."""

    def __init__(self, installation: Installation) -> None:
        self._authorization = authorization(installation)

    def to_lab(self, lab: LabStatus, version_id: str | None = None) -> Client:
        return GatewayClient(self._authorization, lab.address, lab.id, version_id)

    def to_host(self, host: Host, lab_id: str | None = None) -> Client:
        return GatewayClient(self._authorization, host.address, lab_id, None)


def _code(closed: ConnectionClosed) -> str:
    if closed.rcvd is None or closed.rcvd.code != 1000:
        return Code.HOST_DOWN
    return closed.rcvd.reason
