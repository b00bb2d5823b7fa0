"""The container's end of a link, which hands each request to its operation."""

import asyncio
import json
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from labrun_lab.protocol.channels import (
    HELLO,
    MAX_LINE,
    MAX_MESSAGE,
    OPEN,
    Channel,
    Channels,
    decode_frame,
    hello,
)
from labrun_lab.protocol.encoding import Message, Request, decode_request
from labrun_lab.protocol.errors import ChannelClosed, Declined, ProtocolError

Operations = Mapping[type[Request[Any]], Callable[[Channel, Any], Awaitable[Message | None]]]
"""Each serves one channel. What it returns is sent as the last message."""


async def serve(operations: Operations, abandoned_after: float) -> None:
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
            number, kind, payload = decode_frame(line)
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


async def _operate(operations: Operations, channel: Channel) -> None:
    try:
        request = decode_request(json.loads(await channel.receive(limit=16 * MAX_MESSAGE)))
        if (reply := await operations[type(request)](channel, request)) is not None:
            await channel.send_json(reply)
    except Declined as declined:
        channel.close(declined.code)
    except ChannelClosed:
        pass
    except Exception:
        log(traceback.format_exc())
        channel.close("fault")
    finally:
        channel.close()


def log(text: str) -> None:
    """Writes to standard error, which travels beside the frames and ends up in the lab's log."""
    print(time.strftime("%H:%M:%S", time.gmtime()), text.rstrip(), file=sys.stderr, flush=True)
