"""What is forgotten, and when. docs/deployment.md states the same to operators."""

import time

from sqlalchemy import delete, func, select, update

from labrun_orchestrator.core import Core
from labrun_orchestrator.labs.labs import end_open_runs
from labrun_orchestrator.runs.ledger import IS_LATEST, MAX_KEPT_RUNS
from labrun_orchestrator.settings import DAY, MB
from labrun_orchestrator.storage import tables as t

KEEP_LAB_LOG = 30 * DAY
KEEP_AUDIT_LOG = 730 * DAY
GIVE_UP_ON_HOST = 10 * 60


def forget_the_old(core: Core) -> None:
    now, database = time.time(), core.database
    is_used = select(t.VersionFile.sha256).where(t.VersionFile.sha256 == t.Blob.sha256).exists()
    old = t.Run.created_at < now - core.settings.keep_runs_days * DAY
    for statement in (
        delete(t.Run).where(old, t.Run.ended_at.is_not(None), ~IS_LATEST),
        delete(t.SignIn).where(t.SignIn.expires_at < now),
        delete(t.Token).where(t.Token.expires_at < now),
        delete(t.LabEvent).where(t.LabEvent.at < now - KEEP_LAB_LOG),
        delete(t.AuditEntry).where(t.AuditEntry.at < now - KEEP_AUDIT_LOG),
        delete(t.Blob).where(~is_used),
    ):
        database.change(statement)
    core.outbox.expire()

    lately = select(t.Run.account_id).where(t.Run.created_at > now - 3600)
    too_much = (func.count() > MAX_KEPT_RUNS) | (
        func.sum(t.Run.size) > core.settings.stored_output_mb * MB
    )
    hoarders = select(t.Run.account_id).where(t.Run.account_id.in_(lately))
    with database.read() as session:
        overfull = session.scalars(hoarders.group_by(t.Run.account_id).having(too_much)).all()
        stand_ins = session.scalars(select(t.Account.id).where(t.Account.expires_at < now)).all()
    for account_id in overfull:
        core.ledger.trim(account_id)
    for account_id in stand_ins:
        core.roster.delete(account_id)


def end_runs_of_dead_hosts(core: Core) -> None:
    """If such a host does come back, it stops those labs, so the ending stays true."""
    dead = select(t.Host.id).where(t.Host.heartbeat_at < time.time() - GIVE_UP_ON_HOST)
    stranded = select(t.Lab.id).where(
        t.Lab.host_id.in_(dead), t.Lab.state.not_in(("stopped", "failed"))
    )
    with core.database.write() as session:
        for lab_id in session.scalars(stranded.with_for_update()).all():
            end_open_runs(session, lab_id, "host_down")
            this = update(t.Lab).filter_by(id=lab_id).values(reason="lab_lost")
            session.execute(this.where(t.Lab.state != "queued").values(state="stopping"))
            session.execute(this.where(t.Lab.state == "queued").values(state="stopped"))
