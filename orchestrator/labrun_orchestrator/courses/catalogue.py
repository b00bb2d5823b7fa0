"""Reading stored courses. A version never changes, so each is parsed once per process."""

import contextlib
import functools
import itertools
from dataclasses import dataclass, replace

from labrun_lab.protocol.messages import LessonContext
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from labrun_orchestrator import permissions
from labrun_orchestrator.courses import needs, standing
from labrun_orchestrator.courses.renames import LessonPaths
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.lessons.model import Environment, Lesson
from labrun_orchestrator.lessons.network import Network, spelled_out
from labrun_orchestrator.permissions import Permission, Reach
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Course, Version, VersionFile, VersionLesson

_PUBLISHED = select(Course.version_id).where(Course.name == bindparam("name"))


def environment_of(version: Version) -> Environment:
    stored = version.environment or {"file": "requirements.txt"}  # Schema 0001 knew no other.
    return Environment(**stored, pip=version.requirements or "")


def build_digests(version: Version) -> list[str]:
    """Names what each host has to make for a version: its packages, and its shared data."""
    environment = environment_of(version)
    return list(filter(None, (environment.digest if environment else None, version.shared_digest)))


def stored_lessons(session: Session, version_id: str | None) -> list[Lesson]:
    documents = select(VersionLesson.document).filter_by(version_id=version_id)
    stored = session.scalars(documents.order_by(VersionLesson.position))
    return [Lesson.model_validate_json(document) for document in stored]


@dataclass(frozen=True, eq=False)
class StoredCourse:
    """One version of a course as it was stored, or the part of it that is open to a reader."""

    version: Version
    lessons: dict[str, Lesson]
    """By id, in order."""
    files: dict[str, VersionFile]
    """By their path in a learner's home."""
    shared: dict[str, VersionFile]
    """Likewise. There they are links to the host's one copy."""
    withheld: list[Lesson]
    """Those that were found to be private after they were stored."""
    closed: frozenset[str] = frozenset()
    """The ids of the lessons that this part leaves out."""

    @property
    def name(self) -> str:
        return self.version.course

    @functools.cached_property
    def environment(self) -> Environment:
        return environment_of(self.version)

    @functools.cached_property
    def network(self) -> Network:
        if self.version.network:
            return Network(**self.version.network)
        # Before schema 0004 no rules were stored, but the blocks were.
        blocks = (block for lesson in self.lessons.values() for block in lesson.blocks)
        return Network(urls=[url for block in blocks for url in spelled_out(block.solved_source)])

    @functools.cached_property
    def parts(self) -> list[tuple[str, list[str]]]:
        """Each run of lessons under one heading, with their ids."""
        runs = itertools.groupby(self.lessons, lambda each: self.lessons[each].part_title)
        return [(title, list(ids)) for title, ids in runs]

    @functools.cached_property
    def lessons_by_file(self) -> dict[str, set[str]]:
        return needs.lessons_by_file(self.lessons, [*self.files.values(), *self.shared.values()])

    def without(self, closed: frozenset[str]) -> StoredCourse:
        """Leaves out some lessons, and the data that is only for them."""
        lessons = {key: lesson for key, lesson in self.lessons.items() if key not in closed}

        def needed(files: dict[str, VersionFile]) -> dict[str, VersionFile]:
            return {
                path: file
                for path, file in files.items()
                if not closed.issuperset(self.lessons_by_file[file.path] or self.lessons)
            }

        files, shared = needed(self.files), needed(self.shared)
        return replace(self, lessons=lessons, files=files, shared=shared, closed=closed)

    def lesson(self, lesson_id: str) -> StoredLesson:
        if lesson_id not in self.lessons:
            raise NotFound
        return StoredLesson(lesson_id, self, self.lessons[lesson_id])


@dataclass(frozen=True)
class StoredLesson:
    """A lesson in one version of its course."""

    id: str
    course: StoredCourse
    content: Lesson

    @property
    def language(self) -> str | None:
        return self.content.language or self.course.version.language

    @property
    def next_lesson(self) -> StoredLesson | None:
        later = list(self.course.lessons)[list(self.course.lessons).index(self.id) + 1 :]
        return self.course.lesson(later[0]) if later else None

    @property
    def workdir(self) -> str:
        """Relative to the home."""
        return f"{self.course.name}/{self.content.workdir}".rstrip("/")

    @property
    def siblings(self) -> list[str]:
        """The ids of the lessons in its part."""
        return next(ids for _, ids in self.course.parts if self.id in ids)

    def context(self, language: str, block_id: str | None = None) -> LessonContext:
        """A cell that is no block of the author's is in the lesson's main language."""
        block = self.content.block(block_id)
        is_cell = block is not None and block.kind == "cell"
        cell_language = block.language if block and is_cell else self.content.cell_language
        return LessonContext(
            lesson=self.id,
            workdir=self.workdir,
            language=language,
            cell_language=cell_language,
            kernel=self.content.kernel if self.course.environment.conda else None,
            database=self.content.database if cell_language == "sql" else None,
        )


