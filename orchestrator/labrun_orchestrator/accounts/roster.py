"""Roles, and the disabling and deleting of accounts."""

import time
from typing import Literal

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.errors import N_, Conflict, NotFound
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.settings import DAY
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account

Role = Literal["learner", "teacher", "admin"]


class Roster:
    def __init__(self, database: Database, sessions: Sessions, labs: Labs) -> None:
        self._database = database
        self._sessions = sessions
        self._labs = labs

    def get(self, id_or_email: str) -> Account:
        key = Account.email if "@" in id_or_email else Account.id
        with self._database.read() as session:
            account = session.scalar(select(Account).where(key == id_or_email.strip().lower()))
        if account is None:
            raise NotFound
        return account

    def set_role(self, account_id: str, role: Role) -> None:
        with self._database.write() as session:
            if role != "admin":
                _keep_an_admin(session, account_id)
            session.get_one(Account, account_id).role = role

    def set_disabled(self, account_id: str, disabled: bool) -> None:
        with self._database.write() as session:
            if disabled:
                _keep_an_admin(session, account_id)
            session.get_one(Account, account_id).disabled = disabled
        if disabled:
            self._sessions.close_all(account_id)
            self._labs.stop(account_id, "admin")

    def delete(self, account_id: str) -> None:
        with self._database.write() as session:
            _keep_an_admin(session, account_id)
            host_id = self._labs.remove(session, account_id)
            session.execute(delete(Account).filter_by(id=account_id))
        self._sessions.close_all(account_id)
        self._labs.announce(account_id, host_id)

    def inactive(self, days: int) -> list[Account]:
        with self._database.read() as session:
            return list(session.scalars(select(Account).where(_is_inactive(days))))

    def count_inactive(self, days: int) -> int:
        with self._database.read() as session:
            return session.execute(select(func.count()).where(_is_inactive(days))).scalar_one()


def _is_inactive(days: int) -> ColumnElement[bool]:
    """Learners only: teachers and administrators are never removed in bulk."""
    return (Account.role == "learner") & (Account.seen_at < time.time() - days * DAY)


def _keep_an_admin(session: Session, leaving: str) -> None:
    # Locked, so that two administrators cannot each remove the other at once.
    admins = select(Account.id).filter_by(role="admin", disabled=False).order_by(Account.id)
    if list(session.scalars(admins.with_for_update())) == [leaving]:
        raise Conflict("last_admin", N_("The last administrator cannot be removed."))
