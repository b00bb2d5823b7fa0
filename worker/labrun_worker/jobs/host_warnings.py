"""What this host's operator should mend: logged once, and shown in the console while it lasts."""

import asyncio
from dataclasses import asdict

import structlog
from attrs import Factory, define
from labrun_lab.protocol.encoding import Json
from labrun_orchestrator.engine.diagnosis import (
    HostWarning,
    inotify_warnings,
    own_compose_project,
    port_warnings,
)
from labrun_orchestrator.engine.engine import Engine

from labrun_worker.capacity.monitor import HostMonitor
from labrun_worker.labs.supervisor import Supervisor

log = structlog.get_logger()


@define
class HostWarnings:
    """The present warnings, by topic."""

    _engine: Engine
    _monitor: HostMonitor
    _supervisor: Supervisor
    _by_topic: dict[str, list[HostWarning]] = Factory(dict)

    def update(self, topic: str, found: list[HostWarning]) -> None:
        """Replaces those of a topic."""
        known = {warning.message for warning in self._by_topic.get(topic, [])}
        for warning in found:
            if warning.message not in known:
                log.warning(warning.message % warning.values)
        self._by_topic = self._by_topic | {topic: found}  # Another thread may be reading it.

    async def examine_host(self) -> None:
        cgroups = (await asyncio.to_thread(self._engine.info)).get("CgroupVersion")
        if machine := self._monitor.machine:
            labs = len(self._supervisor.launches) + max(0, self._monitor.room)
            self.update("inotify", inotify_warnings(cgroups, machine.inotify_instances, labs))
        if project := await asyncio.to_thread(own_compose_project, self._engine):
            self.update("ports", await asyncio.to_thread(port_warnings, self._engine, project))

    def report(self) -> list[Json]:
        return [asdict(warning) for found in self._by_topic.values() for warning in found]
