"""Mail is a row first, written with the link that it carries, and sent once that is committed.

A row goes when the SMTP server accepts its mail. One that is given up stays for a while, without
its text, so that an administrator sees why.
"""

import time

import structlog
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator.languages import translate
from labrun_orchestrator.mail import smtp
from labrun_orchestrator.settings import DAY, Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import OutgoingMail

FIRST_PAUSE = 5
LONGEST_PAUSE = 5 * 60
GIVE_UP_AFTER = 12 * 3600  # Links last a day, and should not arrive dead.
KEEP_FAILURES = 7 * DAY
_CLAIMED_FOR = 10 * 60  # Longer than an attempt. Then the process that claimed it has died.
_GIVEN_UP = {"next_attempt_at": None, "body": ""}

log = structlog.get_logger()


class Outbox:
    """The queue of unsent mail."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.configured = settings.smtp_url is not None
        self._settings = settings
        self._database = database

    def add(
        self, session: Session, to: str, language: str, subject: str, body: str, **values: object
    ) -> OutgoingMail:
        subject, body = translate(language, subject), translate(language, body, **values)
        mail = OutgoingMail(recipient=to, subject=subject, body=body, next_attempt_at=time.time())
        session.add(mail)
        return mail

    def claim(self, most: int) -> list[OutgoingMail]:
        """Mails that are due, and that no other process gets."""
        now = time.time()
        is_due = OutgoingMail.next_attempt_at <= now
        due = select(OutgoingMail).where(is_due).order_by(OutgoingMail.next_attempt_at)
        mails = self._database.scalars(due.limit(most))
        claim = update(OutgoingMail).where(is_due).values(next_attempt_at=now + _CLAIMED_FOR)
        return [mail for mail in mails if self._database.change(claim.filter_by(id=mail.id))]

    def deliver(self, mail: OutgoingMail) -> None:
        """One attempt at a claimed mail."""
        try:
            smtp.send(self._settings, mail)
        except smtp.NotDelivered as failure:
            attempts, error = mail.attempts + 1, str(failure).replace("\0", "")[:500]
            log.error("mail not sent; see Mail in the console", attempt=attempts, error=error)
            pause = min(FIRST_PAUSE * 2**mail.attempts, LONGEST_PAUSE)
            then = _GIVEN_UP if failure.permanent else {"next_attempt_at": time.time() + pause}
            not_given_up = OutgoingMail.next_attempt_at.is_not(None)
            this = update(OutgoingMail).filter_by(id=mail.id).where(not_given_up)
            self._database.change(this.values(attempts=attempts, error=error, **then))
        else:
            self._database.change(delete(OutgoingMail).filter_by(id=mail.id))

    def count_failing(self) -> int:
        """Mails that have failed and are still being tried."""
        failing = select(func.count(OutgoingMail.error))
        with self._database.read() as session:
            waiting = OutgoingMail.next_attempt_at.is_not(None)
            return session.execute(failing.where(waiting)).scalar_one()

    def expire(self) -> None:
        age = time.time() - OutgoingMail.created_at
        self._database.change(update(OutgoingMail).where(age > GIVE_UP_AFTER).values(_GIVEN_UP))
        self._database.change(delete(OutgoingMail).where(age > KEEP_FAILURES))
