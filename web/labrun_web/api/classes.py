import re
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from labrun_orchestrator.storage.tables import Classroom
from labrun_orchestrator.teaching import board as boards
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from starlette.responses import StreamingResponse

from labrun_web.downloads import attachment
from labrun_web.site import Language, Learner, Teacher, TheCore
from labrun_web.views import Name, Text

router = APIRouter(tags=["classes"])

Title = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class NewClass(BaseModel):
    course: Name
    name: Title


class Joined(BaseModel):
    model_config = ConfigDict(from_attributes=True)
    id: str
    name: str
    course: str


class ClassView(Joined):
    code: str
    warm_at: float | None


class Joining(BaseModel):
    code: Name
    name: Title = Field(description="What the teacher calls the learner")


def _without_blank_ends(text: object) -> object:
    """The first line keeps its indentation, since a note may be code."""
    return re.sub(r"\A\s*\n", "", text.rstrip()) if isinstance(text, str) else text


class NewNote(BaseModel):
    lesson: Name
    block: Name
    learners: list[Name] = Field(max_length=1000)
    group: Name | None = Field(None, description="Also to all who are now in this group")
    text: Annotated[
        Text, Field(min_length=1, max_length=2000), BeforeValidator(_without_blank_ends)
    ]


class Reached(BaseModel):
    reached: int


class Warming(BaseModel):
    at: float | None = Field(None, ge=0, lt=2**33, description="When the lesson begins; else now")


def _own_class(teacher: Teacher, class_id: str, core: TheCore) -> Classroom:
    return core.classes.own(teacher.id, class_id)


OwnClass = Annotated[Classroom, Depends(_own_class)]


@router.get("/classes")
def list_classes(teacher: Teacher, core: TheCore) -> list[ClassView]:
    return [ClassView.model_validate(each) for each, _ in core.classes.taught_by(teacher.id)]


@router.post("/classes")
def create_class(teacher: Teacher, new: NewClass, core: TheCore) -> ClassView:
    return ClassView.model_validate(core.classes.create(teacher.id, new.course, new.name))


@router.post("/classes/join")
def join(account: Learner, joining: Joining, core: TheCore) -> Joined:
    return Joined.model_validate(core.classes.join(account.id, joining.code, joining.name))


@router.post("/classes/{class_id}/leave", status_code=204)
def leave(account: Learner, class_id: str, core: TheCore) -> None:
    core.classes.leave(class_id, account.id)


@router.delete("/classes/{class_id}", status_code=204)
def delete_class(classroom: OwnClass, core: TheCore) -> None:
    core.classes.delete(classroom)


@router.post("/classes/{class_id}/code", status_code=204)
def renew_code(classroom: OwnClass, core: TheCore) -> None:
    """The old code and link stop working. Those who have joined stay."""
    core.classes.renew_code(classroom)


@router.delete("/classes/{class_id}/learners/{account_id}", status_code=204)
def remove_learner(classroom: OwnClass, account_id: str, core: TheCore) -> None:
    core.classes.leave(classroom.id, account_id)


@router.get("/classes/{class_id}/board")
def get_board(classroom: OwnClass, core: TheCore, lesson: Name = "") -> boards.Board:
    """Without `lesson`, the one in which the class last worked."""
    return boards.board(core, classroom, boards.lesson_of(core, classroom, lesson))


@router.get("/classes/{class_id}/progress.csv", response_class=StreamingResponse)
def progress(
    classroom: OwnClass,
    core: TheCore,
    language: Language,
    separator: Literal[",", ";"] | None = None,
) -> StreamingResponse:
    """By default with semicolons for a German reader, whose Excel expects them."""
    course = core.classes.course_of(classroom)
    separator = separator or (";" if language == "de" else ",")
    table = boards.progress_csv(core, classroom, course, language, separator)
    return attachment([table], f"{classroom.name}.csv", "text/csv")


@router.post("/classes/{class_id}/notes")
def send_note(classroom: OwnClass, note: NewNote, core: TheCore) -> Reached:
    learners = note.learners
    if note.group:
        stuck = boards.troubles(core, classroom, boards.lesson_of(core, classroom, note.lesson))
        learners += next((each.learners for each in stuck.groups if each.id == note.group), [])
    count = core.classes.send_note(classroom, note.lesson, note.block, learners, note.text)
    return Reached(reached=count)


@router.post("/classes/{class_id}/warm", status_code=204)
def warm(classroom: OwnClass, warming: Warming, core: TheCore) -> None:
    if warming.at is None:
        core.classes.warm(classroom)
    else:
        core.classes.warm_at(classroom, warming.at)


@router.delete("/classes/{class_id}/warm", status_code=204)
def cancel_warming(classroom: OwnClass, core: TheCore) -> None:
    core.classes.warm_at(classroom, None)


@router.delete("/notes/{note_id}", status_code=204)
def dismiss_note(account: Learner, note_id: str, core: TheCore) -> None:
    core.classes.dismiss_note(account.id, note_id)
