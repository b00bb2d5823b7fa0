"""Classes: a teacher, one course, and the learners who chose to join."""

import contextlib
import secrets
import time

from attrs import frozen
from sqlalchemy import delete, func, select, update

from labrun_orchestrator import permissions, throttle
from labrun_orchestrator.bus import Bus
from labrun_orchestrator.courses.catalogue import Catalogue, StoredCourse
from labrun_orchestrator.errors import N_, Conflict, NotFound, Refusal, TooLarge
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.permissions import Permission
from labrun_orchestrator.states import LabState
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import (
    Account,
    Classroom,
    Course,
    Lab,
    Member,
    Note,
    Progress,
    Run,
    Version,
)

MAX_CLASSES = 200
MAX_MEMBERS = 1000
WARM_AHEAD = 5 * 60
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # None that a projector makes look alike.


def normal_code(typed: str) -> str:
    return "".join(filter(str.isalnum, typed)).upper()


def _new_code() -> str:
    return "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))


@frozen
class Classes:
    """Classes, their members, and teachers' notes."""

    _database: Database
    _bus: Bus
    _catalogue: Catalogue
    _labs: Labs
    _throttle: throttle.Throttle

    def create(self, teacher: Account, course: str, name: str) -> Classroom:
        permissions.require(teacher, Permission.TEACH)
        try:
            self._catalogue.course(course, teacher)
        except NotFound:
            raise NotFound(N_("That course is not published.")) from None
        if len(self.taught_by(teacher.id)) >= MAX_CLASSES:
            raise TooLarge("too_many_classes", N_("You have too many classes. Delete an old one."))
        classroom = Classroom(teacher_id=teacher.id, course=course, name=name, code=_new_code())
        with self._database.write() as session:
            session.add(classroom)
        return classroom

    def taught_by(self, teacher_id: str) -> list[tuple[Classroom, int]]:
        """Each with its number of learners."""
        size = select(func.count()).where(Member.class_id == Classroom.id).scalar_subquery()
        query = select(Classroom, size).filter_by(teacher_id=teacher_id)
        return [(c, n) for c, n in self._database.rows(query.order_by(Classroom.created_at.desc()))]

    def own(self, teacher: Account, class_id: str) -> Classroom:
        with self._database.read() as session:
            classroom = session.get(Classroom, class_id)
        return permissions.require_teacher_of(teacher, classroom)

    def is_published(self, classroom: Classroom) -> bool:
        published = select(Course.version_id).filter_by(name=classroom.course)
        return self._database.scalar(published) is not None

    def course_of(self, classroom: Classroom) -> StoredCourse:
        """As published. Off the site, the version that the class last ran, or else the newest."""
        with contextlib.suppress(NotFound):
            return self._catalogue.published(classroom.course)
        last_run = (
            select(Progress.run_id)
            .join(Member, Member.account_id == Progress.account_id)
            .where(Member.class_id == classroom.id)
            .where(Progress.lesson.startswith(f"{classroom.course}/", autoescape=True))
            .order_by(Progress.at.desc())
            .limit(1)
        )
        versions = select(Version.id).filter_by(course=classroom.course)
        with self._database.read() as session:
            used = session.scalar(select(Run.version_id).filter_by(id=last_run.scalar_subquery()))
            kept = session.scalars(versions.order_by(Version.created_at.desc())).all()
        if not kept:
            raise NotFound
        return self._catalogue.version(used if used in kept else kept[0])

    def renew_code(self, classroom: Classroom) -> None:
        self._database.change(update(Classroom).filter_by(id=classroom.id).values(code=_new_code()))

    def delete(self, classroom: Classroom) -> None:
        self._database.change(delete(Classroom).filter_by(id=classroom.id))

    def find(self, account_id: str, code: str) -> tuple[Classroom, Account] | None:
        """The class that has this code, and its teacher."""
        self._throttle.count(throttle.CODES_BY_ACCOUNT, account_id)
        query = select(Classroom, Account).join(Account).where(Classroom.code == normal_code(code))
        with self._database.read() as session:
            found = session.execute(query.where(permissions.holders(Permission.TEACH))).first()
        return (found[0], found[1]) if found else None

    def join(self, account_id: str, code: str, name: str) -> Classroom:
        if (found := self.find(account_id, code)) is None:
            raise Refusal(
                "bad_code", N_("No class has this code. Please check it with your teacher.")
            )
        classroom, _ = found
        others = [each for each, _ in self.members(classroom) if each.account_id != account_id]
        if len(others) >= MAX_MEMBERS:
            raise TooLarge("class_full", N_("This class is full."))
        joining = self._database.upsert(Member).values(
            class_id=classroom.id, account_id=account_id, name=name
        )
        key = ["class_id", "account_id"]
        self._database.change(
            joining.on_conflict_do_update(index_elements=key, set_={"name": name})
        )
        return classroom

    def leave(self, class_id: str, account_id: str) -> None:
        with self._database.write() as session:
            if (member := session.get(Member, (class_id, account_id))) is None:
                raise NotFound(N_("That learner is not in the class."))
            session.delete(member)
            session.execute(delete(Note).filter_by(class_id=class_id, account_id=account_id))

    def joined_by(self, account_id: str) -> list[Classroom]:
        query = select(Classroom).join(Member).where(Member.account_id == account_id)
        return self._database.scalars(query.order_by(Classroom.name))

    def members(self, classroom: Classroom) -> list[tuple[Member, str]]:
        """Each with their e-mail address, by name."""
        query = select(Member, Account.email).join(Account).where(Member.class_id == classroom.id)
        found = [(member, email) for member, email in self._database.rows(query)]
        return sorted(found, key=lambda each: (each[0].name.casefold(), each[1]))

    def send_note(
        self, classroom: Classroom, lesson_id: str, block: str, learners: list[str], text: str
    ) -> int:
        """Sends a note to those of `learners` who are members, in place of their last one there."""
        self._require_published(classroom)
        if self.course_of(classroom).lesson(lesson_id).content.block(block) is None:
            raise NotFound(N_("This block is no longer in the lesson."))
        reached = {member.account_id for member, _ in self.members(classroom)} & set(learners)
        place = {"class_id": classroom.id, "lesson": lesson_id, "block": block}
        with self._database.write() as session:
            session.execute(delete(Note).filter_by(**place).where(Note.account_id.in_(reached)))
            session.add_all(Note(account_id=each, text=text, **place) for each in reached)
        for account_id in reached:
            self._bus.wake(account_id, "note")
        return len(reached)

    def notes_for(self, account_id: str, lesson_id: str) -> list[Note]:
        query = select(Note).filter_by(account_id=account_id, lesson=lesson_id)
        return self._database.scalars(query.order_by(Note.created_at))

    def dismiss_note(self, account_id: str, note_id: str) -> None:
        if not self._database.change(delete(Note).filter_by(id=note_id, account_id=account_id)):
            raise NotFound

    def warm_at(self, classroom: Classroom, moment: float | None) -> None:
        """Plans to start the class's labs a few minutes before `moment`, or cancels that."""
        if moment is not None:
            self._require_published(classroom)
            # A form's time has no seconds, so the present minute is not past.
            if moment < time.time() - 60:
                raise Refusal("time_past", N_("That time is in the past, so nothing was changed."))
        self._database.change(update(Classroom).filter_by(id=classroom.id).values(warm_at=moment))

    def warm_those_due(self) -> None:
        due = select(Classroom).where(Classroom.warm_at < time.time() + WARM_AHEAD)
        classrooms = self._database.scalars(due)
        for classroom in classrooms:
            this = update(Classroom).filter_by(id=classroom.id, warm_at=classroom.warm_at)
            # A lesson that passed while the platform was down is not warmed for afterwards.
            in_time = time.time() - (classroom.warm_at or 0) < 3600
            claimed = self._database.change(this.values(warm_at=None))
            if claimed and in_time and self.is_published(classroom):
                self.warm(classroom)

    def ready_labs(self, classroom: Classroom) -> int:
        labs = select(func.count()).join_from(Lab, Member, Member.account_id == Lab.account_id)
        running = labs.where(Member.class_id == classroom.id, Lab.state == LabState.RUNNING)
        with self._database.read() as session:
            return session.execute(running).scalar_one()

    def warm(self, classroom: Classroom) -> None:
        self._require_published(classroom)
        enabled = select(Account.id).join(Member).where(Member.class_id == classroom.id)
        learners = self._database.scalars(enabled.where(~Account.disabled))
        for account_id in learners:
            with contextlib.suppress(Refusal):  # One learner's dead host must not stop the rest.
                self._labs.start(account_id, warm_for=classroom.course)

    def _require_published(self, classroom: Classroom) -> None:
        if not self.is_published(classroom):
            raise Conflict(
                "not_published", N_("This course is not published, so learners cannot open it.")
            )
