"""A container's standard streams, read and written on the event loop."""

import asyncio

from attrs import frozen

from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import EngineAway, EngineRefused, translated

_STDOUT = 1


@frozen
class Attachment:
    """Docker's attach stream to one container, which runs the image with the id `image`."""

    image: str
    writer: asyncio.StreamWriter
    _reader: asyncio.StreamReader

    async def read(self) -> tuple[bytes, bool]:
        """Gives the next piece, and whether it is standard output rather than standard error."""
        header = await self._reader.readexactly(8)
        return await self._reader.readexactly(int.from_bytes(header[4:])), header[0] == _STDOUT


async def attach(engine: Engine, container: str) -> Attachment:
    with translated():
        image = (await asyncio.to_thread(engine.api.inspect_container, container))["Image"]
        # Not through the SDK: its HTTP buffer can swallow the first bytes, and Docker's framing.
        reader, writer = await asyncio.open_unix_connection(engine.socket)
    path = f"/v{engine.api.api_version}/containers/{container}/attach"
    writer.write(
        f"POST {path}?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
        "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode()
    )
    try:
        status = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0]
        if b" 101 " not in status:
            raise EngineRefused(f"cannot attach: {status.decode()}")
    except BaseException as error:
        writer.close()
        if isinstance(error, OSError | asyncio.IncompleteReadError):
            raise EngineAway("the engine has hung up") from None
        raise
    return Attachment(image, writer, reader)
