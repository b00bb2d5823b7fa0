"""What people ask of a lab. These only change its row, and the host's worker makes it so."""

import time
from dataclasses import dataclass

from attrs import frozen
from labrun_lab.protocol.errors import Code
from sqlalchemy import and_, bindparam, func, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator import transitions
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.errors import N_, Conflict, NotFound, Unavailable
from labrun_orchestrator.labs import hosts
from labrun_orchestrator.labs.reasons import REASONS
from labrun_orchestrator.settings import DAY, Settings
from labrun_orchestrator.states import LabState, RunStatus, WaitReason
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Home, Host, Lab, Run, new_id

MAX_KEPT_HOMES = 3

_WAITS = and_(
    Run.status == RunStatus.RUNNING,
    Run.waiting_for.is_not(None),
    Run.lab_id == Lab.id,
    Lab.state == LabState.RUNNING,
)
HAS_WAITING_RUN = select(Run.id).where(_WAITS).exists()
_LOCK = select(Lab).where(Lab.account_id == bindparam("account_id")).with_for_update(of=Lab)
# Nearly every run finds its lab running, and this is all that it needs then.
_TOUCH_IF_RUNNING = (
    update(Lab)
    .where(Lab.account_id == bindparam("account"), Lab.state == LabState.RUNNING)
    .where(Lab.host_id.in_(select(Host.id).where(Host.heartbeat_at > bindparam("heard"))))
    .values(active_at=bindparam("now"))
    .returning(Lab.id, Lab.host_id, Lab.state)
)


@dataclass(frozen=True)
class LabStatus:
    """A lab as its learner sees it, and where to reach it."""

    state: LabState
    reason: str | None = None
    place: int | None = None
    """In the queue, counted from 1."""
    id: str | None = None
    launch_id: str | None = None
    address: str | None = None
    """Of the worker that holds its link."""
    restorable_until: float | None = None


