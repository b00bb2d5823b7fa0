"""The worker's end of a link, over Docker's attach stream. The far end is a stranger."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from labrun_lab.protocol.channels import (
    MAX_LINE,
    OPEN,
    Channel,
    Channels,
    decode_frame,
    encode_frame,
    hello,
)
from labrun_lab.protocol.encoding import Request
from labrun_lab.protocol.errors import ChannelClosed, Code, ProtocolError
from labrun_orchestrator.engine.attach import Attachment, attach
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.labs.client import Client

_HANDSHAKE_SECONDS = 60
_MAX_UNSENT = 32 * 1024 * 1024
_FRAME_COST = 4096


class Link(Client):
    """The channels to one agent or keeper, read at no more than `bytes_per_second`."""

    def __init__(
        self, attachment: Attachment, on_log: Callable[[str], None], bytes_per_second: float
    ) -> None:
        self.image = attachment.image
        """Its id. A lab that has run since before an upgrade has an earlier one than others."""
        self._attachment = attachment
        self._writer = attachment.writer
        self._on_log = on_log
        self._rate = bytes_per_second
        self._allowed_from = 0.0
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
        """Attaches, and waits for the greeting. Raises `EngineError` or `ChannelClosed`."""
        with contextlib.ExitStack() as on_failure, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                link = cls(await attach(engine, container), on_log, bytes_per_second)
                on_failure.callback(link.close)
                link._write(hello(link._nonce))
                await link._greeted.wait()
            if not link.is_lost:
                on_failure.pop_all()
                return link
        raise ChannelClosed(Code.LINK_LOST)

    @property
    def is_lost(self) -> bool:
        return self._writer.is_closing()

    async def lost(self) -> ProtocolError | None:
        """Waits for the end, and gives the rule that was broken, if that was the cause."""
        broken = await asyncio.shield(self._reading)
        return self._fault or broken

    def close(self) -> None:
        self._writer.transport.abort()

    def abort(self, fault: ProtocolError) -> None:
        """Closes the link for a broken rule. Once it is lost, faults are only the echo of that."""
        if not self.is_lost:
            self._fault = fault
            self.close()

    async def open_channel(self, request: Request[Any]) -> Channel:
        if self.is_lost:
            raise ChannelClosed(Code.LINK_LOST)
        channel = self._channels.add(next(self._numbers))
        self._write(encode_frame(channel.number, OPEN))
        try:
            await channel.send_json(request)
        except BaseException:
            channel.close()
            raise
        return channel

    @contextlib.asynccontextmanager
    async def open(self, request: Request[Any]) -> AsyncIterator[Channel]:
        with await self.open_channel(request) as channel:
            yield channel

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
                    self._channels.deliver(*decode_frame(line))
                elif line.endswith(greeting):  # What came before was meant for another worker.
                    self._greeted.set()
        except ProtocolError as broken:
            return broken
        except OSError, asyncio.IncompleteReadError:
            pass
        finally:
            self.close()
            self._channels.drop_all()
            self._greeted.set()
        return None

    async def _lines(self) -> AsyncIterator[bytes]:
        unfinished = b""
        while True:
            data, is_stdout = await self._attachment.read()
            await self._throttle(len(data) + _FRAME_COST * (1 + data.count(b"\n")))
            if not is_stdout:
                self._on_log(data.decode(errors="replace"))
                continue
            *lines, unfinished = (unfinished + data).split(b"\n")
            if len(unfinished) > MAX_LINE:
                raise ProtocolError("oversized frame")
            for line in lines:
                yield line

    async def _throttle(self, cost: int) -> None:
        """Slows a lab that sends too much, after a quarter of a second's worth in one go."""
        now = time.monotonic()
        self._allowed_from = max(self._allowed_from, now - 0.25) + cost / self._rate
        if self._allowed_from > now:
            await asyncio.sleep(min(self._allowed_from - now, 1))
