"""The lab's one warm kernel, which the first cell that it fits then takes."""

import asyncio
import time

from labrun_lab.agent import usage
from labrun_lab.agent.kernel import Kernel
from labrun_lab.agent.preload import Preloading
from labrun_lab.agent.widgets.models import Models
from labrun_lab.protocol.messages import LessonContext

_WATCH_SECONDS = 15
_WATCH_TICK = 0.02


class SpareKernel:
    """The waiting kernel, and what it has been asked to import."""

    def __init__(self, widgets: Models) -> None:
        self._widgets = widgets
        self._kernel: Kernel | None = None
        self._asked: tuple[str, list[str]] | None = None
        self._loading = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._watch_until = 0.0

    @property
    def lesson(self) -> str | None:
        """The one whose imports it holds."""
        return self._asked[0] if self._asked else None

    @property
    def memory(self) -> int:
        return usage.memory_of(self._kernel.process.pid) if self._kernel else 0

    @property
    def is_in_the_way(self) -> bool:
        """Whether the learner's own programs hold so much that they may need its memory too."""
        return 0 < usage.memory_limit() < 2 * (usage.memory() - self.memory)

    def watch_memory(self) -> None:
        """For a while, has a preloaded kernel end as soon as it is in a program's way."""
        self._watch_until = time.monotonic() + _WATCH_SECONDS
        if self.lesson and (self._watching is None or self._watching.done()):
            self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while self.lesson and time.monotonic() < self._watch_until:
            if self.is_in_the_way:
                self.discard()
            await asyncio.sleep(_WATCH_TICK)

    def get(self, context: LessonContext) -> Kernel:
        if not (self._kernel and self._kernel.process.alive and self._kernel.fits(context)):
            self.discard()
            self._kernel = Kernel(context, self._widgets)
        return self._kernel

    def take(self, context: LessonContext) -> Kernel:
        kernel = self.get(context)
        self._kernel = self._asked = None
        return kernel

    def discard(self) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel = self._asked = None

    def get_for(self, context: LessonContext, imports: list[str]) -> Kernel:
        """As `get`, but never one that holds other imports."""
        if self._asked not in (None, (context.lesson, imports)):
            self.discard()
        return self.get(context)

    async def preload(self, kernel: Kernel, context: LessonContext, imports: list[str]) -> None:
        """Has it import as many as leave no trace, unless it has been taken or replaced."""
        async with self._loading:
            wanted = imports
            while kernel is self._kernel and kernel.preloading is None:
                self._asked = context.lesson, imports
                self.watch_memory()
                await kernel.preload(preloading := Preloading(context, wanted))
                if kernel is self._kernel and preloading.spoiled and preloading.begun:
                    self.discard()
                    kernel, wanted = self.get(context), preloading.begun[:-1]