@frozen
class Labs:
    """Each account's one lab, and its homes."""

    _settings: Settings
    _database: Database
    _bus: Bus

    def status(self, account_id: str) -> LabStatus:
        kept = select(func.min(Home.delete_at))
        kept = kept.where(Home.lab_id == Lab.id, Home.delete_at > time.time())
        query = (
            select(Lab, Host, kept.scalar_subquery(), HAS_WAITING_RUN)
            .outerjoin(Host, Host.id == Lab.host_id)
            .where(Lab.account_id == account_id)
        )
        with self._database.read() as session:
            found = session.execute(query).first()
            if found is None:
                return LabStatus(LabState.STOPPED)
            lab, host, kept_until, waits = found
            if host and not hosts.is_alive(host):
                return LabStatus(LabState.FAILED, Code.HOST_DOWN, id=lab.id)
            reason, place = lab.reason, None
            if lab.state == LabState.QUEUED:
                ahead = select(func.count()).where(
                    Lab.host_id == lab.host_id,
                    Lab.state == LabState.QUEUED,
                    Lab.queued_at <= lab.queued_at,
                )
                place = session.execute(ahead).scalar_one()
                place += len(_waiting_labs(session, lab.host_id))
            elif waits and lab.id in (line := _waiting_labs(session, lab.host_id)):
                reason, place = "host_busy", line.index(lab.id) + 1
        address = host.address if host else None
        return LabStatus(lab.state, reason, place, lab.id, lab.launch_id, address, kept_until)

    def start(self, account_id: str, *, warm_for: str | None = None) -> None:
        """Asks for the lab. With `warm_for`, it gets that lesson's files and kernel ready."""
        with self._database.write() as session:
            lab, changed = self.want_running(session, account_id)
            if warm_for:
                session.execute(update(Lab).filter_by(id=lab.id).values(warm_for=warm_for))
        if changed or warm_for:
            self.announce(account_id, lab.host_id)

    def want_running(self, session: Session, account_id: str) -> tuple[Lab, bool]:
        """Asks for the lab, which counts as activity. Gives it, and whether its state changed."""
        now = time.time()
        asked = {"account": account_id, "now": now, "heard": now - hosts.SILENT_FOR}
        if running := session.connection().execute(_TOUCH_IF_RUNNING, asked).first():
            return Lab(**running._mapping), False
        lab = _lock(session, account_id)
        before = lab and (lab.state, lab.start_again)
        lab = lab or self._first_lab(session, account_id)
        host = session.get(Host, lab.host_id) if lab.host_id else None
        if host and not hosts.is_alive(host):
            raise Unavailable("host_down", REASONS["host_down"])
        lab.active_at = time.time()
        transitions.request_start(lab)
        return lab, before != (lab.state, lab.start_again)

    def stop(self, account_id: str, reason: str | None = None) -> None:
        with self._database.write() as session:
            if lab := _lock(session, account_id):
                transitions.request_stop(session, lab, reason, start_again=False)
        self.announce(account_id, lab.host_id if lab else None)

    def restart(self, account_id: str, reason: str | None = None) -> None:
        with self._database.write() as session:
            if lab := _lock(session, account_id):
                transitions.request_stop(session, lab, reason, start_again=True)
                session.flush()  # `want_running` asks the database whether it is running.
            lab, _ = self.want_running(session, account_id)
        self.announce(account_id, lab.host_id)

    def stop_all(self) -> None:
        """Stops all labs, as the platform goes down. The next worker tidies up the rows."""
        with self._database.write() as session:
            for lab in session.scalars(
                select(Lab).where(Lab.state != LabState.STOPPED).with_for_update()
            ):
                transitions.request_stop(session, lab, None, start_again=False)

    def reset(self, account_id: str) -> None:
        """Gives the lab an empty home. The one it had is kept for a while, for `restore`."""
        with self._database.write() as session:
            if (lab := _lock(session, account_id)) is None:
                return
            kept = _kept_homes(session, lab)
            session.add(home := Home(id=new_id(), host_id=lab.host_id, lab_id=lab.id))
            session.flush()
            kept.append(self._swap_home(session, lab, home))
            if len(kept) > MAX_KEPT_HOMES:
                _least_valuable(kept[:-1]).delete_at = 0
        self.announce(account_id, lab.host_id)

    def restore(self, account_id: str, home_id: str | None = None) -> None:
        """Brings back a kept home, and keeps the present one in its place.

        Without `home_id`, that is the one which the last reset set aside. Asking for the home that
        is in use already changes nothing.
        """
        with self._database.write() as session:
            lab = _lock(session, account_id)
            if lab and lab.home_id == home_id:
                return
            kept = _kept_homes(session, lab) if lab else []
            if home_id:
                kept = [home for home in kept if home.id == home_id]
            elif lab:
                present = session.get_one(Home, lab.home_id)
                kept = [home for home in kept if _was_set_aside_before(home, present)]
            if lab is None or not kept:
                raise Conflict("nothing_to_restore", N_("There are no earlier files to restore."))
            self._swap_home(session, lab, kept[-1])
        self.announce(account_id, lab.host_id)

    def kept_homes(self, account_id: str) -> list[Home]:
        """Those that `restore` can bring back, the latest first."""
        with self._database.read() as session:
            lab = session.scalar(select(Lab).filter_by(account_id=account_id))
            return _kept_homes(session, lab)[::-1] if lab else []

    def delete(self, account_id: str) -> None:
        with self._database.write() as session:
            host_id = self.remove(session, account_id)
        self.announce(account_id, host_id)

    def remove(self, session: Session, account_id: str) -> str | None:
        """Records that the lab and its homes are to go, and gives the host that must act."""
        if (lab := _lock(session, account_id)) is None:
            return None
        transitions.delete_lab(session, lab)
        return lab.host_id

    def touch(self, account_id: str) -> None:
        self._database.change(
            update(Lab).filter_by(account_id=account_id).values(active_at=time.time())
        )

    def announce(self, account_id: str, host_id: str | None) -> None:
        self._bus.send(host_id, "reconcile")
        self._bus.wake(account_id, "lab")

    def _swap_home(self, session: Session, lab: Lab, home: Home) -> Home:
        now, aside = time.time(), session.get_one(Home, lab.home_id)
        aside.delete_at, aside.set_aside_at = now + self._settings.keep_reset_days * DAY, now
        aside.used_seconds += now - aside.used_since
        lab.home_id, home.delete_at, home.used_since = home.id, None, now
        wanted = lab.start_again or lab.state in (
            LabState.QUEUED,
            LabState.STARTING,
            LabState.RUNNING,
        )
        transitions.request_stop(session, lab, None, start_again=wanted)
        return aside

    def _first_lab(self, session: Session, account_id: str) -> Lab:
        # There is no lab row to lock yet, so two tabs take turns on the account's.
        account = session.get(Account, account_id, with_for_update={"key_share": True})
        if account is None:
            raise NotFound
        if lab := _lock(session, account_id):
            return lab
        host_id = hosts.least_loaded(session)
        spare = (
            select(Lab).filter_by(account_id=None, host_id=host_id, state=LabState.RUNNING).limit(1)
        )
        spare = spare.order_by(Lab.started_at).with_for_update(skip_locked=True)
        if not account.limits and (lab := session.scalar(spare)):
            lab.account_id, lab.started_at = account_id, time.time()
            return lab
        return transitions.create_lab(session, host_id, account_id)


def _waiting_labs(session: Session, host_id: str | None) -> list[str]:
    """Gives a host's running labs that wait for memory, in the order in which they will go on."""
    waiting = select(Run.lab_id).where(_WAITS, Lab.host_id == host_id)
    order = (Run.waiting_for == WaitReason.LESSON_MEMORY, Run.started_at)
    return list(dict.fromkeys(session.scalars(waiting.order_by(*order))))


def _kept_homes(session: Session, lab: Lab) -> list[Home]:
    # With a margin, since the worker may be about to delete one whose time is nearly over.
    kept = select(Home).where(Home.lab_id == lab.id, Home.delete_at > time.time() + 10)
    return list(session.scalars(kept.order_by(Home.set_aside_at)))


def _least_valuable(homes: list[Home]) -> Home:
    """Chooses the smallest home, other than the one that was in use longest.

    Pressing Reset again and again must never cost the home with the real work.
    """
    others = sorted(homes, key=lambda home: home.used_seconds)[:-1]
    return min(others, key=lambda home: home.size or 0)


def _was_set_aside_before(kept: Home, present: Home) -> bool:
    """Whether a plain restore may bring it. What a restore has displaced must be chosen."""
    return present.set_aside_at is None or (kept.set_aside_at or 0) < present.set_aside_at


def _lock(session: Session, account_id: str) -> Lab | None:
    return session.scalar(_LOCK, {"account_id": account_id})
