"""Every change of a lab's state or a run's status. Whoever passes a lab has locked its row."""

import time

from sqlalchemy import Connection, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator.states import AT_REST, HAS_CONTAINER, UNFINISHED, LabState, RunStatus
from labrun_orchestrator.storage.tables import Home, Host, Lab, LabEvent, Run, new_id

_NEXT_STATES = {
    LabState.STOPPED: {LabState.QUEUED},
    LabState.FAILED: {LabState.QUEUED, LabState.STOPPED},
    LabState.QUEUED: {LabState.STARTING, LabState.STOPPED},
    LabState.STARTING: {LabState.RUNNING, LabState.STOPPING, *AT_REST},
    LabState.RUNNING: {LabState.STOPPING, *AT_REST},
    LabState.STOPPING: {*AT_REST},
}

# Statements for `runs.ledger`, which adds the runs, and how each has ended.
START_RUN = update(Run).where(Run.status.in_(UNFINISHED)).values(status=RunStatus.RUNNING)
END_RUN = update(Run).where(Run.status == RunStatus.RUNNING)


def create_lab(session: Session, host_id: str | None, account_id: str | None) -> Lab:
    """Adds a stopped lab with an empty home."""
    session.add(home := Home(id=new_id(), host_id=host_id, lab_id=new_id()))
    session.flush()
    session.add(lab := Lab(id=home.lab_id, account_id=account_id, host_id=host_id, home_id=home.id))
    session.flush()
    return lab


def delete_lab(session: Session, lab: Lab) -> None:
    """Deletes a lab's row, and marks its homes for deletion."""
    interrupt_runs(session, lab.id, "lab_stopped")
    session.execute(update(Home).filter_by(lab_id=lab.id).values(delete_at=0))
    session.delete(lab)
    session.flush()


def request_start(lab: Lab) -> None:
    """Queues a lab that is at rest. One that is stopping is queued once it has stopped."""
    if lab.state in AT_REST:
        _move(lab, LabState.QUEUED)
        lab.start_again, lab.queued_at = False, time.time()
    elif lab.state == LabState.STOPPING:
        lab.start_again = True


def request_stop(session: Session, lab: Lab, reason: str | None, *, start_again: bool) -> None:
    """Stops a lab for a person, with the runs that are queued in it."""
    interrupt_runs(session, lab.id, "lab_stopped", (RunStatus.QUEUED,))
    lab.warm_for = None
    if lab.state in HAS_CONTAINER:
        _move(lab, LabState.STOPPING, reason)
        lab.start_again = start_again
    elif lab.account_id is None:
        delete_lab(session, lab)
    elif not start_again:
        _move(lab, LabState.STOPPED, reason if lab.state == LabState.QUEUED else None)


def evict(lab: Lab, reason: str) -> None:
    """Stops a running lab for the platform. A run that is queued in it starts it again."""
    lab.warm_for = None
    _move(lab, LabState.STOPPING, reason)


def begin_launch(lab: Lab) -> str:
    """Admits a queued lab, and gives the id of its new launch."""
    _move(lab, LabState.STARTING)
    lab.launch_id, lab.started_at = new_id(), time.time()
    return lab.launch_id


def mark_running(session: Session, lab: Lab) -> None:
    _move(lab, LabState.RUNNING)
    lab.active_at = time.time()
    if lab.account_id:
        session.add(LabEvent(lab_id=lab.id, kind="started", waited=lab.active_at - lab.queued_at))


def end_launch(session: Session, lab: Lab, state: LabState, reason: str | None) -> None:
    """Records that the container is gone. Whatever was asked for meanwhile gets a new launch."""
    if lab.account_id is None:
        delete_lab(session, lab)
        return
    cut_short = lab.state == LabState.STARTING and state != LabState.FAILED
    if lab.state == LabState.STOPPING and (state, reason) != (LabState.FAILED, "lab_failed"):
        state, reason = LabState.STOPPED, lab.reason
    interrupt_runs(session, lab.id, run_reason(reason), (RunStatus.RUNNING,))
    if state == LabState.FAILED:
        interrupt_runs(session, lab.id, reason or "start_failed")
    session.add(LabEvent(lab_id=lab.id, kind=state.value, text=reason or ""))
    _move(lab, state, reason)
    lab.cpu, lab.memory = 0, 0
    queued_run = select(Run.id).filter_by(status=RunStatus.QUEUED, lab_id=lab.id)
    if lab.start_again or cut_short or session.scalar(queued_run):
        request_start(lab)


def abandon(session: Session, lab: Lab) -> None:
    """Gives up on a lab whose host is dead. If that comes back, it removes the container."""
    interrupt_runs(session, lab.id, "host_down")
    _move(lab, LabState.STOPPING if lab.state in HAS_CONTAINER else LabState.STOPPED, "lab_lost")


def stop_everything(connection: Connection) -> None:
    """Stops all labs and runs in a copy of the database, since none runs where it is used."""
    stopped = {"state": LabState.STOPPED, "reason": None, "launch_id": None, "start_again": False}
    connection.execute(update(Lab).values(**stopped, cpu=0, memory=0))
    unfinished = update(Run).where(Run.ended_at.is_(None)).values(ended_at=time.time())
    connection.execute(unfinished.values(status=RunStatus.INTERRUPTED, reason="lab_stopped"))
    connection.execute(update(Host).values(ready=False))


def stop_run(session: Session, run_id: str) -> None:
    """Ends a queued run at once. For a running one, it records the wish for the worker."""
    this = update(Run).filter_by(id=run_id)
    never_began = this.filter_by(status=RunStatus.QUEUED)
    session.execute(never_began.values(status=RunStatus.STOPPED, ended_at=time.time()))
    session.execute(this.filter_by(status=RunStatus.RUNNING).values(stop_wanted=True))


def interrupt_runs(
    session: Session, lab_id: str, reason: str, statuses: tuple[RunStatus, ...] = UNFINISHED
) -> None:
    its_runs = update(Run).where(Run.status.in_(statuses), Run.lab_id == lab_id)
    session.execute(
        its_runs.values(status=RunStatus.INTERRUPTED, reason=reason, ended_at=time.time())
    )


def run_reason(lab_reason: str | None) -> str:
    """Gives why a run was interrupted, from why its lab ended."""
    return lab_reason if lab_reason in ("lab_failed", "host_disk_full") else "lab_stopped"


def _move(lab: Lab, state: LabState, reason: str | None = None) -> None:
    if state != lab.state and state not in _NEXT_STATES[lab.state]:
        raise ValueError(f"a lab cannot go from {lab.state} to {state}")
    lab.state, lab.reason = state, reason
