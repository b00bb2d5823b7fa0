import re
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from labrun_orchestrator.storage.tables import Classroom
from labrun_orchestrator.teaching.board import Board, Boards
from labrun_orchestrator.teaching.classes import Classes
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints
from starlette.responses import StreamingResponse

from labrun_web.injection import Inject
from labrun_web.language import Language
from labrun_web.responses.downloads import attachment
from labrun_web.security.identity import Learner, Teacher
from labrun_web.views import Name, Row, Text

router = APIRouter(tags=["classes"])

Title = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class NewClass(BaseModel):
    """A class to create."""

    course: Name
    name: Title


class JoinedClass(Row):
    """A class as its learners see it."""

    id: str
    name: str
    course: str


class ClassView(JoinedClass):
    """A class as its teacher sees it."""

    code: str
    warm_at: float | None


class JoinRequest(BaseModel):
    """A wish to join a class."""

    code: Name
    name: Title = Field(description="What the teacher calls the learner")


def _without_blank_ends(text: object) -> object:
    """Strips a note. The first line keeps its indentation, since it may be code."""
    return re.sub(r"\A\s*\n", "", text.rstrip()) if isinstance(text, str) else text


class NewNote(BaseModel):
    """A note to learners, at one block."""

    lesson: Name
    block: Name
    learners: list[Name] = Field(max_length=1000)
    group: Name | None = Field(None, description="Also to all who are now in this group")
    text: Annotated[
        Text, Field(min_length=1, max_length=2000), BeforeValidator(_without_blank_ends)
    ]


class Recipients(BaseModel):
    """How many learners got a note."""

    reached: int


class WarmUp(BaseModel):
    """When to have a class's labs ready."""

    at: float | None = Field(None, ge=0, lt=2**33, description="When the lesson begins; else now")


def _own_class(teacher: Teacher, class_id: str, classes: Inject[Classes]) -> Classroom:
    return classes.own(teacher, class_id)


OwnClass = Annotated[Classroom, Depends(_own_class)]


@router.get("/classes")
def list_classes(teacher: Teacher, classes: Inject[Classes]) -> list[ClassView]:
    return [ClassView.model_validate(each) for each, _ in classes.taught_by(teacher.id)]


@router.post("/classes")
def create_class(teacher: Teacher, new: NewClass, classes: Inject[Classes]) -> ClassView:
    return ClassView.model_validate(classes.create(teacher, new.course, new.name))


@router.post("/classes/join")
def join(account: Learner, joining: JoinRequest, classes: Inject[Classes]) -> JoinedClass:
    return JoinedClass.model_validate(classes.join(account.id, joining.code, joining.name))


@router.post("/classes/{class_id}/leave", status_code=204)
def leave(account: Learner, class_id: str, classes: Inject[Classes]) -> None:
    classes.leave(class_id, account.id)


@router.delete("/classes/{class_id}", status_code=204)
def delete_class(classroom: OwnClass, classes: Inject[Classes]) -> None:
    classes.delete(classroom)


@router.post("/classes/{class_id}/code", status_code=204)
def renew_code(classroom: OwnClass, classes: Inject[Classes]) -> None:
    """Gives the class a new code.

    The old code and link stop working. Those who have joined stay.
    """
    classes.renew_code(classroom)


@router.delete("/classes/{class_id}/learners/{account_id}", status_code=204)
def remove_learner(classroom: OwnClass, account_id: str, classes: Inject[Classes]) -> None:
    classes.leave(classroom.id, account_id)


@router.get("/classes/{class_id}/board")
def get_board(classroom: OwnClass, boards: Inject[Boards], lesson: Name = "") -> Board:
    """Gives the board for a lesson, by default the one in which the class last worked."""
    return boards.board(classroom, boards.lesson_of(classroom, lesson))


@router.get("/classes/{class_id}/progress.csv", response_class=StreamingResponse)
def progress(
    classroom: OwnClass,
    boards: Inject[Boards],
    language: Language,
    separator: Literal[",", ";"] | None = None,
) -> StreamingResponse:
    """Gives the class's progress as CSV.

    By default with semicolons for a German viewer, whose Excel expects them.
    """
    separator = separator or (";" if language == "de" else ",")
    table = boards.progress_csv(classroom, language, separator)
    return attachment([table], f"{classroom.name}.csv", "text/csv")


@router.post("/classes/{class_id}/notes")
def send_note(
    classroom: OwnClass, note: NewNote, boards: Inject[Boards], classes: Inject[Classes]
) -> Recipients:
    learners = note.learners
    if note.group:
        stuck = boards.troubles(classroom, boards.lesson_of(classroom, note.lesson))
        learners += next((each.learners for each in stuck.groups if each.id == note.group), [])
    count = classes.send_note(classroom, note.lesson, note.block, learners, note.text)
    return Recipients(reached=count)


@router.post("/classes/{class_id}/warm", status_code=204)
def warm(classroom: OwnClass, warming: WarmUp, classes: Inject[Classes]) -> None:
    if warming.at is None:
        classes.warm(classroom)
    else:
        classes.warm_at(classroom, warming.at)


@router.delete("/classes/{class_id}/warm", status_code=204)
def cancel_warming(classroom: OwnClass, classes: Inject[Classes]) -> None:
    classes.warm_at(classroom, None)


@router.delete("/notes/{note_id}", status_code=204)
def dismiss_note(account: Learner, note_id: str, classes: Inject[Classes]) -> None:
    classes.dismiss_note(account.id, note_id)
