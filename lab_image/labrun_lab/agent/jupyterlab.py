"""JupyterLab, started on demand, on a Unix socket that only the link can reach from outside."""

import asyncio
import os

from labrun_lab.agent.place import HOME, RUNTIME, SYSTEM
from labrun_lab.agent.processes import Process
from labrun_lab.channels import Channel, Declined, Json
from labrun_lab.waiting import race

_SOCKET = RUNTIME / "jupyterlab.sock"
_START_SECONDS = 90


class JupyterLab:
    def __init__(self) -> None:
        self._process: Process | None = None

    async def tunnel(self, channel: Channel, request: Json) -> None:
        """One connection to JupyterLab, as bytes in both directions."""
        reader, writer = await self._connect(request["language"])

        async def inwards() -> None:
            async for data in channel:
                writer.write(data)
                await writer.drain()

        async def outwards() -> None:
            while data := await reader.read(64 * 1024):
                await channel.send(data)

        try:
            await channel.send_json({})
            await race(inwards(), outwards())
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def _connect(self, language: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if not (self._process and self._process.alive):
            _SOCKET.unlink(missing_ok=True)
            command = ["python3", "-P", "-m", "jupyterlab", f"--sock={_SOCKET}"]
            command.append(f"--config={SYSTEM / 'jupyterlab.json'}")
            self._process = Process(command, HOME, {**os.environ, "LABRUN_LANGUAGE": language})
        for _ in range(_START_SECONDS * 20):
            try:
                return await asyncio.open_unix_connection(_SOCKET)
            except (FileNotFoundError, ConnectionRefusedError):
                if not self._process.alive:
                    break
                await asyncio.sleep(0.05)
        raise Declined("jupyterlab_failed")
