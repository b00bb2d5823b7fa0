"""A course as it is read from a folder and stored.

A `Lesson` holds the author's answers (`Block.solution`, `Block.check`, `Blank.expected`), so it
never goes to a learner as a whole. Its `Html` parts hold none.
"""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

Kind = Literal["command", "cell"]
Visibility = Literal["public", "accounts"]

LABELS = (
    "note",
    "tip",
    "important",
    "warning",
    "caution",
    "exercise",
    "solution",
    "hint",
    "details",
    "objectives",
    "questions",
    "keypoints",
)
"""The keys of label slots."""


class Block(BaseModel):
    """Something that runs."""

    id: str
    kind: Kind
    source: str
    line: int
    raises: bool = False
    exercise: bool = False
    """The author left work in it for the learner."""
    folded: bool = False
    """The source starts folded shut (`hide-input`, `remove-input`)."""
    saved_outputs: list[dict[str, Any]] = []
    solution: str | None = None
    check: str | None = None
    check_line: int | None = None
    cell_id: str | None = None
    """The notebook's own id for the cell. It and `context` find the block in the next version."""
    context: str = ""
    """A digest of the prose above, which tells blocks with the same source apart."""

    @property
    def solved_source(self) -> str:
        return self.source if self.solution is None else self.solution


class Blank(BaseModel):
    """A table cell that the learner fills in."""

    id: str
    expected: str | None
    place: str = ""
    """Its column and the visible text of its row, which find the blank in the next version."""
    context: str = ""


class Heading(BaseModel):
    """An entry in a lesson's table of contents."""

    level: int
    text: str
    anchor: str


class Html(BaseModel):
    """Sanitised markup. Parts are balanced only when joined, since a slot may sit in a list."""

    type: Literal["html"] = "html"
    html: str


class Slot(BaseModel):
    """A place that the page fills: a block or blank by its id, or a translated label."""

    type: Literal["block", "blank", "label"]
    key: str


class Lesson(BaseModel):
    """A lesson as it is stored, with its answers."""

    path: str
    """The file's path in the course, without its ending."""
    file: str
    title: str
    language: str | None
    module: str
    """The folder that holds the lesson; empty at the course's top."""
    workdir: str
    """Relative to the learner's copy of the course; empty for its top."""
    parts: list[Html | Slot]
    headings: list[Heading]
    blocks: list[Block]
    blanks: list[Blank]
    notebook: list[dict[str, Any]]
    """The learner's view as nbformat 4 cells. A block's cell has `metadata.labrun.block`."""
    lineage: str = Field(default_factory=lambda fields: fields["path"])
    """The same in every version, also when the file is renamed. It begins as the path."""
    withheld: bool = False
    """Found to be private after it was stored. It is kept for its ids alone."""

    @functools.cached_property
    def blocks_by_id(self) -> dict[str, Block]:
        return {block.id: block for block in self.blocks}

    def block(self, block_id: str | None) -> Block | None:
        return self.blocks_by_id.get(block_id or "")


class Problem(BaseModel):
    """A finding about one of a course's files."""

    severity: Literal["error", "warning", "withheld"]
    """What is `withheld` is no fault: it is private, and learners do not receive it."""
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.severity}: {self.message}"


@dataclass
class Course:
    """A course as it was read from its folder."""

    name: str
    title: str
    language: str | None
    visibility: Visibility
    requirements: str | None
    lessons: list[Lesson] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """The data files that learners receive, by path."""
    executables: set[str] = field(default_factory=set)
    assets: dict[str, bytes] = field(default_factory=dict)
    """What pages show or link to as `/assets/COURSE/SHA256/NAME`, by SHA-256."""
    problems: list[Problem] = field(default_factory=list)
