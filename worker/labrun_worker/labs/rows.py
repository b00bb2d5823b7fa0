"""The worker's side of the labs and homes tables. A change holds only for the launch it names."""

from dataclasses import dataclass
from typing import Any

from attrs import frozen
from labrun_orchestrator import transitions
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.labs.limits import Limits
from labrun_orchestrator.labs.notices import Notices
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import HAS_CONTAINER, LabState
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Home, Lab, LabEvent
from sqlalchemy import ColumnElement, Row, bindparam, case, delete, func, select, update
from sqlalchemy.orm import Session

LabRow = Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class LaunchPlan:
    """What a lab that has just been admitted is to be started with."""

    launch_id: str
    home_id: str
    home_made: bool
    limits: Limits
    spare: bool


@frozen
class LabRows:
    """The rows of this host's labs and homes."""

    _settings: Settings
    _database: Database
    _bus: Bus
    _notices: Notices
    _host_id: str

    def wanted(self) -> list[LabRow]:
        """Gives all that are not at rest, first come first."""
        columns = (Lab.id, Lab.account_id, Lab.state, Lab.launch_id, Lab.active_at, Lab.started_at)
        query = select(*columns, Lab.home_id, Lab.reason, Lab.warm_for).where(
            Lab.host_id == self._host_id, Lab.state.in_((LabState.QUEUED, *HAS_CONTAINER))
        )
        return self._database.rows(query.order_by(Lab.queued_at))

    def account_of(self, lab_id: str) -> Account | None:
        return self._database.scalar(select(Account).join(Lab).where(Lab.id == lab_id))

    def assign_host(self) -> None:
        """Takes the labs that were asked for while no host was ready. They have no files yet."""
        unassigned = select(Lab).filter_by(host_id=None, state=LabState.QUEUED)
        if self._database.scalar(unassigned.limit(1)) is None:
            return
        with self._database.write() as session:
            for lab in session.scalars(unassigned.with_for_update(skip_locked=True)):
                lab.host_id = self._host_id
                session.execute(update(Home).filter_by(lab_id=lab.id).values(host_id=self._host_id))

    def add_spare(self) -> None:
        with self._database.write() as session:
            transitions.request_start(transitions.create_lab(session, self._host_id, None))

    def count_accounts_since(self, moment: float) -> int:
        return self._database.scalar(select(func.count()).where(Account.created_at > moment)) or 0

    def record_warm(self, lab_id: str, lesson_id: str) -> None:
        asked = update(Lab).filter_by(id=lab_id, warm_for=lesson_id)
        self._database.change(asked.values(warm_for=None))

    def record_queue_reason(self, reason: str | None) -> None:
        queued = update(Lab).filter_by(host_id=self._host_id, state=LabState.QUEUED)
        self._database.change(
            queued.where(Lab.reason.is_distinct_from(reason)).values(reason=reason)
        )

    def admit(self, lab_id: str) -> LaunchPlan | None:
        with self._database.write() as session:
            if (lab := _lock(session, id=lab_id, state=LabState.QUEUED)) is None:
                return None
            launch_id, home = transitions.begin_launch(lab), session.get_one(Home, lab.home_id)
            account = session.get(Account, lab.account_id) if lab.account_id else None
            limits = Limits.of(self._settings, account)
            plan = LaunchPlan(launch_id, home.id, home.made, limits, not account)
        self._bus.wake(lab.account_id, "lab")
        return plan

    def mark_running(self, lab_id: str, plan: LaunchPlan) -> bool:
        with self._database.write() as session:
            lab = _lock(session, id=lab_id, launch_id=plan.launch_id)
            session.execute(update(Home).filter_by(id=plan.home_id).values(made=True))
            if lab and lab.state == LabState.STARTING:
                transitions.mark_running(session, lab)
        return lab is not None and lab.state == LabState.RUNNING

    def evict(self, seen: LabRow, reason: str, *, unless_used: bool) -> None:
        """Stops a lab. With `unless_used`, not if its learner has asked for it since `seen`."""
        unused = {"active_at": seen.active_at, "account_id": seen.account_id} if unless_used else {}
        this = {"id": seen.id, "launch_id": seen.launch_id, "state": LabState.RUNNING}
        with self._database.write() as session:
            if lab := _lock(session, **this, **unused):
                transitions.evict(lab, reason)
        self._bus.wake(lab.account_id if lab else None, "lab")

    def mark_ended(self, lab_id: str, launch_id: str, state: LabState, reason: str | None) -> None:
        with self._database.write() as session:
            lab = _lock(session, id=lab_id, launch_id=launch_id)
            if lab is None or lab.state not in HAS_CONTAINER:
                return
            transitions.end_launch(session, lab, state, reason)
        self._bus.wake(lab.account_id, "lab")

    def announce(self, lab_id: str) -> None:
        self._bus.wake(self._owner(lab_id), "lab")

    def record_usage(self, usage: list[dict[str, Any]]) -> None:
        """Stores what labs use. `busy_at` only ever moves a lab's last activity forward."""
        later = bindparam("busy_at", type_=Lab.active_at.type)
        statement = (
            update(Lab)
            .where(Lab.id == bindparam("lab"), Lab.state == LabState.RUNNING)
            .values(active_at=case((Lab.active_at < later, later), else_=Lab.active_at))
        )
        with self._database.write() as session:
            session.connection().execute(statement, sorted(usage, key=lambda each: each["lab"]))

    def record_dropped(self, lab_id: str, lessons: list[str], before: list[str]) -> None:
        """Keeps the learner's notices in step with the lessons whose variables made room."""
        if account_id := self._owner(lab_id):
            self._notices.keep_only(account_id, lessons)
            for lesson_id in set(lessons) - set(before):
                self._notices.add(account_id, "variables_dropped", lesson_id)

    def log(self, lab_id: str, text: str) -> None:
        with self._database.write() as session:
            if _lock(session, id=lab_id):
                session.add(LabEvent(lab_id=lab_id, kind="agent", text=text.replace("\0", "")))

    def homes(self, *conditions: ColumnElement[bool]) -> list[str]:
        query = select(Home.id).filter_by(host_id=self._host_id).where(*conditions)
        return self._database.scalars(query)

    def record_home_size(self, home_id: str, size: int) -> None:
        self._database.change(update(Home).filter_by(id=home_id).values(size=size))

    def forget_home(self, home_id: str) -> None:
        self._database.change(delete(Home).filter_by(id=home_id))

    def _owner(self, lab_id: str) -> str | None:
        return self._database.scalar(select(Lab.account_id).filter_by(id=lab_id))


def _lock(session: Session, **wanted: object) -> Lab | None:
    return session.scalar(select(Lab).filter_by(**wanted).with_for_update())
