"""Empties the outbox. Web does it, since a joined host's worker has no SMTP settings."""

import asyncio

import structlog
from labrun_orchestrator.mail.outbox import Outbox
from labrun_orchestrator.storage.database import DATABASE_AWAY
from starlette.concurrency import run_in_threadpool

AT_ONCE = 4
PAUSE = 1

log = structlog.get_logger()


async def deliver_mail(outbox: Outbox) -> None:
    """Sends mail until it is cancelled. Every web process may run this."""
    while outbox.configured:
        try:
            if due := await run_in_threadpool(outbox.claim, AT_ONCE):
                await asyncio.gather(*(run_in_threadpool(outbox.deliver, mail) for mail in due))
                continue
        except DATABASE_AWAY:
            log.warning("mail waits, since the database is away")
        except Exception:
            log.exception("fault in delivering mail")
        await asyncio.sleep(PAUSE)
