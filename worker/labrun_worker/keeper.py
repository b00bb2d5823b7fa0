"""This host's homes, through the keeper container (see `labrun_lab.keeper`)."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from typing import Any

import structlog
from docker.errors import APIError
from labrun_lab.channels import Channel, ChannelClosed, Json
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.image import own_tag
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.storage.tables import new_id

from labrun_worker.link import Link

_PROBE = "probe"

log = structlog.get_logger()


class Keeper:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine
        self._link: Link | None = None
        self._starting = asyncio.Lock()
        self._homes_path = ""

    async def open(self, op: str, **request: Any) -> Channel:
        return await (await self._live_link()).open(op, **request)

    async def call(self, op: str, **request: Any) -> Json:
        return await (await self._live_link()).call(op, **request)

    @contextlib.asynccontextmanager
    async def lend(self, home: str, size_mb: int, *, create: bool) -> AsyncIterator[Json]:
        """The home's mount, good inside the block. If leaving it fails, do not trust the mount."""
        size = size_mb * MB if self._settings.home_quota else None
        request = {"home": home, "size": size, "create": create, "launch": new_id()}
        with await self.open("lend", **request) as channel:
            lent = await channel.receive_json()
            path = f"{self._homes_path}/{lent['path']}"
            yield specifications.home_mount(path, lent["type"], self._engine.labels("mount"))
            await channel.send(b"")
            await channel.receive()

    async def prove_quota(self) -> None:
        """Mounts a home of a hard size once, so that a host that cannot is found at start-up."""
        name = self._engine.name(_PROBE)
        try:
            await asyncio.to_thread(self._engine.remove, name)
            await self.call("delete", home=_PROBE)
            async with self.lend(_PROBE, 32, create=True) as mount:
                probe = specifications.probe(own_tag(), mount)
                await asyncio.to_thread(self._engine.start, name, _PROBE, probe)
            await asyncio.to_thread(self._engine.remove, name)
            await self.call("delete", home=_PROBE)
        except (APIError, ChannelClosed) as error:
            cause = error.explanation if isinstance(error, APIError) else error.error
            raise SetupError(
                f"This host cannot give homes a hard size ({cause}). Use a Docker engine with "
                "loop devices (not rootless), or accept the risk with LABRUN_HOME_QUOTA=off."
            ) from None

    async def _live_link(self) -> Link:
        async with self._starting:
            if self._link is None or self._link.is_lost:
                name = self._engine.name("keeper")
                await asyncio.to_thread(self._start, name)
                self._link = await Link.attach(self._engine, name, _log, math.inf)
            return self._link

    def _start(self, name: str) -> None:
        self._engine.remove(name)
        self._homes_path = self._engine.volume("homes")
        self._engine.volume("packages")
        quota = self._settings.home_quota
        keeper = specifications.keeper(own_tag(), self._engine.name("homes"), quota=quota)
        self._engine.start(name, "keeper", keeper)


def _log(text: str) -> None:
    log.warning("the keeper says", text=text.strip())
