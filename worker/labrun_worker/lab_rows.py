"""The worker's side of the labs table. Each change holds only for the launch that it names."""

import contextlib
import time
from dataclasses import dataclass
from typing import Any

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.labs import labs
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.storage.tables import Account, Home, Lab, LabEvent, Run, new_id
from sqlalchemy import Row, bindparam, case, select, update

LIVE = ("starting", "running", "stopping")

LabRow = Row[Any]


@dataclass(frozen=True)
class Admission:
    launch_id: str
    home_id: str
    home_made: bool
    limits: Limits
    spare: bool
    warm_for: str | None


class LabRows:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._database = core.database
        self._host_id = core.installation.host_id

    def wanted(self) -> list[LabRow]:
        """All that are queued or live here, first come first."""
        columns = (Lab.id, Lab.account_id, Lab.state, Lab.launch_id, Lab.active_at, Lab.started_at)
        query = select(*columns, Lab.home_id).where(
            Lab.host_id == self._host_id, Lab.state.in_(("queued", *LIVE))
        )
        with self._database.read() as session:
            return list(session.execute(query.order_by(Lab.queued_at)))

    def open_runs(self) -> list[LabRow]:
        query = select(Run.id, Run.lab_id, Run.stop_wanted).join(Lab, Lab.id == Run.lab_id)
        query = query.where(Run.status.in_(OPEN), Lab.host_id == self._host_id)
        with self._database.read() as session:
            return list(session.execute(query.where(Lab.state == "running")))

    def current_course(self, lab_id: str | None, asked: StoredCourse) -> StoredCourse | None:
        """For a learner's lab, the published version. A check or a trial gets the one it tries."""
        is_learners = select(Lab.id).filter_by(id=lab_id).join(Account).filter_by(expires_at=None)
        with self._database.read() as session:
            if session.scalar(is_learners) is None:
                return asked
        with contextlib.suppress(NotFound):
            return self._core.catalogue.course(asked.name, signed_in=True)
        return None

    def adopt_homeless(self) -> None:
        """Labs that were asked for while no host was ready. They have no files anywhere yet."""
        homeless = select(Lab).filter_by(host_id=None, state="queued")
        with self._database.read() as session:
            if session.scalar(homeless.limit(1)) is None:
                return
        with self._database.write() as session:
            for lab in session.scalars(homeless.with_for_update(skip_locked=True)):
                lab.host_id = self._host_id
                session.execute(update(Home).filter_by(lab_id=lab.id).values(host_id=self._host_id))

    def add_spare(self) -> None:
        with self._database.write() as session:
            labs.queue(labs.new_lab(session, self._host_id, None))

    def admit(self, lab_id: str) -> Admission | None:
        with self._database.write() as session:
            lab = session.get(Lab, lab_id, with_for_update=True)
            if lab is None or lab.state != "queued":
                return None
            lab.state, lab.launch_id, lab.started_at = "starting", new_id(), time.time()
            home = session.get_one(Home, lab.home_id)
            account = session.get(Account, lab.account_id) if lab.account_id else None
            limits = Limits.of(self._core.settings, account)
            admission = Admission(
                lab.launch_id, home.id, home.made, limits, not account, lab.warm_for
            )
            lab.warm_for = None
        self._core.bus.wake(lab.account_id, "lab")
        return admission

    def mark_running(self, lab_id: str, admission: Admission) -> bool:
        with self._database.write() as session:
            lab = session.get(Lab, lab_id, with_for_update=True)
            session.execute(update(Home).filter_by(id=admission.home_id).values(made=True))
            if lab is None or lab.launch_id != admission.launch_id or lab.state == "stopping":
                return False
            lab.state, lab.active_at = "running", time.time()
            if lab.account_id:
                waited = time.time() - lab.queued_at
                session.add(LabEvent(lab_id=lab_id, kind="started", waited=waited))
        return True

    def announce(self, lab_id: str) -> None:
        with self._database.read() as session:
            account_id = session.scalar(select(Lab.account_id).filter_by(id=lab_id))
        self._core.bus.wake(account_id, "lab")

    def ask_to_stop(self, seen: LabRow, reason: str, *, unless_used: bool) -> None:
        """`unless_used`: not if its learner has asked for it since it was `seen`."""
        this = update(Lab).filter_by(id=seen.id, launch_id=seen.launch_id, state="running")
        if unless_used:
            this = this.filter_by(active_at=seen.active_at, account_id=seen.account_id)
        if self._database.change(this.values(state="stopping", reason=reason)):
            self._core.bus.wake(seen.account_id, "lab")

    def mark_ended(self, lab_id: str, launch_id: str, state: str, reason: str | None) -> None:
        """The container is gone. Whatever was asked for meanwhile gets a new launch."""
        with self._database.write() as session:
            lab = session.get(Lab, lab_id, with_for_update=True)
            if lab is None or lab.launch_id != launch_id or lab.state not in LIVE:
                return
            if lab.account_id is None:
                labs.discard(session, lab)
                return
            cut_short = lab.state == "starting" and state != "failed"
            if lab.state == "stopping" and (state, reason) != ("failed", "lab_failed"):
                state, reason = "stopped", lab.reason
            labs.end_open_runs(session, lab_id, run_reason(reason), ("running",))
            if state == "failed":
                labs.end_open_runs(session, lab_id, reason or "start_failed")
            session.add(LabEvent(lab_id=lab_id, kind=state, text=reason or ""))
            waiting = session.scalar(select(Run.id).filter_by(status="queued", lab_id=lab_id))
            lab.state, lab.reason, lab.cpu, lab.memory = state, reason, 0, 0
            if lab.start_again or waiting or cut_short:
                labs.queue(lab)
        self._core.bus.wake(lab.account_id, "lab")

    def record_usage(self, usage: list[dict[str, Any]]) -> None:
        """`busy_at` only ever moves a lab's last activity forward."""
        later = bindparam("busy_at", type_=Lab.active_at.type)
        statement = (
            update(Lab)
            .where(Lab.id == bindparam("lab"), Lab.state == "running")
            .values(active_at=case((Lab.active_at < later, later), else_=Lab.active_at))
        )
        with self._database.write() as session:
            session.connection().execute(statement, sorted(usage, key=lambda each: each["lab"]))

    def record_dropped(self, lab_id: str, lessons: list[str], before: list[str]) -> None:
        """Keeps the learner's notices in step with the lessons whose variables made room."""
        with self._database.read() as session:
            account_id = session.scalar(select(Lab.account_id).filter_by(id=lab_id))
        if account_id:
            self._core.notices.keep_only(account_id, lessons)
            for lesson_id in set(lessons) - set(before):
                self._core.notices.add(account_id, "variables_dropped", lesson_id)

    def record_home_size(self, home_id: str, size: int) -> None:
        self._database.change(update(Home).filter_by(id=home_id).values(size=size))

    def log(self, lab_id: str, text: str) -> None:
        with self._database.write() as session:
            if session.get(Lab, lab_id, with_for_update=True):
                session.add(LabEvent(lab_id=lab_id, kind="agent", text=text.replace("\0", "")))


def run_reason(lab_reason: str | None) -> str:
    """Why a run was interrupted, given why its lab ended."""
    return lab_reason if lab_reason in ("lab_failed", "host_disk_full") else "lab_stopped"
