"""Asking for a version's blocks to be run, and recording what that found. A worker runs them."""

import time

from attrs import frozen
from sqlalchemy import select, update

from labrun_orchestrator.lessons.model import Problem
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Version


@frozen
class CourseChecks:
    """The queue of checks, which is the `check_state` of each version."""

    _settings: Settings
    _database: Database

    def request(self, version_id: str) -> None:
        self._update(version_id, check_state="wanted", check_position=None, findings=[])

    def claim(self) -> str | None:
        """Gives the id of a version to check, which no other worker gets."""
        # No block takes this long, so the worker that was checking has gone.
        silent = Version.check_seen_at < time.time() - 2 * self._settings.run_seconds
        due = (Version.check_state == "wanted") | (Version.check_state == "running") & silent
        version_id = self._database.scalar(select(Version.id).where(due))
        claim = update(Version).filter_by(id=version_id).where(due)
        claim = claim.values(check_state="running", check_seen_at=time.time())
        return version_id if version_id and self._database.change(claim) else None

    def report(self, version_id: str, position: str) -> None:
        self._update(version_id, check_seen_at=time.time(), check_position=position)

    def finish(self, version_id: str, found: list[Problem]) -> None:
        self._update(version_id, check_state="done", findings=[it.model_dump() for it in found])

    def _update(self, version_id: str, **values: object) -> None:
        self._database.change(update(Version).filter_by(id=version_id).values(values))


def build_problem(log: str) -> Problem:
    errors = [line for line in log.splitlines() if line.lower().startswith("error")]
    cause = (errors or log.splitlines() or [""])[-1][:500]
    message = f"the packages could not be installed. {cause}"
    return Problem(severity="error", file="requirements.txt", line=None, message=message)
