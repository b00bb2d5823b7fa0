"""Starting a lab's container on its home, and linking to its agent."""

import asyncio
from collections.abc import Callable

from attrs import frozen
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.specifications import Priority
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.settings import MB, Settings

from labrun_worker.containers.keeper import Keeper
from labrun_worker.containers.link import Link

_BYTES_PER_SECOND = 16 * MB


@frozen
class LabContainers:
    """The one way in which this host starts a lab, a learner's or a throwaway one."""

    _settings: Settings
    _engine: Engine
    _keeper: Keeper
    _image: str

    async def start(
        self, name: str, role: str, home: str, limits: Limits, priority: Priority, *, create: bool
    ) -> None:
        volumes = {f"/opt/{each}": self._engine.name(each) for each in ("packages", "shared")}
        async with self._keeper.mount(home, limits.home_mb, create=create) as mount:
            lab = specifications.lab(self._image, limits, mount, volumes, self._settings)
            lab = specifications.with_priority(lab, priority)
            if role == "lab":  # Throwaway labs are few, and each would wait for its course's data.
                lab = specifications.with_write_limit(lab, self._settings.home_mb_per_second)
            await asyncio.to_thread(self._engine.start, name, role, lab)

    async def attach(self, name: str, on_log: Callable[[str], None]) -> Link:
        return await Link.attach(self._engine, name, on_log, _BYTES_PER_SECOND)
