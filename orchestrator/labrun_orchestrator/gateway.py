"""The way to a lab from outside its worker: one private WebSocket per channel."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from labrun_lab.channels import Declined, Json, ProtocolError, parse_json
from labrun_lab.eventlog import MAX_SIZE
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from labrun_orchestrator.installation import Installation

MAX_MESSAGE = 4 * MAX_SIZE
_CHUNK = 256 * 1024


def authorization(installation: Installation) -> str:
    return f"Bearer {installation.key('gateway')}"


class Stream:
    """Raises `Declined`, with the worker's or the lab's code, when the channel ends badly."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def send(self, message: bytes) -> None:
        try:
            await self._connection.send(message)
        except ConnectionClosed as closed:
            raise Declined(_code(closed) or "lab_not_running") from None

    async def send_part(self, content: bytes) -> None:
        """Of a file, which `finish_file` ends."""
        for start in range(0, len(content), _CHUNK):
            await self.send(content[start : start + _CHUNK])

    async def finish_file(self) -> Json:
        await self.send(b"")
        return await self.receive_json()

    async def receive(self) -> bytes | None:
        """None at a normal end."""
        try:
            return await self._connection.recv(decode=False)
        except ConnectionClosed as closed:
            if code := _code(closed):
                raise Declined(code) from None
            return None

    async def receive_json(self) -> Json:
        try:
            return parse_json(await self.receive() or b"")
        except ProtocolError:
            raise Declined("lab_failed") from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (message := await self.receive()) is not None:
            yield message


class Gateway:
    def __init__(self, installation: Installation) -> None:
        self._headers = {"Authorization": authorization(installation)}

    @contextlib.asynccontextmanager
    async def open(self, address: str | None, op: str, **request: Any) -> AsyncIterator[Stream]:
        try:
            connection = await connect(
                f"ws://{address}",
                additional_headers=self._headers,
                compression=None,
                proxy=None,
                max_size=MAX_MESSAGE,
                max_queue=2,
                ping_interval=None,
                close_timeout=1,
            )
        except (OSError, WebSocketException):
            raise Declined("host_down") from None
        async with connection:
            stream = Stream(connection)
            await stream.send(json.dumps({"op": op, **request}).encode())
            yield stream

    async def call(self, address: str | None, op: str, **request: Any) -> Json:
        async with self.open(address, op, **request) as stream:
            return await stream.receive_json()


def _code(closed: ConnectionClosed) -> str:
    if closed.rcvd is None or closed.rcvd.code != 1000:
        return "host_down"
    return closed.rcvd.reason
