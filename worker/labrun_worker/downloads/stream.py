"""A checked connection to a source, as httpcore wants one."""

import asyncio
import ssl
from typing import Any, Self

import httpcore
from anyio import EndOfStream
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream
from labrun_lab.outbound import Streams


class SourceStream(httpcore.AsyncNetworkStream):
    """A source's bytes, of which none may take longer than `silent_seconds` to come."""

    def __init__(self, streams: Streams, silent_seconds: float) -> None:
        self._stream: ByteStream = _Plain(streams)
        self._silent_seconds = silent_seconds

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        # Not uvloop's own, which drops what is still unread when a source hangs up.
        self._stream = await TLSStream.wrap(
            self._stream,
            hostname=server_hostname,
            ssl_context=ssl_context,
            standard_compatible=False,
        )
        return self

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            async with asyncio.timeout(self._silent_seconds):
                return await self._stream.receive(max_bytes)
        except EndOfStream:
            return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if buffer:
            await self._stream.send(buffer)

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        return None


class _Plain(ByteStream):
    """asyncio's pair of streams, as AnyIO wants it."""

    def __init__(self, streams: Streams) -> None:
        self._reader, self._writer = streams

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if data := await self._reader.read(max_bytes):
            return data
        raise EndOfStream

    async def send(self, item: bytes) -> None:
        self._writer.write(item)
        await self._writer.drain()

    async def send_eof(self) -> None:
        self._writer.write_eof()

    async def aclose(self) -> None:
        self._writer.transport.abort()
