"""Where a class stands. Every query here is confined to its members and its course."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from attrs import frozen
from pydantic import BaseModel, Field, computed_field
from sqlalchemy import Select, func, select

from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import N_
from labrun_orchestrator.languages import translate
from labrun_orchestrator.learning.work import OWN_PREFIX
from labrun_orchestrator.states import UNFINISHED
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Classroom, Member, Progress, Run
from labrun_orchestrator.teaching.classes import Classes
from labrun_orchestrator.teaching.members import Members, Person
from labrun_orchestrator.teaching.spreadsheets import as_csv

Mark = Literal["unreached", "running", "passed", "failed"]

OWN_CELLS = "own"


class BoardRow(BaseModel):
    """One learner's marks in a lesson."""

    id: str
    name: str = Field(description="With a number or an address, if another has the same")
    email: str
    student_number: str | None
    marks: list[Mark]
    stuck_since: float | None
    stuck_in_own_cell: bool


class BlockCounts(BaseModel):
    """How many learners have passed a block, and how many are stuck at it."""

    passed: int
    failed: int


class Group(BaseModel):
    """Learners with the same trouble at the same block."""

    block: str = Field(description="`own` for cells of their own")
    number: int | None
    trouble: str
    learners: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        """The same for as long as the group lasts, whoever is in it."""
        return hashlib.sha256(f"{self.block} {self.trouble}".encode()).hexdigest()[:12]


class Board(BaseModel):
    """Where every learner of a class stands in one lesson."""

    lesson: str
    blocks: list[str]
    learners: list[BoardRow]
    groups: list[Group]


@dataclass(frozen=True)
class Troubles:
    """Who is stuck in a lesson, and on what."""

    groups: list[Group]
    """The largest first."""
    since: dict[str, float]
    """By learner: when they got stuck at the first block that still holds them up."""
    own_cells: dict[tuple[str, str], str]
    """By learner and trouble: the cell of their own in which they have it."""

    def places(self, block: str, learners: list[str], group_id: str | None) -> dict[str, str]:
        """Gives where a note appears for each of some learners, and of those now in a group."""
        group = next((each for each in self.groups if each.id == group_id), None)
        everybody = {*learners, *(group.learners if group else ())}
        if block != OWN_CELLS:
            return dict.fromkeys(everybody, block)
        trouble = group.trouble if group else None
        cells = sorted(self.own_cells.items(), key=lambda each: each[0][1] == trouble)
        return {learner: cell for (learner, _), cell in cells if learner in everybody}


