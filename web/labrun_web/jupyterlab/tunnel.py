"""HTTP and WebSocket clients that reach JupyterLab through its lab's link."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import httpcore
from labrun_lab.protocol.errors import LabError
from labrun_lab.waiting import race
from labrun_orchestrator.labs.client import Stream, send_content

_CHUNK = 256 * 1024


class HttpStream(httpcore.AsyncNetworkStream):
    """A stream to JupyterLab, as httpcore wants a connection."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._parts = aiter(stream)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await anext(self._parts, b"")

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await send_content(self._stream, buffer)

    async def aclose(self) -> None:
        """Does nothing, since the stream's owner closes it."""

    def get_extra_info(self, info: str) -> Any:
        return None


@contextlib.asynccontextmanager
async def as_socket(stream: Stream) -> AsyncIterator[socket.socket]:
    """Gives one end of a socket pair, since the WebSocket library wants a real socket."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_unix_connection(sock=ours)

    async def inwards() -> None:
        while data := await reader.read(_CHUNK):
            await stream.send(data)

    async def outwards() -> None:
        async for data in stream:
            writer.write(data)
            await writer.drain()

    async def pump() -> None:
        with contextlib.closing(writer), contextlib.suppress(LabError, ConnectionError):
            await race(inwards(), outwards())

    pumping = asyncio.create_task(pump())
    try:
        yield theirs
    finally:
        pumping.cancel()
