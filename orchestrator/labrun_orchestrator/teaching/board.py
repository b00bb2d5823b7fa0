"""Where a class stands. Every query here is confined to its members and its course."""

import csv
import hashlib
import io
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal, TypeVarTuple

from attrs import frozen
from pydantic import BaseModel, computed_field
from sqlalchemy import Select, select

from labrun_orchestrator.courses.catalogue import StoredCourse, StoredLesson
from labrun_orchestrator.errors import N_
from labrun_orchestrator.languages import translate
from labrun_orchestrator.states import UNFINISHED
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Classroom, Member, Progress, Run
from labrun_orchestrator.teaching.classes import Classes

Ts = TypeVarTuple("Ts")
Mark = Literal["unreached", "running", "passed", "failed"]

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class BoardRow(BaseModel):
    """One learner's marks in a lesson."""

    id: str
    name: str
    email: str
    marks: list[Mark]
    stuck_since: float | None


class Group(BaseModel):
    """Learners with the same trouble at the same block."""

    block: str
    number: int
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


@frozen
class Boards:
    """The queries behind a teacher's board."""

    _database: Database
    _classes: Classes

    def lesson_of(self, classroom: Classroom, lesson_id: str) -> StoredLesson:
        """A lesson of the class's course: by default where it last worked, or else the first."""
        course = self._classes.course_of(classroom)
        if lesson_id:
            return course.lesson(lesson_id)
        latest = _in_class(select(Progress.lesson), classroom, course).order_by(Progress.at.desc())
        return course.lesson(
            self._database.scalar(latest.limit(1)) or next(iter(course.lessons), "")
        )

    def board(self, classroom: Classroom, lesson: StoredLesson) -> Board:
        """Gives the board of the whole class."""
        stuck = self.troubles(classroom, lesson)
        return Board(
            lesson=lesson.id,
            blocks=[block.id for block in lesson.content.blocks],
            learners=self.rows(lesson, ranked(self._classes.members(classroom), stuck), stuck),
            groups=stuck.groups,
        )

    def troubles(self, classroom: Classroom, lesson: StoredLesson) -> Troubles:
        numbers = {block.id: number for number, block in enumerate(lesson.content.blocks, 1)}
        failed = select(Progress.account_id, Progress.block, Progress.trouble, Progress.stuck_since)
        failed = _in_class(failed, classroom, lesson.course)
        failed = failed.where(Progress.lesson == lesson.id, ~Progress.passed)
        stuck: dict[str, float] = {}
        grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
        for learner, block, trouble, since in self._database.rows(failed):
            if block in numbers and trouble and since:
                stuck[learner] = min(since, stuck.get(learner, since))
                grouped[block, trouble].append(learner)
        groups = [
            Group(block=block, number=numbers[block], trouble=trouble, learners=sorted(learners))
            for (block, trouble), learners in grouped.items()
        ]
        groups.sort(key=lambda group: (-len(group.learners), group.number, group.trouble))
        return Troubles(groups, stuck)

    def rows(
        self, lesson: StoredLesson, members: list[tuple[Member, str]], stuck: Troubles
    ) -> list[BoardRow]:
        """The board's rows for these members of a class."""
        ids = [member.account_id for member, _ in members]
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
                id=member.account_id,
                name=member.name,
                email=email,
                marks=[marks.get((member.account_id, block), "unreached") for block in blocks],
                stuck_since=stuck.since.get(member.account_id),
            )
            for member, email in members
        ]

    def progress_of(self, member: Member, lesson: StoredLesson) -> dict[str, Progress]:
        """Gives a member's progress in a lesson, by block."""
        results = select(Progress).filter_by(account_id=member.account_id, lesson=lesson.id)
        return {each.block: each for each in self._database.scalars(results)}

    def progress_csv(self, classroom: Classroom, language: str, separator: str) -> bytes:
        """Gives a table for Excel: with a BOM, and whole numbers, as it reads `3/5` as a date."""
        course = self._classes.course_of(classroom)
        blocks = {
            (key, block.id) for key, lesson in course.lessons.items() for block in lesson.blocks
        }
        passed = select(Progress.account_id, Progress.lesson, Progress.block).where(Progress.passed)
        rows = self._database.rows(_in_class(passed, classroom, course))
        done = Counter((who, lesson) for who, lesson, block in rows if (lesson, block) in blocks)
        writer = csv.writer(
            text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC
        )
        headings = [translate(language, each) for each in (N_("Name"), N_("E-mail address"))]
        headings += [f"{lesson.title} ({len(lesson.blocks)})" for lesson in course.lessons.values()]
        total = translate(language, N_("Total"))
        writer.writerow(map(_as_text, [*headings, f"{total} ({len(blocks)})"]))
        for member, email in self._classes.members(classroom):
            counts = [done[member.account_id, lesson_id] for lesson_id in course.lessons]
            writer.writerow([_as_text(member.name), _as_text(email), *counts, sum(counts)])
        return text.getvalue().encode("utf-8-sig")


def ranked(members: list[tuple[Member, str]], stuck: Troubles) -> list[tuple[Member, str]]:
    """Those who have been stuck longest come first."""
    return sorted(members, key=lambda each: stuck.since.get(each[0].account_id, float("inf")))


def _as_text(cell: str) -> str:
    # An Excel that expects the other separator would start a new cell at this one.
    cell = re.sub(r"([,;\r\n]\W*?)(?=[=+\-@])", r"\1'", cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _in_class(query: Select[*Ts], classroom: Classroom, course: StoredCourse) -> Select[*Ts]:
    joined = query.join(Member, Member.account_id == Progress.account_id)
    return joined.where(Member.class_id == classroom.id, Progress.lesson.in_(course.lessons))
