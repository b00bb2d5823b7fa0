"""The one client for agents and keepers, whose replies it treats as a stranger's input."""

import functools
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from labrun_lab.protocol.encoding import Request
from labrun_lab.protocol.errors import ProtocolError
from labrun_lab.protocol.messages import Deliver, Delivered, Done, ReadFile, WriteFile
from pydantic import TypeAdapter, ValidationError

_CHUNK = 256 * 1024
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class Stream(Protocol):
    """One request's messages: a link's channel, or a connection to a gateway.

    Both raise `ChannelClosed` at their end. Iterating raises it only for an end with a code.
    """

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes: ...

    def __aiter__(self) -> AsyncIterator[bytes]: ...


class Client(ABC):
    """Typed requests, over whichever way a subclass opens their streams."""

    @abstractmethod
    def open(self, request: Request[Any]) -> AbstractAsyncContextManager[Stream]: ...

    async def call[T](self, request: Request[T]) -> T:
        async with self.open(request) as stream:
            reply: T = await receive(stream, request.reply)
            return reply

    async def read(self, path: str, limit: int) -> bytes:
        """Gives a file of the home, up to `limit` bytes of it."""
        content = bytearray()
        async with self.open(ReadFile(path=path, limit=limit)) as stream:
            await receive(stream, Done)
            async for part in stream:
                content += part
                if len(content) >= limit:
                    break
        return bytes(content[:limit])

    async def write(self, request: WriteFile, content: AsyncIterator[bytes]) -> None:
        async with self.open(request) as stream:
            await receive(stream, Done)
            async for part in content:
                await send_content(stream, part)
            await end_file(stream)

    async def deliver(
        self, offer: Deliver, read: Callable[[list[str]], AsyncIterator[bytes]]
    ) -> Delivered:
        """Sends the offered files that the lab wants. `read` ends each with an empty part."""
        unsent = set(offer.files)
        async with self.open(offer) as stream:
            while (step := await receive(stream, Delivered)).want is not None:
                names = [step.want] if isinstance(step.want, str) else step.want
                if len(unsent.intersection(names)) < len(names):
                    raise ProtocolError("asked for a file that was not offered")
                unsent.difference_update(names)
                async for part in read(names):
                    await (send_content(stream, part) if part else stream.send(b""))
        return step


async def receive[T](stream: Stream, shape: type[T]) -> T:
    adapter: TypeAdapter[T] = _adapter(shape)
    return parse(adapter, await stream.receive())


def parse[T](shape: TypeAdapter[T], message: bytes) -> T:
    try:
        return shape.validate_json(message)
    except ValidationError as error:
        raise ProtocolError("malformed message") from error


async def send_content(stream: Stream, content: bytes) -> None:
    """Sends bytes of any length, in messages that the far end accepts."""
    for start in range(0, len(content), _CHUNK):
        await stream.send(content[start : start + _CHUNK])


async def end_file(stream: Stream) -> None:
    """Ends a file's content, and waits until the far end has it."""
    await stream.send(b"")
    await receive(stream, Done)
