"""A course as it is read from a folder and stored.

A `Lesson` holds the author's answers (`Block.solution`, `Block.check`, `Blank.expected`, the
rubric), so it never goes to a learner as a whole. Its `Html` parts hold none.
"""

import functools
import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from labrun_lab.protocol.imports import opening_imports
from pydantic import BaseModel, Field

from labrun_orchestrator.lessons.network import Network
from labrun_orchestrator.lessons.rubric import Rubric

Kind = Literal["command", "cell"]
Visibility = Literal["public", "accounts", "classes"]

_ASSET = re.compile(r'"/assets/[^/"]+/([0-9a-f]{64})/')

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
    language: str = "python"
    """Of a cell, and so of its kernel."""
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
    public_check: str | None = None
    """The check without its hidden tests."""
    check_line: int | None = None
    locked: bool = False
    """A hand-in is marked with the author's source, whatever the learner has made of it."""
    is_test: bool = False
    """It shows a test to learners, and so is no part of their work."""
    nbgrader: dict[str, Any] = {}
    """The cell's metadata, by which nbgrader knows it in a hand-in."""
    cell_id: str | None = None
    """The notebook's own id for the cell. It and `context` find the block in the next version."""
    context: str = ""
    """A digest of the prose above, which tells blocks with the same source apart."""

    @property
    def syntax(self) -> str:
        return "bash" if self.kind == "command" else self.language

    @property
    def solved_source(self) -> str:
        return self.source if self.solution is None else self.solution


class Blank(BaseModel):
    """A table cell that the learner fills in, or a box for a written answer."""

    id: str
    expected: str | None
    place: str = ""
    """Its column and the visible text of its row, which find the blank in the next version."""
    context: str = ""
    written: bool = False
    cell_id: str | None = None
    nbgrader: dict[str, Any] = {}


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
    part: str | None = None
    """The heading above it in the course's contents, if that is not its `module`."""
    depth: int = 0
    """How many lessons it is a section of."""
    kernel: str | None = None
    """The name of the kernel that its author used."""
    database: str | None = None
    """The SQLite file of its `sql` cells, from its `workdir`."""
    workdir: str
    """Relative to the learner's copy of the course; empty for its top."""
    parts: list[Html | Slot]
    headings: list[Heading]
    blocks: list[Block]
    blanks: list[Blank]
    notebook: list[dict[str, Any]]
    """The learner's view as nbformat 4 cells. A block's cell has `metadata.labrun.block`, and a
    written answer's `metadata.labrun.answer`."""
    rubric: Rubric | None = None
    """None in a version that an earlier release stored."""
    otter: dict[str, Any] = {}
    """That notebook's `metadata.otter`, with the public tests."""
    included: list[str] = []
    """The files that its text includes."""
    lineage: str = Field(default_factory=lambda fields: fields["path"])
    """The same in every version, also when the file is renamed. It begins as the path."""
    withheld: bool = False
    """Found to be private after it was stored. It is kept for its ids alone."""

    @functools.cached_property
    def blocks_by_id(self) -> dict[str, Block]:
        return {block.id: block for block in self.blocks}

    @functools.cached_property
    def blanks_by_id(self) -> dict[str, Blank]:
        return {blank.id: blank for blank in self.blanks}

    @functools.cached_property
    def cell_language(self) -> str:
        return main_language(self.blocks)

    @functools.cached_property
    def opening_imports(self) -> list[str]:
        """Those with which its first Python cell begins."""
        cells = (it for it in self.blocks if it.kind == "cell" and it.language == "python")
        first = next(cells, None) if self.cell_language == "python" else None
        return opening_imports(first.source) if first else []

    @functools.cached_property
    def assets(self) -> set[str]:
        """The SHA-256 of each file that its page shows or links to."""
        pages = (part.html for part in self.parts if isinstance(part, Html))
        return {sha256 for page in pages for sha256 in _ASSET.findall(page)}

    @property
    def part_title(self) -> str:
        return self.module if self.part is None else self.part

    def block(self, block_id: str | None) -> Block | None:
        return self.blocks_by_id.get(block_id or "")


def main_language(blocks: list[Block]) -> str:
    """The language of most cells, and so of a learner's own."""
    languages = Counter(block.language for block in blocks if block.kind == "cell")
    return max(languages, key=languages.__getitem__, default="python")


def language_name(language: str) -> str:
    return {"sql": "SQL"}.get(language, language.capitalize())


class Environment(BaseModel):
    """What a course's labs need on top of the image. It is false if that is nothing."""

    file: str = ""
    """The first of the files that say so."""
    pip: str = ""
    """As in requirements.txt."""
    conda: list[str] = []
    guesses: list[str] = []
    """Further conda packages, which the code seems to need, and which may not exist."""

    def __bool__(self) -> bool:
        return bool(self.pip or self.conda)

    @property
    def has_r(self) -> bool:
        return any(re.match(r"r(-|[\s=<>]|$)", each) for each in self.conda)

    @property
    def digest(self) -> str:
        # With no conda packages it is what b1df2f1 had, whose labs outlive an upgrade.
        text = f"{self.pip}\0{self.conda}{self.guesses}" if self.conda else self.pip
        return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class SharedFile:
    """A file that may be too large to hold in memory."""

    path: Path
    sha256: str
    stat: os.stat_result
    """From before it was hashed, by which a later change shows."""


class Problem(BaseModel):
    """A finding about one of a course's files."""

    severity: Literal["error", "warning", "withheld"]
    """What is `withheld` is no fault: it is private, and learners do not receive it."""
    file: str
    line: int | None
    message: str
    cause: str | None = None
    """Of a block's failure, in words that others with the same cause share."""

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
    environment: Environment = field(default_factory=Environment)
    network: Network = field(default_factory=Network)
    lessons: list[Lesson] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """The data files that learners receive, by path."""
    shared: dict[str, SharedFile] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)
    sources: dict[str, SharedFile] = field(default_factory=dict)
    """The folder as it was brought, where that is kept."""
    assets: dict[str, bytes] = field(default_factory=dict)
    """What pages show or link to as `/assets/COURSE/SHA256/NAME`, by SHA-256."""
    problems: list[Problem] = field(default_factory=list)
