"""The worker's end of a link, over Docker's attach stream. The far end is a stranger."""

import asyncio
import itertools
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from labrun_lab.channels import (
    MAX_LINE,
    OPEN,
    Channel,
    ChannelClosed,
    Channels,
    Json,
    ProtocolError,
    decode,
    encode,
    hello,
)
from labrun_orchestrator.engine.engine import Engine

_STDOUT = 1
_HANDSHAKE_SECONDS = 60
_MAX_UNSENT = 32 * 1024 * 1024
_FRAME_COST = 4096
LAB_BYTES_PER_SECOND = 16 * 1024 * 1024


class Link:
    def __init__(
        self,
        image: str,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        on_log: Callable[[str], None],
        bytes_per_second: float,
    ) -> None:
        self.image = image
        """Its id. A lab that has run since before an upgrade has an earlier one than others."""
        self._reader = reader
        self._writer = writer
        self._on_log = on_log
        self._rate = bytes_per_second
        self._paid_until = 0.0
        self._channels = Channels(self._write)
        self._numbers = itertools.count(1)
        self._greeted = asyncio.Event()
        self._fault: ProtocolError | None = None
        self._nonce = secrets.token_bytes(12)
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def attach(
        cls, engine: Engine, container: str, on_log: Callable[[str], None], bytes_per_second: float
    ) -> Self:
        """Raises OSError where there is no such container, or nobody answers in it."""
        image = (await asyncio.to_thread(engine.api.inspect_container, container))["Image"]
        path = f"/v{engine.api.api_version}/containers/{container}/attach"
        # Not through the SDK: its HTTP buffer can swallow the first bytes, and Docker's framing.
        reader, writer = await asyncio.open_unix_connection(engine.socket)
        writer.write(
            f"POST {path}?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
            "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode()
        )
        link = None
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                status = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0]
                if b" 101 " not in status:
                    raise ConnectionError(f"cannot attach: {status.decode()}")
                link = cls(image, reader, writer, on_log, bytes_per_second)
                link._write(hello(link._nonce))
                await link._greeted.wait()
            if link.is_lost:
                raise ConnectionError("the container has ended")
        except BaseException as error:
            writer.close()
            if isinstance(error, asyncio.IncompleteReadError):
                raise ConnectionError("the engine has hung up") from None
            raise
        return link

    @property
    def is_lost(self) -> bool:
        return self._writer.is_closing()

    async def lost(self) -> ProtocolError | None:
        """Waits for the end, and gives the rule that was broken, if that was the cause."""
        broken = await asyncio.shield(self._reading)
        return self._fault or broken

    def close(self) -> None:
        self._writer.transport.abort()

    def break_off(self, fault: ProtocolError) -> None:
        """For a broken rule. Once the link is lost, faults are only the echo of that."""
        if not self.is_lost:
            self._fault = fault
            self.close()

    async def open(self, op: str, **request: Any) -> Channel:
        if self.is_lost:
            raise ChannelClosed("link_lost")
        channel = self._channels.add(next(self._numbers))
        self._write(encode(channel.number, OPEN))
        try:
            await channel.send(json.dumps({"op": op, **request}).encode())
        except BaseException:
            channel.close()
            raise
        return channel

    async def call(self, op: str, **request: Any) -> Json:
        with await self.open(op, **request) as channel:
            return await channel.receive_json()

    def _write(self, frame: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT:
            self.close()
        if not self.is_lost:
            self._writer.write(frame)

    async def _read(self) -> ProtocolError | None:
        greeting = hello(self._nonce).split()[-1]
        try:
            async for line in self._lines():
                if self._greeted.is_set():
                    self._channels.deliver(*decode(line))
                elif line.endswith(greeting):  # What came before was meant for another worker.
                    self._greeted.set()
        except ProtocolError as broken:
            return broken
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            self.close()
            self._channels.drop_all()
            self._greeted.set()
        return None

    async def _lines(self) -> AsyncIterator[bytes]:
        unfinished = b""
        while True:
            header = await self._reader.readexactly(8)
            data = await self._reader.readexactly(int.from_bytes(header[4:]))
            await self._pay(len(data) + _FRAME_COST * (1 + data.count(b"\n")))
            if header[0] != _STDOUT:
                self._on_log(data.decode(errors="replace"))
                continue
            *lines, unfinished = (unfinished + data).split(b"\n")
            if len(unfinished) > MAX_LINE:
                raise ProtocolError("oversized frame")
            for line in lines:
                yield line

    async def _pay(self, cost: int) -> None:
        """Slows a lab that sends too much, after a quarter of a second's worth in one go."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now - 0.25) + cost / self._rate
        if self._paid_until > now:
            await asyncio.sleep(min(self._paid_until - now, 1))