@frozen
class Boards:
    """The queries behind a teacher's board."""

    _database: Database
    _classes: Classes
    _members: Members

    def lesson_of(self, classroom: Classroom, lesson_id: str | None) -> StoredLesson:
        """A lesson of the class's course: by default where it last worked, or else the first."""
        course = self._classes.course_of(classroom)
        if lesson_id:
            return course.lesson(lesson_id)
        latest = in_class(select(Progress.lesson), classroom, course.lessons)
        latest = latest.order_by(Progress.at.desc())
        return course.lesson(
            self._database.scalar(latest.limit(1)) or next(iter(course.lessons), "")
        )

    def board(self, classroom: Classroom, lesson: StoredLesson) -> Board:
        """Gives the board of the whole class."""
        stuck = self.troubles(classroom, lesson)
        return Board(
            lesson=lesson.id,
            blocks=[block.id for block in lesson.content.blocks],
            learners=self.rows(lesson, ranked(self._members.of(classroom), stuck), stuck),
            groups=stuck.groups,
        )

    def troubles(self, classroom: Classroom, lesson: StoredLesson) -> Troubles:
        numbers = {block.id: number for number, block in enumerate(lesson.content.blocks, 1)}
        failed = select(Progress.account_id, Progress.block, Progress.trouble, Progress.stuck_since)
        failed = in_class(failed, classroom, [lesson.id]).where(~Progress.passed)
        stuck: dict[str, float] = {}
        grouped: dict[tuple[str, str], set[str]] = defaultdict(set)
        own_cells: dict[tuple[str, str], str] = {}
        for learner, block, trouble, since in self._database.rows(failed):
            is_own = block.startswith(OWN_PREFIX)
            if (is_own or block in numbers) and trouble and since:
                stuck[learner] = min(since, stuck.get(learner, since))
                grouped[OWN_CELLS if is_own else block, trouble].add(learner)
                if is_own:
                    own_cells[learner, trouble] = block
        groups = [
            Group(
                block=block, number=numbers.get(block), trouble=trouble, learners=sorted(learners)
            )
            for (block, trouble), learners in grouped.items()
        ]
        groups.sort(key=lambda group: (-len(group.learners), group.number or 0, group.trouble))
        return Troubles(groups, stuck, own_cells)

    def counts(self, classroom: Classroom, lesson: StoredLesson) -> list[BlockCounts]:
        """Gives the board without its learners."""
        sums = func.count().filter(Progress.passed), func.count(Progress.stuck_since)
        query = in_class(select(Progress.block, *sums), classroom, [lesson.id])
        found = {
            block: BlockCounts(passed=passed, failed=failed)
            for block, passed, failed in self._database.rows(query.group_by(Progress.block))
        }
        nobody = BlockCounts(passed=0, failed=0)
        return [found.get(block.id, nobody) for block in lesson.content.blocks]

    def rows(self, lesson: StoredLesson, people: list[Person], stuck: Troubles) -> list[BoardRow]:
        """The board's rows for these members of a class."""
        ids = [person.id for person in people]
        passed = select(Progress.account_id, Progress.block).where(
            Progress.account_id.in_(ids), Progress.lesson == lesson.id, Progress.passed
        )
        running = select(Run.account_id, Run.block).where(
            Run.account_id.in_(ids), Run.lesson == lesson.id, Run.status.in_(UNFINISHED)
        )
        marks: dict[tuple[str, str | None], Mark] = {
            (learner, group.block): "failed" for group in stuck.groups for learner in group.learners
        }
        with self._database.read() as session:
            marks |= dict.fromkeys(session.execute(passed).all(), "passed")
            marks |= dict.fromkeys(session.execute(running).all(), "running")
        blocks = [block.id for block in lesson.content.blocks]
        return [
            BoardRow(
                id=person.id,
                name=person.label,
                email=person.email,
                student_number=person.student_number,
                marks=[marks.get((person.id, block), "unreached") for block in blocks],
                stuck_since=stuck.since.get(person.id),
                stuck_in_own_cell=(person.id, OWN_CELLS) in marks,
            )
            for person in people
        ]

    def progress_of(self, account_id: str, lesson: StoredLesson) -> dict[str, Progress]:
        """Gives a member's progress in a lesson, by block."""
        results = select(Progress).filter_by(account_id=account_id, lesson=lesson.id)
        return {each.block: each for each in self._database.scalars(results)}

    def progress_csv(self, classroom: Classroom, language: str, separator: str) -> bytes:
        """Gives a table for Excel: in whole numbers, as it reads `3/5` as a date."""
        course = self._classes.course_of(classroom)
        blocks = {
            (key, block.id) for key, lesson in course.lessons.items() for block in lesson.blocks
        }
        passed = select(Progress.account_id, Progress.lesson, Progress.block).where(Progress.passed)
        rows = self._database.rows(in_class(passed, classroom, course.lessons))
        done = Counter((who, lesson) for who, lesson, block in rows if (lesson, block) in blocks)
        headings = [translate(language, each) for each in (N_("Name"), N_("E-mail address"))]
        headings += [f"{lesson.title} ({len(lesson.blocks)})" for lesson in course.lessons.values()]
        total = translate(language, N_("Total"))
        headings += [f"{total} ({len(blocks)})"]
        people = self._members.of(classroom)
        # Last, and only where there are any, so that the other columns stay where they were.
        has_numbers = any(person.student_number for person in people)
        headings += [translate(language, N_("Student number"))] * has_numbers
        table: list[Sequence[str | float]] = [headings]
        for person in people:
            counts = [done[person.id, lesson_id] for lesson_id in course.lessons]
            number = [person.student_number or ""] * has_numbers
            table.append([person.name, person.email, *counts, sum(counts), *number])
        return as_csv(table, separator)


def ranked(people: list[Person], stuck: Troubles) -> list[Person]:
    """Those who have been stuck longest come first."""
    return sorted(people, key=lambda person: stuck.since.get(person.id, float("inf")))


def in_class[*Ts](
    query: Select[*Ts], classroom: Classroom, lessons: Collection[str]
) -> Select[*Ts]:
    joined = query.join(Member, Member.account_id == Progress.account_id)
    return joined.where(Member.class_id == classroom.id, Progress.lesson.in_(lessons))
