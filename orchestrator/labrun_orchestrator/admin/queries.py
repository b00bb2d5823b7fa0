"""What an administrator sees. All of it comes from the database, and none of it from Docker."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from attrs import frozen
from pydantic import BaseModel, Field
from sqlalchemy import Integer, Select, case, cast, func, select
from sqlalchemy.orm import defer

from labrun_orchestrator.labs.hosts import alive
from labrun_orchestrator.labs.labs import HAS_WAITING_RUN
from labrun_orchestrator.states import UNFINISHED, DownloadOutcome, LabState, RunStatus
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import (
    Account,
    AuditEntry,
    Author,
    Course,
    Download,
    Host,
    Identity,
    Lab,
    LabEvent,
    OutgoingMail,
    Role,
    Run,
)

LabSort = Literal["active", "email", "state", "host", "cpu", "memory", "disk"]


class Paging(BaseModel):
    """A search, and which page of its results."""

    search: str = Field("", max_length=200)
    page: int = Field(1, ge=1, le=1_000_000)
    size: int = Field(50, ge=1, le=1000)

    def finds(self, *texts: str | None) -> bool:
        return self.search.strip().casefold() in " ".join(filter(None, texts)).casefold()

    def page_of[T](self, items: list[T]) -> Page[T]:
        return Page(items[(self.page - 1) * self.size :][: self.size], len(items))


class LabQuery(Paging):
    """A page of labs, filtered and sorted."""

    state: LabState | Literal[""] = ""
    sort: LabSort = "active"


class AccountQuery(Paging):
    """A page of accounts, sorted."""

    sort: Literal["created", "email", "seen", "role"] = "created"


class DownloadQuery(Paging):
    """A page of downloads: all, those that were served, or the others."""

    show: Literal["", "served", "refused"] = ""


@dataclass(frozen=True)
class Page[T]:
    """One page of results, and how many there are in all."""

    items: list[T]
    total: int


class LabSummary(BaseModel):
    """A lab in the console's list."""

    id: str
    email: str
    account_id: str
    state: LabState
    reason: str | None
    host: str | None
    cpu: float = Field(description="Cores in use")
    memory: int = Field(description="Bytes")
    disk: int = Field(description="Bytes")
    active_at: float
    running: str | None = Field(description="The beginning of what it runs")


class Hour(BaseModel):
    """The figures of one hour."""

    start: float
    labs: int = Field(default=0, description="Learners' labs that started")
    runs: int = 0
    waited: float = Field(default=0, description="Mean seconds until a lab was ready")
    failures: int = Field(default=0, description="Labs that failed, and runs that we interrupted")


