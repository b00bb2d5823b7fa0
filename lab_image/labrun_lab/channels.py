"""The link: channels with flow control, over one stream of lines.

A frame is the line `CHANNEL TYPE BASE64`. The worker opens every channel, with a request that
names an operation. Lines let both ends find their footing again after a connection was cut in
mid-frame: the worker says hello with a nonce, the far end forgets its channels and repeats it.
"""

import asyncio
import binascii
import json
import sys
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

HELLO, OPEN, PART, LAST, ACK, CLOSE = b"h", b"o", b"p", b"l", b"a", b"c"

# On a terminal's channel, the first byte of a message tells keys from an order in JSON.
KEYS, ORDER = b"k", b"o"

FRAGMENT = 32 * 1024
MAX_LINE = 2 * FRAGMENT
WINDOW = 256 * 1024
FRAME_COST = 64  # Counted against the window, so that empty frames are not free.
MAX_MESSAGE = 1024 * 1024

Json = dict[str, Any]


class ProtocolError(Exception):
    """The other end broke the rules of the link."""


class ChannelClosed(Exception):
    """Nothing more will come. `error` is the other end's code, or empty for a normal end."""

    def __init__(self, error: str = "") -> None:
        super().__init__(error)
        self.error = error


class Declined(Exception):
    """Raised by an operation to close its channel with an error code."""


def encode(channel: int, kind: bytes, payload: bytes = b"") -> bytes:
    return b"%d %s %s" % (channel, kind, binascii.b2a_base64(payload))


def decode(line: bytes) -> tuple[int, bytes, bytes]:
    try:
        channel, kind, payload = line.rstrip(b"\n").split(b" ")
        return int(channel), kind, binascii.a2b_base64(payload, strict_mode=True)
    except ValueError as error:
        raise ProtocolError("malformed frame") from error


def hello(nonce: bytes) -> bytes:
    # The "!" spoils any half-written frame, which must not pass for a shorter whole one.
    return b"!\n" + encode(0, HELLO, nonce)


def parse_json(message: bytes) -> Json:
    try:
        parsed = json.loads(message)
    except (ValueError, RecursionError) as error:
        raise ProtocolError("malformed message") from error
    if not isinstance(parsed, dict):
        raise ProtocolError("malformed message")
    return parsed


class Channel:
    """Messages in both directions. A sender waits while the receiver is a window behind."""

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
                    raise ChannelClosed(self.closed.error)
                self._credit -= cost
                kind = PART if start + FRAGMENT < len(message) else LAST
                self._channels.write(encode(self.number, kind, fragment))

    async def receive(self, limit: int = MAX_MESSAGE) -> bytes:
        message = bytearray()
        while True:
            while not self._inbox:
                if self.closed:
                    raise ChannelClosed(self.closed.error)
                await self._wait()
            kind, fragment = self._inbox.popleft()
            self._acknowledge(len(fragment) + FRAME_COST)
            message += fragment
            if len(message) > limit:
                raise ProtocolError("oversized message")
            if kind == LAST:
                return bytes(message)

    async def send_json(self, message: Mapping[str, Any]) -> None:
        await self.send(json.dumps(message, ensure_ascii=False).encode(errors="replace"))

    async def receive_json(self, limit: int = MAX_MESSAGE) -> Json:
        return parse_json(await self.receive(limit))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            return await self.receive()
        except ChannelClosed as closed:
            if closed.error:
                raise
            raise StopAsyncIteration from None

    def close(self, error: str = "") -> None:
        if not self.closed:
            self._channels.write(encode(self.number, CLOSE, error.encode()))
            self.end(error)

    def end(self, error: str) -> None:
        self.closed = ChannelClosed(error)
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
            self._channels.write(encode(self.number, ACK, self._consumed.to_bytes(4)))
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
            channel.end("link_lost")


Operation = Callable[[Channel, Json], Awaitable[Json | None]]
"""Serves one channel. What it returns is sent as the last message."""


async def serve(operations: Mapping[str, Operation], abandoned_after: float) -> None:
    """Serves the link on standard input and output, until no worker has spoken for a while."""
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(limit=4 * MAX_LINE)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout.buffer)
    channels = Channels(output.write)
    tasks: set[asyncio.Task[None]] = set()
    while True:
        try:
            async with asyncio.timeout(abandoned_after):
                line = await reader.readline()
        except TimeoutError:
            return
        if not line:
            return
        try:
            number, kind, payload = decode(line)
        except ProtocolError:
            continue
        if kind == HELLO:
            channels.drop_all()
            output.write(hello(payload))
        elif kind == OPEN:
            tasks.add(task := loop.create_task(_operate(operations, channels.add(number))))
            task.add_done_callback(tasks.discard)
        else:
            channels.deliver(number, kind, payload)


async def _operate(operations: Mapping[str, Operation], channel: Channel) -> None:
    try:
        request = await channel.receive_json(limit=16 * MAX_MESSAGE)
        if (reply := await operations[request["op"]](channel, request)) is not None:
            await channel.send_json(reply)
    except Declined as declined:
        channel.close(str(declined))
    except ChannelClosed:
        pass
    except Exception:
        log(traceback.format_exc())
        channel.close("fault")
    finally:
        channel.close()


def log(text: str) -> None:
    """Standard error travels beside the frames, and ends up in the lab's log."""
    print(time.strftime("%H:%M:%S", time.gmtime()), text.rstrip(), file=sys.stderr, flush=True)