class Catalogue:
    """The courses, as each reader may see them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.version = functools.lru_cache(maxsize=256)(self._load)
        self._without = functools.lru_cache(maxsize=256)(StoredCourse.without)

    def courses(self, reader: Account | None) -> list[StoredCourse]:
        rows = self._database.rows(standing.ALL_COURSES, {"reader": reader and reader.id})
        return [course for row in rows if (course := self._readable(row, reader))]

    def course(self, name: str, reader: Account | None) -> StoredCourse:
        return self._require_readable(self._standing(name, reader), reader)

    def is_for_classes(self, course: StoredCourse) -> bool:
        restricted = bool(
            self._database.scalar(select(Course.restricted).filter_by(name=course.name))
        )
        return permissions.visibility_of(course.version, restricted=restricted) == "classes"

    def next_opening(self, course: StoredCourse, reader: Account | None) -> float | None:
        """When the first of the lessons that are closed to this reader opens, if any has a time."""
        if not (course.closed and reader):
            return None
        whole = self.version(course.version.id)
        times = self._opening_times(whole, self._standing(course.name, reader), reader)
        return min(filter(None, (times[each] for each in course.closed)), default=None)

    def lesson(self, lesson_id: str, reader: Account | None) -> StoredLesson:
        return self._lesson_in(self.course(lesson_id.partition("/")[0], reader), lesson_id)

    def find(self, lesson_id: str, reader: Account) -> StoredLesson | None:
        """As `lesson`, but gives None where that is not found."""
        with contextlib.suppress(NotFound):
            return self.lesson(lesson_id, reader)
        return None

    def all_published(self) -> list[StoredCourse]:
        """Gives every published course. This and `published` are for the platform's own use."""
        ids = self._database.scalars(select(Course.version_id).order_by(Course.name))
        return [self.version(version_id) for version_id in ids if version_id]

    def published(self, name: str) -> StoredCourse:
        version_id = self._database.scalar(_PUBLISHED, {"name": name})
        if version_id is None:
            raise NotFound
        return self.version(version_id)

    def present_id(self, lesson_id: str) -> str:
        """Gives the id under which learners' work in that lesson is stored now."""
        with contextlib.suppress(NotFound):
            return self._lesson_in(self.published(lesson_id.partition("/")[0]), lesson_id).id
        return lesson_id

    def asset(self, name: str, sha256: str, reader: Account | None) -> VersionFile:
        """Gives a file that an open lesson links to. An author gets those of any version."""
        files = select(VersionFile).filter_by(sha256=sha256)
        row = self._standing(name, reader)
        if permissions.may_author(reader, is_author=bool(row.author)):
            files = files.join(Version).where(Version.course == name)
        else:
            course = self._require_readable(row, reader)
            if course.closed and not any(sha256 in it.assets for it in course.lessons.values()):
                raise NotFound
            linkable = VersionFile.role.in_(("asset", "shared"))
            files = files.filter_by(version_id=course.version.id).where(linkable)
        if (file := self._database.scalar(files)) is None:
            raise NotFound
        return file

    def _standing(self, name: str, reader: Account | None) -> standing.CourseRow:
        wanted = {"name": name, "reader": reader and reader.id}
        if not (rows := self._database.rows(standing.ONE_COURSE, wanted)):
            raise NotFound
        return rows[0]

    def _require_readable(self, row: standing.CourseRow, reader: Account | None) -> StoredCourse:
        if course := self._readable(row, reader):
            return course
        # Nothing may tell that a course for classes exists, not even a call to sign in.
        if row.version_id and not self.is_for_classes(self.version(row.version_id)):
            permissions.require(reader, Permission.LEARN)
        raise NotFound

    def _readable(self, row: standing.CourseRow, reader: Account | None) -> StoredCourse | None:
        ties = standing.standing_in(row)
        if row.previewed and permissions.may_author(reader, is_author=ties.is_author):
            return self.version(row.previewed)
        # Strangers' courses are not loaded, or a school's would push each other out of the cache.
        is_hidden = row.restricted and not permissions.reach(reader, ties, offered=False)
        if row.version_id is None or is_hidden:
            return None
        course = self.version(row.version_id)
        offered = permissions.is_offered(reader, course.version, restricted=row.restricted)
        reach = permissions.reach(reader, ties, offered=offered)
        if reader and reach == Reach.OPENED:
            times = self._opening_times(course, row, reader)
            if closed := frozenset(key for key, at in times.items() if not standing.is_open(at)):
                return self._without(course, closed)
        return course if reach else None

    def _opening_times(
        self, course: StoredCourse, row: standing.CourseRow, reader: Account
    ) -> dict[str, float | None]:
        def lineages_of(version_id: str | None) -> list[str]:
            lessons = (self.version(version_id) if version_id else course).lessons
            return [lesson.lineage for lesson in lessons.values()]

        tie = standing.standing_in(row).as_learner
        times = standing.opening_times(self._database, reader.id, course.name, tie, lineages_of)
        return {key: times.get(lesson.lineage) for key, lesson in course.lessons.items()}

    def _lesson_in(self, course: StoredCourse, lesson_id: str) -> StoredLesson:
        """Finds a renamed lesson by its earlier id too, until another lesson takes that."""
        if lesson_id not in course.lessons:
            paths = LessonPaths(**self._database.option(LessonPaths.option(course.name)))
            lineage = paths.left_by.get(lesson_id.partition("/")[2])
            ids = (now for now, lesson in course.lessons.items() if lesson.lineage == lineage)
            lesson_id = next(ids, lesson_id)
        return course.lesson(lesson_id)

    def _load(self, version_id: str) -> StoredCourse:
        for_labs = VersionFile.role.in_(("data", "shared"))
        data = select(VersionFile).filter_by(version_id=version_id).where(for_labs)
        with self._database.read() as session:
            if (version := session.get(Version, version_id)) is None:
                raise NotFound
            lessons = stored_lessons(session, version_id)
            files: dict[str, dict[str, VersionFile]] = {"data": {}, "shared": {}}
            for file in session.scalars(data):
                files[file.role][f"{version.course}/{file.path}"] = file
        shown = {f"{version.course}/{it.path}": it for it in lessons if not it.withheld}
        withheld = [it for it in lessons if it.withheld]
        return StoredCourse(version, shown, files["data"], files["shared"], withheld)
