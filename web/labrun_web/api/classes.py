import datetime
from typing import Annotated

from fastapi import APIRouter
from labrun_orchestrator import permissions
from labrun_orchestrator.permissions import Permission
from labrun_orchestrator.storage.tables import StaffRole
from labrun_orchestrator.teaching.classes import Classes
from labrun_orchestrator.teaching.staff import Staffing
from labrun_orchestrator.teaching.warming import Warming
from pydantic import BaseModel, Field

from labrun_web.api.class_access import StaffedClass, TaughtClass
from labrun_web.injection import Inject
from labrun_web.security.identity import Learner, Teacher
from labrun_web.views import Name, Row, Title

router = APIRouter(prefix="/classes", tags=["classes"])

Day = Annotated[datetime.date, Field(ge=datetime.date(2000, 1, 1), lt=datetime.date(2200, 1, 1))]


class NewClass(BaseModel):
    """A class to create."""

    course: Name
    name: Title


class ClassView(Row):
    """A class as its staff see it."""

    id: str
    name: str
    course: str
    code: str
    time_zone: str | None = Field(description="Null for the installation's")
    warm_at: float | None
    announcement: str | None
    archived_at: float | None


class ClassSettings(BaseModel):
    """What a teacher can change about a class."""

    name: Title
    time_zone: Title = Field(description="Times to come stay the same by the clock")


class NextTerm(BaseModel):
    """A copy to make."""

    name: Title
    first_day: Day | None = Field(None, description="Of the schedule's earliest time")


class NewStaff(BaseModel):
    """Somebody to add, who has an account."""

    email: Name
    role: StaffRole = StaffRole.ASSISTANT


class StaffView(BaseModel):
    """A teacher or an assistant."""

    id: str
    email: str
    role: StaffRole


class WarmUp(BaseModel):
    """When to have a class's labs ready."""

    at: float | None = Field(None, ge=0, lt=2**33, description="When the lesson begins; else now")
    lesson: Name | None = Field(None, description="By default, the one that the class is at")


@router.get("")
def list_classes(account: Learner, classes: Inject[Classes]) -> list[ClassView]:
    """Those that the caller teaches, or assists in."""
    if not (staffed := classes.staffed_by(account.id)):
        permissions.require(account, Permission.TEACH)
    return [ClassView.model_validate(each.classroom) for each in staffed]


@router.post("")
def create_class(teacher: Teacher, new: NewClass, classes: Inject[Classes]) -> ClassView:
    return ClassView.model_validate(classes.create(teacher, new.course, new.name))


@router.put("/{class_id}", status_code=204)
def change_class(classroom: TaughtClass, new: ClassSettings, classes: Inject[Classes]) -> None:
    classes.change(classroom, new.name, new.time_zone)


@router.delete("/{class_id}", status_code=204)
def delete_class(classroom: TaughtClass, classes: Inject[Classes]) -> None:
    classes.delete(classroom)


@router.post("/{class_id}/code", status_code=204)
def renew_code(classroom: TaughtClass, classes: Inject[Classes]) -> None:
    """Gives the class a new code.

    The old code and link stop working. Those who have joined stay.
    """
    classes.renew_code(classroom)


@router.post("/{class_id}/archive", status_code=204)
def archive(classroom: TaughtClass, classes: Inject[Classes]) -> None:
    classes.archive(classroom)


@router.delete("/{class_id}/archive", status_code=204)
def unarchive(classroom: TaughtClass, classes: Inject[Classes]) -> None:
    classes.unarchive(classroom)


@router.post("/{class_id}/copy")
def copy(
    teacher: Learner, classroom: TaughtClass, term: NextTerm, classes: Inject[Classes]
) -> ClassView:
    """Makes a class with the same staff, the schedule moved, and no learners."""
    return ClassView.model_validate(classes.copy(teacher, classroom, term.name, term.first_day))


@router.get("/{class_id}/staff")
def list_staff(classroom: StaffedClass, staffing: Inject[Staffing]) -> list[StaffView]:
    return [StaffView(id=it.id, email=it.email, role=role) for it, role in staffing.of(classroom)]


@router.post("/{class_id}/staff")
def add_staff(
    teacher: Learner, classroom: TaughtClass, new: NewStaff, staffing: Inject[Staffing]
) -> StaffView:
    """Adds an assistant or a co-teacher, or gives one the other role."""
    account = staffing.add(teacher, classroom, new.email, new.role)
    return StaffView(id=account.id, email=account.email, role=new.role)


@router.delete("/{class_id}/staff/{account_id}", status_code=204)
def remove_staff(
    caller: Learner, classroom: StaffedClass, account_id: str, staffing: Inject[Staffing]
) -> None:
    """An assistant can remove only themselves."""
    staffing.remove(caller, classroom, account_id)


@router.post("/{class_id}/warm", status_code=204)
def warm(classroom: StaffedClass, wanted: WarmUp, warming: Inject[Warming]) -> None:
    if wanted.at is None:
        warming.warm(classroom, wanted.lesson)
    else:
        warming.plan(classroom, wanted.at, wanted.lesson)


@router.delete("/{class_id}/warm", status_code=204)
def cancel_warming(classroom: StaffedClass, warming: Inject[Warming]) -> None:
    warming.cancel(classroom)
