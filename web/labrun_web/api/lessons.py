from fastapi import APIRouter
from labrun_orchestrator.learning.work import Change, WorkKind
from pydantic import BaseModel, Field

from labrun_web.site import Learner, TheCore, Visitor
from labrun_web.views import Name, Text, WorkView

router = APIRouter(tags=["lessons"])


class LessonTitle(BaseModel):
    id: str
    title: str


class BlockView(BaseModel):
    id: str
    kind: str
    source: str


class LessonView(LessonTitle):
    blocks: list[BlockView]


class NewWork(BaseModel):
    lesson: Name
    key: Name
    kind: WorkKind
    text: Text
    after: Name | None = None
    base: Name | None = Field(
        None,
        description="The `revision` that was edited, or empty for none. A text that was saved "
        "since is then kept, with the kind `displaced`.",
    )
    version: Name | None = Field(
        None, description="Of the course, as the page shows it. The block may be gone since."
    )


@router.get("/lessons")
def list_lessons(account: Visitor, core: TheCore) -> list[LessonTitle]:
    return [
        LessonTitle(id=lesson_id, title=lesson.title)
        for course in core.catalogue.courses(signed_in=account is not None)
        for lesson_id, lesson in course.lessons.items()
    ]


@router.get("/lessons/{lesson_id:path}")
def get_lesson(lesson_id: str, account: Visitor, core: TheCore) -> LessonView:
    stored = core.catalogue.lesson(lesson_id, signed_in=account is not None)
    lesson = stored.content
    blocks = [BlockView(id=each.id, kind=each.kind, source=each.source) for each in lesson.blocks]
    return LessonView(id=stored.id, title=lesson.title, blocks=blocks)


@router.get("/work")
def list_work(account: Learner, lesson: Name, core: TheCore) -> list[WorkView]:
    """The caller's edits, answers and own cells in a lesson."""
    stored = core.catalogue.lesson(lesson)
    return [WorkView.of(work, stored) for work in core.workbook.of(account.id, stored.id)]


@router.put("/work")
def save_work(account: Learner, new: NewWork, core: TheCore) -> WorkView:
    """`key` is a block's id, a blank's id, or `own-` and a name of the caller's choosing."""
    return WorkView.of(*core.workbook.save(account.id, Change(**new.model_dump())))


@router.delete("/work", status_code=204)
def remove_work(account: Learner, lesson: Name, key: Name, core: TheCore) -> None:
    core.workbook.remove(account.id, lesson, key)
