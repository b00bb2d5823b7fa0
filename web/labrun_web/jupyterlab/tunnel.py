"""HTTP and WebSocket clients that reach JupyterLab through its lab's link."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import httpcore
from labrun_lab.channels import Declined
from labrun_lab.waiting import race
from labrun_orchestrator.gateway import Stream

_CHUNK = 256 * 1024


class HttpStream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await self._stream.receive() or b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._stream.send_part(buffer)

    async def aclose(self) -> None:
        """The stream's owner closes it."""

    def get_extra_info(self, info: str) -> Any:
        return None


@contextlib.asynccontextmanager
async def as_socket(stream: Stream) -> AsyncIterator[socket.socket]:
    """The WebSocket library wants a real socket, so it gets one end of a pair."""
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
        with contextlib.closing(writer), contextlib.suppress(Declined, ConnectionError):
            await race(inwards(), outwards())

    pumping = asyncio.create_task(pump())
    try:
        yield theirs
    finally:
        pumping.cancel()
