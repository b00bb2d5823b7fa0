"""Requests to a lab, and the distrust that its answers deserve."""

from typing import TypeVar

from labrun_lab.channels import Declined, Json
from labrun_orchestrator.courses.catalogue import StoredLesson
from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

Shape = TypeVar("Shape", bound=BaseModel)


def in_lesson(lesson: StoredLesson, language: str) -> Json:
    """With `version`, the worker first brings that course's files into the lab."""
    return {"version": lesson.course.version.id, "lesson": lesson.id, "language": language}


def from_lab(shape: type[Shape], answer: Json) -> Shape:
    try:
        return shape.model_validate_json(to_json(answer))
    except (ValidationError, PydanticSerializationError):
        raise Declined("lab_failed") from None
