"""The worker's side of the runs table. A run is claimed once, and ended once."""

import time
from dataclasses import dataclass
from typing import Any

from labrun_lab.eventlog import Event
from sqlalchemy import bindparam, delete, func, select, update
from sqlalchemy.orm import Session, aliased

from labrun_orchestrator.bus import Bus
from labrun_orchestrator.lessons.model import Block
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.runs.trouble import trouble
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Lab, Progress, Run

MAX_KEPT_RUNS = 5000
_LARGE = 32 * 1024

IS_LATEST = select(Progress.run_id).where(Progress.run_id == Run.id).exists()
"""Whether a run is its block's latest result."""

_FIRST_IN_LINE = (
    select(func.min((_other := aliased(Run)).number))
    .where(_other.status.in_(OPEN), _other.lab_id == bindparam("lab"))
    .group_by(_other.lesson, _other.kind)
)
_STILL_WANTED = select(Lab.id).filter_by(
    id=bindparam("lab"), launch_id=bindparam("launch"), state="running"
)
_CLAIM = (
    update(Run)
    .where(Run.number.in_(_FIRST_IN_LINE), Run.status.in_(OPEN), _STILL_WANTED.exists())
    .values(status="running", launch_id=bindparam("launch"))
    .values(started_at=func.coalesce(Run.started_at, bindparam("now")))
    .returning(*Run.__table__.columns)
)
_END = update(Run).where(Run.id == bindparam("run"), Run.status == "running").returning(Run.number)
_WAITING = select(Run.id).where(Run.status == "queued", Run.lab_id == bindparam("lab")).limit(1)


@dataclass(frozen=True)
class Ending:
    status: str
    exit_code: int | None = None
    reason: str | None = None
    kernel: str | None = None
    verdict: str | None = None
    hint: str | None = None


class Ledger:
    def __init__(self, settings: Settings, database: Database, bus: Bus) -> None:
        self._settings = settings
        self._database = database
        self._bus = bus

    def claim(self, lab_id: str, launch_id: str) -> list[Run]:
        """Starts the first run in line for each shell and kernel, and gives all that are running.

        The launch is recorded before the hand-over, so no other launch will ever repeat the run.
        """
        wanted = {"lab": lab_id, "launch": launch_id, "now": time.time()}
        with self._database.one_statement() as connection:
            return [Run(**row) for row in connection.execute(_CLAIM, wanted).mappings()]

    def announce(self, run: Run) -> None:
        self._bus.wake(run.account_id, "run", run.id)

    def restart_clock(self, run: Run) -> None:
        self._database.change(update(Run).filter_by(id=run.id).values(started_at=run.started_at))

    def save_so_far(self, run: Run, events: list[Event]) -> None:
        unfinished = update(Run).filter_by(id=run.id, status="running")
        self._database.change(unfinished.values(events=transcript.pack(events)))

    def end(self, run: Run, ending: Ending, events: list[Event], block: Block | None) -> bool:
        """Says whether other runs wait in this lab."""
        packed = transcript.pack(events)
        error = transcript.error_line(events) if ending.status == "failed" else None
        result = vars(ending) | {"error": error, "events": packed, "ended_at": time.time()}
        result |= {"run": run.id, "size": len(packed) + len(run.source)}
        if run.block is None:
            with self._database.one_statement() as connection:
                connection.execute(_END, result).close()
        else:
            with self._database.write() as session:
                if session.connection().execute(_END, result).first():
                    self._record_progress(session, run, ending, error, block)
        self.announce(run)
        if len(packed) + len(run.source) > _LARGE:
            self.trim(run.account_id)
        with self._database.read() as session:
            return session.scalar(_WAITING, {"lab": run.lab_id}) is not None

    def trim(self, account_id: str) -> None:
        """Keeps an account's stored runs within bounds. A block's latest result goes last."""
        order = (IS_LATEST.desc(), Run.number.desc())
        ranked = (
            select(
                Run.number,
                func.sum(Run.size).over(order_by=order).label("size"),
                func.row_number().over(order_by=order).label("rank"),
            )
            .where(Run.account_id == account_id, Run.ended_at.is_not(None))
            .subquery()
        )
        beyond = (ranked.c.size > self._settings.stored_output_mb * MB) | (
            ranked.c.rank > MAX_KEPT_RUNS
        )
        newest = select(func.max(Run.number)).filter_by(account_id=account_id).scalar_subquery()
        surplus = select(ranked.c.number).where(beyond, ranked.c.number != newest)
        self._database.change(delete(Run).where(Run.number.in_(surplus)))

    def _record_progress(
        self, session: Session, run: Run, ending: Ending, error: str | None, block: Block | None
    ) -> None:
        meant_to_fail = (
            block is not None and block.raises and ending.status == "failed" and not ending.reason
        )
        passed = meant_to_fail or (
            ending.status == "succeeded" and ending.verdict in (None, "passed")
        )
        if ending.status == "failed" and error is None:
            error = f"exit {ending.exit_code}"
        problem = None if passed else trouble(ending.reason, error, ending.verdict, ending.hint)
        now = time.time()
        latest: dict[str, Any] = {"run_id": run.id, "passed": passed, "trouble": problem, "at": now}
        insert = self._database.upsert(Progress).values(
            account_id=run.account_id,
            lesson=run.lesson,
            block=run.block,
            stuck_since=now if problem else None,
            **latest,
        )
        still_stuck: Any = func.coalesce(Progress.stuck_since, now) if problem else None
        if not passed and not problem:  # A run that was stopped has solved nothing.
            latest["trouble"], still_stuck = Progress.trouble, Progress.stuck_since
        session.execute(
            insert.on_conflict_do_update(
                index_elements=["account_id", "lesson", "block"],
                set_=latest | {"stuck_since": still_stuck},
            )
        )
