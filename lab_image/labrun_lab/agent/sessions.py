"""The lab's terminals and kernels: one per lesson and language, and only so many in all."""

import contextlib
from collections import Counter
from collections.abc import Mapping

from labrun_lab.agent.kernel import Kernel
from labrun_lab.agent.kernelspecs import spec_for
from labrun_lab.agent.spare import SpareKernel
from labrun_lab.agent.terminal.terminal import Terminal
from labrun_lab.agent.usage import memory_of
from labrun_lab.agent.widgets.models import Models
from labrun_lab.protocol.errors import Declined
from labrun_lab.protocol.messages import LessonContext

MAX_TERMINALS = 12
MAX_KERNELS = 4
_MAX_DROPPED = 50

KernelKey = tuple[str, str]


class Sessions:
    """The terminals and kernels, by lesson."""

    def __init__(self) -> None:
        self._terminals: dict[str, Terminal] = {}
        self._kernels: dict[KernelKey, Kernel] = {}
        self.widgets = Models()
        self.spare = SpareKernel(self.widgets)
        self.dropped: list[str] = []
        """The lessons whose kernels had to make room, until they have new ones."""

    @property
    def working(self) -> bool:
        return any(terminal.working for terminal in self._terminals.values()) or any(
            kernel.working for kernel in self._kernels.values()
        )

    @property
    def terminals(self) -> list[Terminal]:
        return list(self._terminals.values())

    def kernel_memory(self) -> dict[str, int]:
        """Gives what each lesson's kernels hold together."""
        memory = Counter[str]()
        for (lesson, _), kernel in self._kernels.items():
            if kernel.process.alive:
                memory[lesson] += memory_of(kernel.process.pid)
        if self.spare.lesson:
            memory[self.spare.lesson] += self.spare.memory
        return dict(memory)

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
        return self._kernels.get(_key(context))

    def kernel(self, context: LessonContext) -> Kernel:
        if (kernel := self.live_kernel(context)) and kernel.fits(context):
            return kernel
        spec_for(context)  # No kernel makes room for one that does not exist.
        if kernel:
            self._kernels.pop(_key(context)).close(on_request=True)
        if len(self._kernels) >= MAX_KERNELS:
            self._drop(_longest_unused(self._kernels, "too_many_kernels"))
        self.dropped = [lesson for lesson in self.dropped if lesson != context.lesson]
        self._kernels[_key(context)] = kernel = self.spare.take(context)
        return kernel

    def warm(self, context: LessonContext) -> None:
        with contextlib.suppress(Declined):  # The first cell will say why.
            self.spare.get(context)

    def end_kernel(self, context: LessonContext) -> None:
        """Ends the lesson's kernels, in all languages."""
        for key in [key for key in self._kernels if key[0] == context.lesson]:
            self._kernels.pop(key).close(on_request=True)

    async def end_idle_kernels(self, but: str) -> None:
        if self.spare.lesson not in (None, but):
            self.spare.discard()
        for key, kernel in list(self._kernels.items()):
            if key[0] != but and kernel.disposable and self._kernels.get(key) is kernel:
                self._drop(key)
                await kernel.process.wait()

    def _drop(self, key: KernelKey) -> None:
        self._kernels.pop(key).close()
        self.dropped = [*self.dropped, key[0]][-_MAX_DROPPED:]


def _key(context: LessonContext) -> KernelKey:
    return context.lesson, context.cell_language


def _longest_unused[Key, Session: (Terminal, Kernel)](
    sessions: Mapping[Key, Session], refusal: str
) -> Key:
    idle = [key for key, each in sessions.items() if each.disposable]
    if not idle:
        raise Declined(refusal)
    return min(idle, key=lambda key: sessions[key].used_at)
