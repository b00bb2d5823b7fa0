"""The link: channels with flow control, over one stream of lines.

A frame is the line `CHANNEL TYPE BASE64`. The worker opens every channel, with a request that
names an operation. Lines let both ends find their footing again after a connection was cut in
mid-frame: the worker says hello with a nonce, the far end forgets its channels and repeats it.
"""

import asyncio
import binascii
from collections import deque
from collections.abc import Callable
from typing import Self

from labrun_lab.protocol.encoding import encode
from labrun_lab.protocol.errors import ChannelClosed, Code, ProtocolError

HELLO, OPEN, PART, LAST, ACK, CLOSE = b"h", b"o", b"p", b"l", b"a", b"c"

FRAGMENT = 32 * 1024
MAX_LINE = 2 * FRAGMENT
WINDOW = 256 * 1024
FRAME_COST = 64  # Counted against the window, so that empty frames are not free.
MAX_MESSAGE = 1024 * 1024


def encode_frame(channel: int, kind: bytes, payload: bytes = b"") -> bytes:
    return b"%d %s %s" % (channel, kind, binascii.b2a_base64(payload))


def decode_frame(line: bytes) -> tuple[int, bytes, bytes]:
    try:
        channel, kind, payload = line.rstrip(b"\n").split(b" ")
        return int(channel), kind, binascii.a2b_base64(payload, strict_mode=True)
    except ValueError as error:
        raise ProtocolError("malformed frame") from error


def hello(nonce: bytes) -> bytes:
    # The "!" spoils any half-written frame, which must not pass for a shorter whole one.
    return b"!\n" + encode_frame(0, HELLO, nonce)


class Channel:
    """A two-way stream of messages. A sender waits while the receiver is a window behind."""

    def __init__(self, number: int, channels: "Channels") -> None:
        self.number = number
        self.closed: ChannelClosed | None = None
        self._channels = channels
        self._inbox: deque[tuple[bytes, bytes]] = deque()
        self._credit = WINDOW
        self._unacknowledged = 0
        self._consumed = 0
        self._changed = asyncio.Event()
        self._sending = asyncio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def send(self, message: bytes) -> None:
        async with self._sending:
            for start in range(0, len(message) or 1, FRAGMENT):
                fragment = message[start : start + FRAGMENT]
                cost = len(fragment) + FRAME_COST
                while self._credit < cost and not self.closed:
                    await self._wait()
                if self.closed:
                    raise ChannelClosed(self.closed.code)
                self._credit -= cost
                kind = PART if start + FRAGMENT < len(message) else LAST
                self._channels.write(encode_frame(self.number, kind, fragment))

    async def receive(self, limit: int = MAX_MESSAGE) -> bytes:
        message = bytearray()
        while True:
            while not self._inbox:
                if self.closed:
                    raise ChannelClosed(self.closed.code)
                await self._wait()
            kind, fragment = self._inbox.popleft()
            self._acknowledge(len(fragment) + FRAME_COST)
            message += fragment
            if len(message) > limit:
                raise ProtocolError("oversized message")
            if kind == LAST:
                return bytes(message)

    async def send_json(self, message: object) -> None:
        await self.send(encode(message))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            return await self.receive()
        except ChannelClosed as closed:
            if closed.code:
                raise
            raise StopAsyncIteration from None

    def close(self, code: str = "") -> None:
        if not self.closed:
            self._channels.write(encode_frame(self.number, CLOSE, code.encode()))
            self.end(code)

    def end(self, code: str) -> None:
        self.closed = ChannelClosed(code)
        self._channels.open.pop(self.number, None)
        self._changed.set()

    def take(self, kind: bytes, payload: bytes) -> None:
        if kind in (PART, LAST):
            self._unacknowledged += len(payload) + FRAME_COST
            if self._unacknowledged > WINDOW:
                raise ProtocolError("window overrun")
            self._inbox.append((kind, payload))
        elif kind == ACK:
            self._credit = min(WINDOW, self._credit + int.from_bytes(payload[:4]))
        elif kind == CLOSE:
            self.end(payload[:40].decode("ascii", "replace"))
        else:
            raise ProtocolError("unknown frame")
        self._changed.set()

    def _acknowledge(self, cost: int) -> None:
        self._consumed += cost
        if self._consumed >= WINDOW // 2 and not self.closed:
            self._channels.write(encode_frame(self.number, ACK, self._consumed.to_bytes(4)))
            self._unacknowledged -= self._consumed
            self._consumed = 0

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()


class Channels:
    """The open channels at one end of a link."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        self.open: dict[int, Channel] = {}

    def add(self, number: int) -> Channel:
        self.open[number] = Channel(number, self)
        return self.open[number]

    def deliver(self, number: int, kind: bytes, payload: bytes) -> None:
        # Frames for a channel that this end has just closed are still under way.
        if channel := self.open.get(number):
            channel.take(kind, payload)

    def drop_all(self) -> None:
        for channel in list(self.open.values()):
            channel.end(Code.LINK_LOST)
