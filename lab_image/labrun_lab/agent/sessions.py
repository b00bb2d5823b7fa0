"""The lab's terminals and kernels: one of each per lesson, and only so many in all."""

from collections.abc import Mapping
from typing import TypeVar

from labrun_lab.agent.kernel import Kernel
from labrun_lab.agent.terminal.terminal import Terminal
from labrun_lab.agent.usage import memory_of
from labrun_lab.protocol.errors import Declined
from labrun_lab.protocol.messages import LessonContext

MAX_TERMINALS = 12
MAX_KERNELS = 4
_MAX_DROPPED = 50

Session = TypeVar("Session", Terminal, Kernel)


class Sessions:
    """The terminals and kernels, by lesson."""

    def __init__(self) -> None:
        self._terminals: dict[str, Terminal] = {}
        self._kernels: dict[str, Kernel] = {}
        self._spare: Kernel | None = None
        self.dropped: list[str] = []
        """The lessons whose kernels had to make room, until they have new ones."""

    @property
    def working(self) -> bool:
        return any(terminal.working for terminal in self._terminals.values()) or any(
            kernel.working for kernel in self._kernels.values()
        )

    def kernel_memory(self) -> dict[str, int]:
        kernels = self._kernels.items()
        return {key: memory_of(each.process.pid) for key, each in kernels if each.process.alive}

    def terminal(self, context: LessonContext) -> Terminal:
        if context.lesson not in self._terminals:
            if len(self._terminals) >= MAX_TERMINALS:
                unseen = {key: each for key, each in self._terminals.items() if not each.viewers}
                self._terminals.pop(_longest_unused(unseen, "too_many_terminals")).close()
            self._terminals[context.lesson] = Terminal(context)
        terminal = self._terminals[context.lesson]
        terminal.move(context)
        return terminal

    def live_kernel(self, context: LessonContext) -> Kernel | None:
        self._kernels = {key: each for key, each in self._kernels.items() if each.process.alive}
        return self._kernels.get(context.lesson)

    def kernel(self, context: LessonContext) -> Kernel:
        kernel = self.live_kernel(context)
        if kernel and kernel.packages == context.packages:
            return kernel
        self.end_kernel(context)
        if len(self._kernels) >= MAX_KERNELS:
            self._drop(_longest_unused(self._kernels, "too_many_kernels"))
        self.dropped = [lesson for lesson in self.dropped if lesson != context.lesson]
        self._kernels[context.lesson] = kernel = self.spare_kernel(context)
        self._spare = None
        return kernel

    def spare_kernel(self, context: LessonContext) -> Kernel:
        """Gives the one warm kernel, which the first cell of any lesson then takes."""
        if self._spare and self._spare.process.alive and self._spare.packages == context.packages:
            return self._spare
        if self._spare:
            self._spare.close()
        self._spare = Kernel(context)
        return self._spare

    def end_kernel(self, context: LessonContext) -> None:
        if kernel := self._kernels.pop(context.lesson, None):
            kernel.close(on_request=True)

    async def end_idle_kernels(self, but: str) -> None:
        for lesson, kernel in list(self._kernels.items()):
            if lesson != but and kernel.disposable and self._kernels.get(lesson) is kernel:
                self._drop(lesson)
                await kernel.process.wait()

    def _drop(self, lesson: str) -> None:
        self._kernels.pop(lesson).close()
        self.dropped = [*self.dropped, lesson][-_MAX_DROPPED:]


def _longest_unused(sessions: Mapping[str, Session], refusal: str) -> str:
    idle = [lesson for lesson, each in sessions.items() if each.disposable]
    if not idle:
        raise Declined(refusal)
    return min(idle, key=lambda lesson: sessions[lesson].used_at)
