"""What learners write into lessons, and how far they have come."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from labrun_orchestrator import throttle
from labrun_orchestrator.courses.catalogue import StoredCourse, StoredLesson
from labrun_orchestrator.errors import N_, NotFound, TooLarge
from labrun_orchestrator.lessons.blanks import agrees
from labrun_orchestrator.lessons.outputs import render_markdown
from labrun_orchestrator.runs.runs import refuse_oversized
from labrun_orchestrator.storage.database import Database
from labrun_orchestrator.storage.tables import Account, Progress, Run, Work

WorkKind = Literal["edit", "answer", "code", "text"]

MAX_OWN_CELLS = 100
MAX_CHARACTERS = {"answer": 2000, "text": 20_000}
MAX_TOTAL = 10_000_000
_OWN = ("code", "text")
_OWN_KEY = re.compile(r"own-[a-z0-9]{1,32}")


@dataclass(frozen=True)
class Standing:
    passed: dict[str, set[str]]
    """Block ids by lesson id."""
    last: dict[str, tuple[str, str]]
    """By course: the lesson and block that the learner ran last."""

    def done(self, lesson: StoredLesson) -> int:
        passed = self.passed.get(lesson.id, set())
        return sum(block.id in passed for block in lesson.content.blocks)

    def in_course(self, course: StoredCourse) -> tuple[int, int]:
        """The blocks that are done, and all blocks."""
        lessons = [course.lesson(lesson_id) for lesson_id in course.lessons]
        return sum(map(self.done, lessons)), sum(len(each.content.blocks) for each in lessons)


class Workbook:
    def __init__(self, database: Database, limiter: throttle.Throttle) -> None:
        self._throttle = limiter
        self._database = database

    def of(self, account_id: str, lesson_id: str | None = None) -> list[Work]:
        query = select(Work).filter_by(account_id=account_id).order_by(Work.created_at)
        if lesson_id is not None:
            query = query.filter_by(lesson=lesson_id)
        with self._database.read() as session:
            return list(session.scalars(query))

    def save(
        self,
        account_id: str,
        lesson: StoredLesson,
        kind: WorkKind,
        key: str,
        text: str,
        after: str | None,
    ) -> Work:
        """`after` places a new cell of the learner's own, behind a block or another such cell."""
        refuse_oversized(text)
        if len(text) > (most := MAX_CHARACTERS.get(kind, len(text))):
            raise TooLarge("too_long", N_("This may have at most %(most)d characters."), most=most)
        fits = {
            "edit": lesson.content.block(key) is not None,
            "answer": any(blank.id == key for blank in lesson.content.blanks),
        }
        if not fits.get(kind, _OWN_KEY.fullmatch(key)):
            raise NotFound
        self._throttle.count(throttle.SAVES_BY_ACCOUNT, account_id)
        html = render_markdown(text) if kind == "text" else None
        with self._database.write() as session:
            session.get(Account, account_id, with_for_update={"key_share": True})
            work = session.get(Work, (account_id, lesson.id, key))
            _refuse_excess(session, account_id, len(text) - (len(work.text) if work else 0))
            if work is None:
                work = Work(account_id=account_id, lesson=lesson.id, key=key, kind=kind)
                if kind in _OWN:
                    _link_in(session, work, after)
                session.add(work)
            work.text, work.html = text, html
        return work

    def remove(self, account_id: str, lesson_id: str, key: str) -> None:
        """An edit's removal brings the author's text back."""
        with self._database.write() as session:
            if work := session.get(Work, (account_id, lesson_id, key)):
                follower = update(Work).filter_by(
                    account_id=account_id, lesson=lesson_id, after=key
                )
                session.execute(follower.values(after=work.after))
                session.delete(work)
                if work.kind == "code":
                    its = {"account_id": account_id, "lesson": lesson_id, "block": key}
                    session.execute(delete(Progress).filter_by(**its))
                    session.execute(delete(Run).filter_by(**its).where(Run.ended_at.is_not(None)))

    def standing(self, account_id: str) -> Standing:
        query = select(Progress.lesson, Progress.block, Progress.passed)
        with self._database.read() as session:
            rows = session.execute(query.filter_by(account_id=account_id).order_by(Progress.at))
            standing = Standing(defaultdict(set), {})
            for lesson, block, passed in rows:
                standing.last[lesson.partition("/")[0]] = lesson, block
                if passed:
                    standing.passed[lesson].add(block)
        return standing


def is_correct(lesson: StoredLesson, answer: Work) -> bool | None:
    """None for a blank that is free, or empty."""
    expected = next((b.expected for b in lesson.content.blanks if b.id == answer.key), None)
    return agrees(answer.text, expected) if expected is not None and answer.text.strip() else None


def own_cells(lesson: StoredLesson, work: list[Work]) -> dict[str | None, list[Work]]:
    """In order, by the block that they follow. Those whose block is gone come under None."""
    unplaced = {cell.key: cell for cell in work if cell.kind in _OWN}
    following = {cell.after: cell for cell in unplaced.values()}
    placed: dict[str | None, list[Work]] = defaultdict(list)

    def place(block: str | None, cell: Work | None) -> None:
        while cell and unplaced.pop(cell.key, None):
            placed[block].append(cell)
            cell = following.get(cell.key)

    for block in lesson.content.blocks:
        place(block.id, following.get(block.id))
    for cell in sorted(unplaced.values(), key=lambda cell: cell.after in unplaced):
        place(None, cell)
    return placed


def _link_in(session: Session, cell: Work, after: str | None) -> None:
    own = (Work.account_id == cell.account_id, Work.lesson == cell.lesson, Work.kind.in_(_OWN))
    if session.execute(select(func.count()).where(*own)).scalar_one() >= MAX_OWN_CELLS:
        raise TooLarge(
            "too_many_cells",
            N_("A lesson can hold %(most)d cells of your own."),
            most=MAX_OWN_CELLS,
        )
    session.execute(update(Work).where(*own, Work.after == after).values(after=cell.key))
    cell.after = after


def _refuse_excess(session: Session, account_id: str, growth: int) -> None:
    total = select(func.sum(func.length(Work.text))).filter_by(account_id=account_id)
    if growth > 0 and (session.scalar(total) or 0) + growth > MAX_TOTAL:
        raise TooLarge(
            "too_much_work", N_("There is no room to save more. Please delete some cells.")
        )
