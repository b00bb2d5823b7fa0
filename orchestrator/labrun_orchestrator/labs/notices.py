"""Telling a learner what was done to their lab. A notice stays until they dismiss it."""

from typing import Literal

from attrs import frozen
from sqlalchemy import delete, or_, select

from labrun_orchestrator.bus import Bus
from labrun_orchestrator.errors import N_, NotFound
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Notice

Code = Literal["reset", "restore", "delete", "variables_dropped"]

MESSAGES = {
    "reset": N_(
        "An administrator reset your lab. Your earlier files were set aside, and for a few days "
        "you can bring them back on your account's page."
    ),
    "restore": N_(
        "An administrator brought back your files from before a reset. Those that you had until "
        "then were set aside, and for a few days you can bring them back on your account's page."
    ),
    "delete": N_(
        "An administrator deleted your lab with its files. What you wrote into lessons is still "
        "there."
    ),
    "variables_dropped": N_(
        "This lesson's variables were dropped to make room for another lesson. Run its cells "
        "again to get them back."
    ),
}


@frozen
class Notices:
    """Each learner's notices."""

    _database: Database
    _bus: Bus

    def add(self, account_id: str, code: Code, lesson_id: str | None = None) -> None:
        """Adds a notice, in place of the earlier one about the same lesson or the whole lab."""
        with self._database.write() as session:
            if session.get(Account, account_id, with_for_update={"key_share": True}):
                session.execute(delete(Notice).filter_by(account_id=account_id, lesson=lesson_id))
                session.add(Notice(account_id=account_id, code=code, lesson=lesson_id))
        self._bus.wake(account_id, "note")

    def keep_only(self, account_id: str, lessons: list[str]) -> None:
        """Removes those about any other lesson."""
        outdated = delete(Notice).where(Notice.lesson.is_not(None), Notice.lesson.not_in(lessons))
        if self._database.change(outdated.filter_by(account_id=account_id)):
            self._bus.wake(account_id, "note")

    def of(self, account_id: str, lesson_id: str) -> list[Notice]:
        """Those about the whole lab, and about that lesson."""
        concerns = or_(Notice.lesson.is_(None), Notice.lesson == lesson_id)
        query = select(Notice).filter_by(account_id=account_id).where(concerns)
        return self._database.scalars(query.order_by(Notice.created_at))

    def dismiss(self, account_id: str, notice_id: str) -> None:
        if not self._database.change(delete(Notice).filter_by(id=notice_id, account_id=account_id)):
            raise NotFound
        self._bus.wake(account_id, "note")
