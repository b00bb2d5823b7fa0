"""The worker's side of the runs table. A run is claimed once, and ended once."""

import time
from dataclasses import dataclass

from labrun_lab.eventlog import Event
from sqlalchemy import bindparam, delete, func, select, update
from sqlalchemy.orm import Session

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

_OPEN_RUNS = (
    select(Run)
    .join(Lab, Lab.id == Run.lab_id)
    .where(Run.status.in_(OPEN), Run.lab_id == bindparam("lab_id"))
    .where(Lab.state == "running", Lab.launch_id == bindparam("launch_id"))
    .order_by(Run.number)
    .with_for_update(of=Run)
)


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
        first: dict[tuple[str, str], Run] = {}
        with self._database.write() as session:
            for run in session.scalars(_OPEN_RUNS, {"lab_id": lab_id, "launch_id": launch_id}):
                if run.status == "running" or (run.lesson, run.kind) not in first:
                    first[run.lesson, run.kind] = run
            for run in first.values():
                if run.status == "queued":
                    run.status, run.launch_id, run.started_at = "running", launch_id, time.time()
        return list(first.values())

    def announce(self, run: Run) -> None:
        self._bus.wake(run.account_id, "run", run.id)

    def save_so_far(self, run: Run, events: list[Event]) -> None:
        unfinished = update(Run).filter_by(id=run.id, status="running")
        self._database.change(unfinished.values(events=transcript.pack(events)))

    def end(self, run: Run, ending: Ending, events: list[Event], block: Block | None) -> bool:
        """Says whether other runs wait in this lab."""
        packed = transcript.pack(events)
        error = transcript.error_line(events) if ending.status == "failed" else None
        result = vars(ending) | {"error": error, "events": packed, "ended_at": time.time()}
        with self._database.write() as session:
            unfinished = update(Run).filter_by(id=run.id, status="running")
            ended = unfinished.values(**result, size=len(packed) + len(run.source))
            if session.connection().execute(ended).rowcount and run.block:
                self._record_progress(session, run, ending, error, block)
        self.announce(run)
        if len(packed) + len(run.source) > _LARGE:
            self.trim(run.account_id)
        waiting = select(Run.id).filter_by(status="queued", lab_id=run.lab_id).limit(1)
        with self._database.read() as session:
            return session.scalar(waiting) is not None

    def trim(self, account_id: str) -> None:
        """Keeps an account's stored runs within bounds. A block's latest result goes last."""
        is_latest = select(Progress.run_id).where(Progress.run_id == Run.id).exists()
        order = (is_latest.desc(), Run.number.desc())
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
        latest = {"run_id": run.id, "passed": passed, "trouble": problem, "at": now}
        insert = self._database.upsert(Progress).values(
            account_id=run.account_id,
            lesson=run.lesson,
            block=run.block,
            stuck_since=now if problem else None,
            **latest,
        )
        still_stuck = func.coalesce(Progress.stuck_since, now) if problem else None
        session.execute(
            insert.on_conflict_do_update(
                index_elements=["account_id", "lesson", "block"],
                set_=latest | {"stuck_since": still_stuck},
            )
        )
