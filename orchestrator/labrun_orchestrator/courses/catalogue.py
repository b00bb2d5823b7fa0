"""Reading stored courses. A version never changes, so each is parsed once per process."""

import functools
import hashlib
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from labrun_orchestrator.courses.renames import Whereabouts
from labrun_orchestrator.errors import N_, NotFound, SignInNeeded
from labrun_orchestrator.lessons.model import Lesson
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Course, Version, VersionFile, VersionLesson

_PUBLISHED = select(Course.version_id).where(Course.name == bindparam("name"))


def requirements_digest(requirements: str) -> str:
    return hashlib.sha256(requirements.encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class StoredCourse:
    version: Version
    lessons: dict[str, Lesson]
    """By id, in order."""
    files: dict[str, VersionFile]
    """By their path in a learner's home."""
    withheld: list[Lesson]
    """Those that were found to be private after they were stored."""

    @property
    def name(self) -> str:
        return self.version.course

    @functools.cached_property
    def modules(self) -> dict[str, list[str]]:
        """Lesson ids by module."""
        modules: dict[str, list[str]] = {}
        for lesson_id, lesson in self.lessons.items():
            modules.setdefault(lesson.module, []).append(lesson_id)
        return modules

    def lesson(self, lesson_id: str) -> "StoredLesson":
        if lesson_id not in self.lessons:
            raise NotFound
        return StoredLesson(lesson_id, self, self.lessons[lesson_id])


@dataclass(frozen=True)
class StoredLesson:
    id: str
    course: StoredCourse
    content: Lesson

    @property
    def language(self) -> str | None:
        return self.content.language or self.course.version.language

    @property
    def following(self) -> "StoredLesson | None":
        later = list(self.course.lessons)[list(self.course.lessons).index(self.id) + 1 :]
        return self.course.lesson(later[0]) if later else None

    @property
    def workdir(self) -> str:
        """Relative to the home."""
        return f"{self.course.name}/{self.content.workdir}".rstrip("/")


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.version = functools.lru_cache(maxsize=256)(self._load)

    def courses(self, *, signed_in: bool) -> list[StoredCourse]:
        with self._database.read() as session:
            ids = session.scalars(select(Course.version_id).order_by(Course.name)).all()
        published = [self.version(version_id) for version_id in ids if version_id]
        return [each for each in published if signed_in or each.version.visibility == "public"]

    def course(self, name: str, *, signed_in: bool) -> StoredCourse:
        with self._database.read() as session:
            version_id = session.scalar(_PUBLISHED, {"name": name})
        if version_id is None:
            raise NotFound
        course = self.version(version_id)
        if not signed_in and course.version.visibility != "public":
            raise SignInNeeded("sign_in_needed", N_("Please sign in first."))
        return course

    def lesson(self, lesson_id: str, *, signed_in: bool = True) -> StoredLesson:
        """A lesson that was renamed is also found by its earlier id, until another takes that."""
        course = self.course(lesson_id.partition("/")[0], signed_in=signed_in)
        if lesson_id not in course.lessons:
            whereabouts = Whereabouts(**self._database.option(Whereabouts.option(course.name)))
            lineage = whereabouts.left_by.get(lesson_id.partition("/")[2])
            ids = (now for now, lesson in course.lessons.items() if lesson.lineage == lineage)
            lesson_id = next(ids, lesson_id)
        return course.lesson(lesson_id)

    def find(self, lesson_id: str) -> StoredLesson | None:
        """As `lesson` for somebody who is signed in, but None if it is not published."""
        try:
            return self.lesson(lesson_id)
        except NotFound:
            return None

    def present_id(self, lesson_id: str) -> str:
        """The id under which learners' work in that lesson is stored now."""
        lesson = self.find(lesson_id)
        return lesson.id if lesson else lesson_id

    def asset(self, course: StoredCourse, sha256: str) -> VersionFile:
        with self._database.read() as session:
            if (file := session.get(VersionFile, (course.version.id, "asset", sha256))) is None:
                raise NotFound
        return file

    def _load(self, version_id: str) -> StoredCourse:
        documents = select(VersionLesson.document).filter_by(version_id=version_id)
        data = select(VersionFile).filter_by(version_id=version_id, role="data")
        with self._database.read() as session:
            if (version := session.get(Version, version_id)) is None:
                raise NotFound
            stored = session.scalars(documents.order_by(VersionLesson.position)).all()
            files = {f"{version.course}/{file.path}": file for file in session.scalars(data)}
        lessons = [Lesson.model_validate_json(document) for document in stored]
        shown = {f"{version.course}/{it.path}": it for it in lessons if not it.withheld}
        return StoredCourse(version, shown, files, [it for it in lessons if it.withheld])
