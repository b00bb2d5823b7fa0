"""What a waiting kernel has imported ahead of the first cell."""

import asyncio
from dataclasses import dataclass, field

from labrun_lab.protocol.imports import opening_imports
from labrun_lab.protocol.messages import LessonContext


class Unsuited(Exception):
    """A cell could tell a preloaded kernel from a fresh one. That kernel has ended."""


@dataclass
class Preloading:
    """A kernel's imports, until a cell takes it."""

    context: LessonContext
    wanted: list[str]
    begun: list[str] = field(default_factory=list)
    spoiled: bool = False
    """Whether an import failed or showed something, which the learner must see happen."""
    is_claimed: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def suits(self, context: LessonContext, source: str) -> bool:
        """Whether that cell would itself begin with all that has been done here."""
        opening = opening_imports(source)[: len(self.begun)]
        return (
            not self.spoiled and context.workdir == self.context.workdir and opening == self.begun
        )
