"""The hosts, as their workers last described them."""

import time

from attrs import frozen
from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.states import LabState
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Host, Lab

SILENT_FOR = 30
"""Seconds without a heartbeat after which a host counts as dead. A restart takes less."""


def is_alive(host: Host) -> bool:
    return time.time() - host.heartbeat_at < SILENT_FOR


def alive() -> ColumnElement[bool]:
    """`is_alive`, for a query."""
    return Host.heartbeat_at > time.time() - SILENT_FOR


def least_loaded(session: Session) -> str | None:
    """Chooses the host for a new learner, allowing for labs sent to it since its last report."""
    waiting = (
        select(func.count())
        .where(Lab.host_id == Host.id, Lab.state == LabState.QUEUED)
        .scalar_subquery()
    )
    return session.scalar(
        select(Host.id)
        .where(Host.ready, ~Host.draining, alive())
        .order_by((Host.room - waiting).desc(), Host.id)
        .limit(1)
    )


@frozen
class Hosts:
    """The table of hosts."""

    _database: Database

    def all(self) -> list[Host]:
        return self._database.scalars(select(Host).order_by(Host.name, Host.id))

    def get(self, id_or_name: str) -> Host:
        found = [host for host in self.all() if id_or_name in (host.id, host.name)]
        if len(found) != 1:
            raise NotFound
        return found[0]

    def running(self) -> list[Host]:
        return [each for each in self.all() if each.ready and is_alive(each)]

    def serving(self) -> list[Host]:
        """Those that have their image, and have lately taken a real task from Redis."""
        lately = time.time() - SILENT_FOR / 3
        return [each for each in self.running() if each.task_at > lately]

    def drain(self, host_id: str, draining: bool) -> None:
        self._database.change(update(Host).filter_by(id=host_id).values(draining=draining))
