"""Where a class stands. Every query here is confined to its members and its course."""

import csv
import hashlib
import io
import re
from collections import Counter, defaultdict
from typing import Literal, TypeVarTuple

from pydantic import BaseModel
from sqlalchemy import Select, select

from labrun_orchestrator.core import Core
from labrun_orchestrator.courses.catalogue import StoredCourse, StoredLesson
from labrun_orchestrator.errors import N_
from labrun_orchestrator.languages import translate
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.storage.tables import Classroom, Member, Progress, Run

Ts = TypeVarTuple("Ts")
Mark = Literal["unreached", "running", "passed", "failed"]

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class Seat(BaseModel):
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

    @property
    def id(self) -> str:
        """The same for as long as the group lasts, whoever is in it."""
        return hashlib.sha256(f"{self.block} {self.trouble}".encode()).hexdigest()[:12]


class Board(BaseModel):
    lesson: str
    blocks: list[str]
    learners: list[Seat]
    groups: list[Group]


def lesson_of(core: Core, classroom: Classroom, lesson_id: str) -> StoredLesson:
    """A lesson of the class's course: by default where it last worked, or else the first."""
    course = core.catalogue.course(classroom.course, signed_in=True)
    if lesson_id:
        return course.lesson(lesson_id)
    latest = _in_class(select(Progress.lesson), classroom, course).order_by(Progress.at.desc())
    with core.database.read() as session:
        return course.lesson(session.scalar(latest.limit(1)) or next(iter(course.lessons), ""))


def board(core: Core, classroom: Classroom, lesson: StoredLesson) -> Board:
    """Learners come by how long they have been stuck, and groups by their size."""
    numbers = {block.id: number for number, block in enumerate(lesson.content.blocks, 1)}
    results = select(
        Progress.account_id, Progress.block, Progress.passed, Progress.trouble, Progress.stuck_since
    )
    results = _in_class(results, classroom, lesson.course).where(Progress.lesson == lesson.id)
    running = select(Run.account_id, Run.block).join(Member, Member.account_id == Run.account_id)
    running = running.where(
        Member.class_id == classroom.id, Run.status.in_(OPEN), Run.lesson == lesson.id
    )
    marks: dict[tuple[str, str | None], Mark] = {}
    stuck: dict[str, list[float]] = defaultdict(list)
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    with core.database.read() as session:
        for learner, block, passed, trouble, since in session.execute(results):
            if block in numbers and passed:
                marks[learner, block] = "passed"
            elif block in numbers and trouble and since:
                marks[learner, block] = "failed"
                stuck[learner].append(since)
                grouped[block, trouble].append(learner)
        marks |= dict.fromkeys(session.execute(running).all(), "running")
    seats = [
        Seat(
            id=member.account_id,
            name=member.name,
            email=email,
            marks=[marks.get((member.account_id, block), "unreached") for block in numbers],
            stuck_since=min(stuck[member.account_id], default=None),
        )
        for member, email in core.classes.members(classroom)
    ]
    groups = [
        Group(block=block, number=numbers[block], trouble=trouble, learners=sorted(learners))
        for (block, trouble), learners in grouped.items()
    ]
    return Board(
        lesson=lesson.id,
        blocks=list(numbers),
        learners=sorted(seats, key=lambda seat: seat.stuck_since or float("inf")),
        groups=sorted(
            groups, key=lambda group: (-len(group.learners), group.number, group.trouble)
        ),
    )


def progress_csv(
    core: Core, classroom: Classroom, course: StoredCourse, language: str, separator: str
) -> bytes:
    """Whole numbers only, since Excel reads `3/5` as a date, and a BOM, so that it reads UTF-8."""
    blocks = {(key, block.id) for key, lesson in course.lessons.items() for block in lesson.blocks}
    passed = select(Progress.account_id, Progress.lesson, Progress.block).where(Progress.passed)
    with core.database.read() as session:
        rows = session.execute(_in_class(passed, classroom, course))
        done = Counter((who, lesson) for who, lesson, block in rows if (lesson, block) in blocks)
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    headings = [translate(language, each) for each in (N_("Name"), N_("E-mail address"))]
    headings += [f"{lesson.title} ({len(lesson.blocks)})" for lesson in course.lessons.values()]
    total = translate(language, N_("Total"))
    writer.writerow(map(_as_text, [*headings, f"{total} ({len(blocks)})"]))
    for member, email in core.classes.members(classroom):
        counts = [done[member.account_id, lesson_id] for lesson_id in course.lessons]
        writer.writerow([_as_text(member.name), _as_text(email), *counts, sum(counts)])
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: str) -> str:
    # An Excel that expects the other separator would start a new cell at this one.
    cell = re.sub(r"([,;\r\n]\W*?)(?=[=+\-@])", r"\1'", cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _in_class(query: Select[*Ts], classroom: Classroom, course: StoredCourse) -> Select[*Ts]:
    joined = query.join(Member, Member.account_id == Progress.account_id)
    return joined.where(Member.class_id == classroom.id, Progress.lesson.in_(course.lessons))
