"""The worker's side of the runs table. A run is claimed once, and ended once."""

import time
from dataclasses import dataclass
from typing import Any

from labrun_lab.eventlog import Event
from sqlalchemy import bindparam, case, delete, func, select, update
from sqlalchemy.orm import Session, aliased

from labrun_orchestrator.bus import Bus
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.judging import PASSES, judge
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.runs.trouble import trouble
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Lab, Progress, Run

MAX_KEPT_RUNS = 5000
_LARGE = 32 * 1024
_NOT_THE_CODES_DOING = {
    *("terminal_busy", "terminal_failed", "too_many_kernels", "too_many_terminals"),
    *("lab_failed", "lab_stopped", "host_disk_full", "host_down"),
}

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
_END = update(Run).where(Run.id == bindparam("run"), Run.status == "running").returning(Run.lesson)
_WAITING = select(Run.id).where(Run.status == "queued", Run.lab_id == bindparam("lab")).limit(1)


@dataclass(frozen=True)
class Ending:
    status: str
    exit_code: int | None = None
    reason: str | None = None
    kernel: str | None = None
    verdict: str | None = None
    hint: str | None = None
    folder: str | None = None
    shadowing: str | None = None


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
        packed = transcript.pack(events)
        self._database.change(unfinished.values(events=packed, size=len(packed) + len(run.source)))

    def end(
        self, run: Run, ending: Ending, events: list[Event], lesson: StoredLesson | None
    ) -> bool:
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
                if lesson_id := session.connection().scalar(_END, result):
                    run.lesson = lesson_id  # It may have been renamed meanwhile.
                    ended = Run(block=run.block, source=run.source, error=error, **vars(ending))
                    self._record_progress(session, run, ended, judge(ended, lesson) in PASSES)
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

    def _record_progress(self, session: Session, run: Run, ended: Run, passed: bool) -> None:
        error = ended.error
        if ended.status == "failed" and error is None:
            error = f"exit {ended.exit_code}"
        problem = None if passed else trouble(ended.reason, error, ended.verdict, ended.hint)
        now = time.time()
        latest: dict[str, Any] = {"run_id": run.id, "passed": passed, "trouble": problem, "at": now}
        latest["stuck_since"] = now if problem else None
        key = {"account_id": run.account_id, "lesson": run.lesson, "block": run.block}
        insert = self._database.upsert(Progress).values(**key, **latest)
        if problem:
            latest["stuck_since"] = func.coalesce(Progress.stuck_since, now)
        elif not passed:  # It has solved nothing.
            latest |= {"trouble": Progress.trouble, "stuck_since": Progress.stuck_since}
        was_cut_short = ended.status == "stopped" or ended.verdict == "not_run"
        if was_cut_short or ended.reason in _NOT_THE_CODES_DOING:
            # It says nothing about the code, so an earlier pass stands.
            latest["passed"] = Progress.passed
            for name in ("trouble", "stuck_since"):
                latest[name] = case((~Progress.passed, latest[name]))
        session.execute(insert.on_conflict_do_update(index_elements=list(key), set_=latest))
