"""Starts a class's labs ahead of a lesson."""

import contextlib
import math
import time

from attrs import frozen
from sqlalchemy import func, select, update

from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.errors import N_, Refusal
from labrun_orchestrator.labs.hosts import Hosts
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import LabState
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Classroom, Lab, Member
from labrun_orchestrator.teaching.board import Boards
from labrun_orchestrator.teaching.classes import Classes

_MARGIN_SECONDS = 60
_CPU_SECONDS_PER_LAB = 5
"""For a container, a kernel and the usual imports. docs/performance.md has the measurement."""


@frozen
class Warming:
    """Warming up, now or as planned. Without a lesson, it is for the one the class is at."""

    _settings: Settings
    _database: Database
    _catalogue: Catalogue
    _classes: Classes
    _boards: Boards
    _labs: Labs
    _hosts: Hosts

    def minutes_ahead(self, classroom: Classroom) -> int:
        """How long before a lesson its labs must begin to start."""
        cores = sum(host.report.get("cores", 1) for host in self._hosts.running()) or 1
        seconds = _MARGIN_SECONDS + _CPU_SECONDS_PER_LAB * len(self._learners(classroom)) / cores
        # Any earlier, the first labs could be stopped as idle before the lesson begins.
        return math.ceil(min(seconds, self._settings.idle_seconds * 2 / 3) / 60)

    def plan(self, classroom: Classroom, moment: float, lesson_id: str | None) -> None:
        """Plans to have the class's labs ready at `moment`."""
        self._classes.require_in_session(classroom)
        self._boards.lesson_of(classroom, lesson_id)
        # A form's time has no seconds, so the present minute is not past.
        if moment < time.time() - 60:
            raise Refusal("time_past", N_("That time is in the past, so nothing was changed."))
        this = update(Classroom).filter_by(id=classroom.id)
        self._database.change(this.values(warm_at=moment, warm_lesson=lesson_id))

    def cancel(self, classroom: Classroom) -> None:
        self._database.change(update(Classroom).filter_by(id=classroom.id).values(warm_at=None))

    def warm_those_due(self) -> None:
        now = time.time()
        soon = select(Classroom).where(Classroom.warm_at < now + self._settings.idle_seconds + 60)
        for classroom in self._database.scalars(soon):
            ahead = (classroom.warm_at or 0) - now
            if ahead > 60 * self.minutes_ahead(classroom):
                continue
            this = update(Classroom).filter_by(id=classroom.id, warm_at=classroom.warm_at)
            # A lesson that passed while the platform was down is not warmed for afterwards.
            if self._database.change(this.values(warm_at=None)) and ahead > -3600:
                with contextlib.suppress(Refusal):
                    self.warm(classroom, self._planned_lesson(classroom))

    def ready_labs(self, classroom: Classroom) -> int:
        labs = select(func.count()).join_from(Lab, Member, Member.account_id == Lab.account_id)
        running = labs.where(Member.class_id == classroom.id, Lab.state == LabState.RUNNING)
        return self._database.scalar(running.where(Lab.warm_for.is_(None))) or 0

    def warm(self, classroom: Classroom, lesson_id: str | None) -> None:
        self._classes.require_in_session(classroom)
        lesson = self._boards.lesson_of(classroom, lesson_id)
        for account_id in self._learners(classroom):
            with contextlib.suppress(Refusal):  # One learner's dead host must not stop the rest.
                self._labs.start(account_id, warm_for=lesson.id)

    def _learners(self, classroom: Classroom) -> list[str]:
        members = select(Account.id).join(Member).where(Member.class_id == classroom.id)
        return self._database.scalars(members.where(~Account.disabled))

    def _planned_lesson(self, classroom: Classroom) -> str | None:
        """Gives its present id, or None where it has left the course since."""
        lesson_id = classroom.warm_lesson and self._catalogue.present_id(classroom.warm_lesson)
        return lesson_id if lesson_id in self._classes.course_of(classroom).lessons else None
