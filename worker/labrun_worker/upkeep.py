"""The host's regular chores, beside the supervisor's: heartbeat, lost sends, orphans and homes."""

import asyncio
import socket
import time

import structlog
from docker.errors import APIError
from labrun_orchestrator.engine import diagnosis
from labrun_orchestrator.engine.diagnosis import HostWarning
from labrun_orchestrator.engine.image import remove_old_images
from labrun_orchestrator.storage.tables import Home, Host
from sqlalchemy import ColumnElement, delete, select, update

from labrun_worker import capacity
from labrun_worker.host_parts import HostParts
from labrun_worker.host_warnings import HostWarnings
from labrun_worker.launch import Launch
from labrun_worker.supervisor import Supervisor

log = structlog.get_logger()


class Upkeep:
    def __init__(
        self, parts: HostParts, supervisor: Supervisor, warnings: HostWarnings, address: str
    ) -> None:
        self._warnings = warnings
        self._parts = parts
        self._core = parts.core
        self._supervisor = supervisor
        self._address = address
        self._host_id = parts.core.installation.host_id
        self._began = time.time()
        self._unknown_homes: set[str] = set()
        self._line: set[str] = set()

    async def heartbeat(self) -> None:
        supervisor, machine = self._supervisor, self._supervisor.machine
        seating = self._parts.seating
        labs = len(supervisor.launches) - supervisor.spares
        room = supervisor.room + supervisor.spares
        disk_low = machine is not None and not capacity.disk_admits(self._core.settings, machine)
        line = seating.waiting_labs(longer_than=1)
        report = (vars(machine) if machine else {}) | {
            "labs": labs,
            "queued": supervisor.queued,
            "capacity": labs - seating.unseated + max(0, room),
            "holding_back": supervisor.holding_back,
            "full": supervisor.full,
            "line": line,
            "disk_low": disk_low,
            "unknown_homes": len(self._unknown_homes),
            "warnings": self._warnings.report(),
        }
        host = Host(
            id=self._host_id,
            name=self._core.settings.host_name or socket.gethostname(),
            address=self._address,
            ready=machine is not None,
            room=room,
            report=report,
        )
        if machine:  # A host whose engine is away is as dead to its learners as one that is off.
            host.heartbeat_at = time.time()
        supervisor.draining = await asyncio.to_thread(self._save, host)
        for lab_id in set(line) - self._line:
            await asyncio.to_thread(self._parts.rows.announce, lab_id)
        self._line = set(line)
        if machine and not supervisor.draining:
            await asyncio.to_thread(self._parts.rows.adopt_homeless)

    async def ask_for_proof(self) -> None:
        await asyncio.to_thread(self._core.bus.send, self._host_id, "prove")

    def prove(self) -> None:
        """Arrives as a real task, so the health check knows that tasks do."""
        self._core.database.change(
            update(Host).filter_by(id=self._host_id).values(task_at=time.time())
        )

    def sign_off(self) -> None:
        self._core.database.change(update(Host).filter_by(id=self._host_id).values(ready=False))

    async def send_again(self) -> None:
        """For runs and stops whose task Redis has lost."""
        unattended = set()
        for run in await asyncio.to_thread(self._parts.rows.open_runs):
            launch = self._supervisor.launches.get(run.lab_id)
            follower = launch.followers.get(run.id) if launch else None
            if follower is None or (run.stop_wanted and not follower.stop_wanted.is_set()):
                unattended.add(run.lab_id)
        for lab_id in unattended:
            await asyncio.to_thread(self._core.bus.send, self._host_id, "dispatch", lab_id)

    async def record_usage(self) -> None:
        usage = [
            {
                "lab": launch.lab_id,
                "busy_at": launch.busy_at,
                **launch.status.model_dump(include={"cpu", "memory", "disk"}),
            }
            for launch in self._launches()
            if launch.status.memory
        ]
        if usage:
            await asyncio.to_thread(self._parts.rows.record_usage, usage)

    async def remove_orphans(self) -> None:
        """Containers with this host's labels that no row wants. Their homes are left alone."""
        found = await asyncio.to_thread(self._parts.engine.containers, "lab")
        rows = await asyncio.to_thread(self._parts.rows.wanted)
        known = {launch.container for launch in self._launches()}
        known |= {self._parts.engine.name("lab", row.launch_id) for row in rows if row.launch_id}
        refused = []
        for orphan in set(found) - known:
            try:
                await asyncio.to_thread(self._parts.engine.remove, orphan)
                log.warning("removed an orphan", container=orphan)
            except APIError as refusal:
                refused.append(HostWarning(diagnosis.NOT_REMOVED, {"cause": refusal.explanation}))
        self._warnings.update("orphans", refused[:1])

    async def examine_host(self) -> None:
        engine, supervisor = self._parts.engine, self._supervisor
        cgroups = (await asyncio.to_thread(engine.api.info)).get("CgroupVersion")
        limit = (await self._parts.keeper.call("kernel_limits"))["inotify_instances"]
        labs = len(supervisor.launches) + max(0, supervisor.room)
        self._warnings.update("inotify", diagnosis.inotify_warnings(cgroups, limit, labs))
        if project := await asyncio.to_thread(diagnosis.own_compose_project, engine):
            found = await asyncio.to_thread(diagnosis.port_warnings, engine, project)
            self._warnings.update("ports", found)

    async def delete_homes(self) -> None:
        """Only a recorded deletion deletes a home."""
        if any(launch.starting and launch.ending.is_set() for launch in self._launches()):
            return  # It may be about to make the very home that is to go.
        due = Home.delete_at < time.time()
        for home in await asyncio.to_thread(self._homes, due):
            await self._parts.keeper.call("delete", home=home)
            await asyncio.to_thread(self._core.database.change, delete(Home).filter_by(id=home))

    async def report_unknown_homes(self) -> None:
        present = set((await self._parts.keeper.call("list_homes"))["homes"])
        unknown = present - set(await asyncio.to_thread(self._homes))
        if unknown - self._unknown_homes:
            log.warning(
                "homes that the database does not know are kept", homes=sorted(unknown)[:20]
            )
        self._unknown_homes = unknown

    async def remove_old_builds(self) -> None:
        # By then, no lab from before this worker can still be using an earlier image's packages.
        if time.time() - self._began > self._core.settings.lab_age_seconds:
            await self._parts.packages.remove_unused()
        await asyncio.to_thread(remove_old_images, self._parts.engine, time.time())

    def _launches(self) -> list[Launch]:
        return list(self._supervisor.launches.values())

    def _save(self, host: Host) -> bool:
        with self._core.database.write() as session:
            return bool(session.merge(host).draining)

    def _homes(self, *conditions: ColumnElement[bool]) -> list[str]:
        query = select(Home.id).filter_by(host_id=self._host_id).where(*conditions)
        with self._core.database.read() as session:
            return list(session.scalars(query))
