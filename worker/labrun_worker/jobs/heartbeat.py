"""Tells the rest of the installation that this host is alive, and how full it is."""

import asyncio
import socket
import time

from attrs import define
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Host
from sqlalchemy import update

from labrun_worker.capacity.monitor import HostMonitor
from labrun_worker.jobs.cleanup import Cleanup
from labrun_worker.jobs.host_warnings import HostWarnings
from labrun_worker.labs.rows import LabRows
from labrun_worker.labs.supervisor import Supervisor


@define
class Heartbeat:
    """The writer of this host's row. `address` is its gateway's."""

    _settings: Settings
    _database: Database
    _bus: Bus
    _rows: LabRows
    _supervisor: Supervisor
    _monitor: HostMonitor
    _warnings: HostWarnings
    _cleanup: Cleanup
    _host_id: str
    address: str = ""

    async def beat(self) -> None:
        supervisor, machine = self._supervisor, self._monitor.machine
        report = (vars(machine) if machine else {}) | {
            "labs": len(supervisor.launches) - supervisor.spares,
            "queued": supervisor.queued,
            "capacity": supervisor.capacity,
            "full": supervisor.full,
            "disk_low": self._monitor.disk_low,
            "unknown_homes": len(self._cleanup.unknown_homes),
            "warnings": self._warnings.report(),
        }
        host = Host(
            id=self._host_id,
            name=self._settings.host_name or socket.gethostname(),
            address=self.address,
            ready=machine is not None,
            room=self._monitor.room + supervisor.spares,
            report=report,
        )
        if machine:  # A host whose engine is away is as dead to its learners as one that is off.
            host.heartbeat_at = time.time()
        supervisor.draining = await asyncio.to_thread(self._save, host)
        if machine and not supervisor.draining:
            await asyncio.to_thread(self._rows.assign_host)

    def send_ping(self) -> None:
        self._bus.send(self._host_id, "ping")

    def answer_ping(self) -> None:
        """Records that a real task has arrived, for the health check."""
        self._database.change(update(Host).filter_by(id=self._host_id).values(task_at=time.time()))

    def sign_off(self) -> None:
        self._database.change(update(Host).filter_by(id=self._host_id).values(ready=False))

    def _save(self, host: Host) -> bool:
        with self._database.write() as session:
            return bool(session.merge(host).draining)