@frozen
class AdminQueries:
    """The console's lists and figures."""

    _database: Database

    def labs(self, wanted: LabQuery) -> Page[LabSummary]:
        host_down = ~alive()
        state = case((host_down, LabState.FAILED), else_=Lab.state)
        reason = case((host_down, "host_down"), (HAS_WAITING_RUN, "host_busy"), else_=Lab.reason)
        order: dict[LabSort, Any] = {
            "active": Lab.active_at.desc(),
            "email": Account.email,
            "state": state,
            "host": Host.name,
            "cpu": Lab.cpu.desc(),
            "memory": Lab.memory.desc(),
            "disk": Lab.disk.desc(),
        }
        query = (
            select(
                *(Lab.id, Account.email, Lab.account_id, Lab.cpu, Lab.memory, Lab.disk),
                Lab.active_at,
                state.label("state"),
                reason.label("reason"),
                Host.name.label("host"),
            )
            .join_from(Lab, Account)
            .outerjoin(Host, Host.id == Lab.host_id)
            .where(Account.email.contains(wanted.search.strip().lower(), autoescape=True))
        )
        if wanted.state:
            query = query.where(state == wanted.state)
        page = self._page(query.order_by(order[wanted.sort], Lab.id), wanted)
        sources = select(Run.lab_id, func.substr(Run.source, 1, 120)).where(
            Run.status == RunStatus.RUNNING,
            Run.waiting_for.is_(None),
            Run.lab_id.in_([row.id for row in page.items]),
        )
        running = dict(self._database.rows(sources))
        labs = [LabSummary(**row._asdict(), running=running.get(row.id)) for row in page.items]
        return Page(labs, page.total)

    def accounts(self, wanted: AccountQuery) -> Page[Account]:
        order: dict[str, Any] = {
            "created": Account.created_at.desc(),
            "email": Account.email,
            "seen": Account.seen_at,
            "role": Account.role == Role.LEARNER,
        }
        typed = wanted.search.strip().lower()
        asserted = select(Identity.account_id).where(
            Identity.email.contains(typed, autoescape=True)
        )
        found = Account.email.contains(typed, autoescape=True) | Account.id.in_(asserted)
        found |= Account.name.icontains(typed, autoescape=True)
        page = self._page(
            select(Account).where(found).order_by(order[wanted.sort], Account.id), wanted
        )
        return Page([row[0] for row in page.items], page.total)

    def courses(self) -> dict[str, tuple[Course, str | None]]:
        """By name, each with its owner's address."""
        owner = (
            select(Account.email).join(Author).where(Author.course == Course.name, Author.is_owner)
        )
        rows = self._database.rows(select(Course, owner.scalar_subquery()))
        return {course.name: (course, email) for course, email in rows}

    def audit(self, wanted: Paging) -> Page[AuditEntry]:
        line = AuditEntry.actor + " " + AuditEntry.action + " " + AuditEntry.subject
        query = select(AuditEntry).where(line.icontains(wanted.search.strip(), autoescape=True))
        page = self._page(query.order_by(AuditEntry.number.desc()), wanted)
        return Page([row[0] for row in page.items], page.total)

    def unsent_mail(self, wanted: Paging) -> Page[OutgoingMail]:
        """Newest first, and without the text, whose link would open somebody's account."""
        found = OutgoingMail.recipient.contains(wanted.search.strip().lower(), autoescape=True)
        query = select(OutgoingMail).where(found).options(defer(OutgoingMail.body, raiseload=True))
        page = self._page(query.order_by(OutgoingMail.created_at.desc()), wanted)
        return Page([row[0] for row in page.items], page.total)

    def downloads(self, wanted: DownloadQuery) -> Page[Download]:
        """The latest first. The search is in the URL and the course's name."""
        text = wanted.search.strip()
        found = Download.url.icontains(text, autoescape=True) | (Download.course == text)
        query = select(Download).where(found).order_by(Download.last_at.desc())
        if wanted.show:
            is_served = Download.outcome.in_((DownloadOutcome.FETCHED, DownloadOutcome.CACHED))
            query = query.where(is_served if wanted.show == "served" else ~is_served)
        page = self._page(query, wanted)
        return Page([row[0] for row in page.items], page.total)

    def lab_log(self, lab_id: str) -> list[LabEvent]:
        query = select(LabEvent).filter_by(lab_id=lab_id).order_by(LabEvent.number.desc())
        return self._database.scalars(query.limit(50))

    def recent_runs(self, account_id: str) -> list[Run]:
        query = select(Run).filter_by(account_id=account_id).options(defer(Run.events))
        return self._database.scalars(query.order_by(Run.number.desc()).limit(20))

    def last_day(self) -> list[Hour]:
        first = (time.time() // 3600 - 23) * 3600
        hours = [Hour(start=first + 3600 * number) for number in range(24)]

        def hour_of(moment: Any) -> Any:
            return cast(moment - first, Integer) // 3600

        runs = select(hour_of(Run.created_at).label("hour"), Run.status, func.count())
        runs = runs.where(Run.created_at >= first).group_by("hour", Run.status)
        events = select(
            hour_of(LabEvent.at).label("hour"),
            LabEvent.kind,
            func.count(),
            func.avg(LabEvent.waited),
        )
        events = events.where(LabEvent.at >= first).group_by("hour", LabEvent.kind)
        with self._database.read() as session:
            for number, status, count in session.execute(runs):
                hour = hours[min(number, 23)]
                hour.runs += count
                hour.failures += count if status == RunStatus.INTERRUPTED else 0
            for number, kind, count, waited in session.execute(events):
                hour = hours[min(number, 23)]
                if kind == "started":
                    hour.labs, hour.waited = hour.labs + count, waited
                hour.failures += count if kind == "failed" else 0
        return hours

    def counts(self) -> tuple[int, dict[str, int], dict[str, int]]:
        """Accounts, learners' labs by state, and open runs by status."""
        labs = select(Lab.state, func.count()).where(Lab.account_id.is_not(None))
        runs = select(Run.status, func.count()).where(Run.status.in_(UNFINISHED))
        with self._database.read() as session:
            return (
                session.execute(select(func.count(Account.id))).scalar_one(),
                dict(session.execute(labs.group_by(Lab.state)).all()),
                dict(session.execute(runs.group_by(Run.status)).all()),
            )

    def _page(self, query: Select[*tuple[Any, ...]], wanted: Paging) -> Page[Any]:
        count = select(func.count()).select_from(query.order_by(None).subquery())
        window = query.limit(wanted.size).offset((wanted.page - 1) * wanted.size)
        with self._database.read() as session:
            return Page(list(session.execute(window)), session.execute(count).scalar_one())
