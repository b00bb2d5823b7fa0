"""The lab's terminals and kernels: one of each per lesson, and only so many in all."""

from collections.abc import Mapping
from typing import TypeVar

from labrun_lab.agent.kernel import Kernel
from labrun_lab.agent.place import Place
from labrun_lab.agent.terminal import Terminal
from labrun_lab.agent.usage import memory_of
from labrun_lab.channels import Declined

MAX_TERMINALS = 12
MAX_KERNELS = 4
_MAX_DROPPED = 50

Tool = TypeVar("Tool", Terminal, Kernel)


class Workbench:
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

    def terminal(self, place: Place) -> Terminal:
        if place.lesson not in self._terminals:
            if len(self._terminals) >= MAX_TERMINALS:
                unseen = {key: each for key, each in self._terminals.items() if not each.viewers}
                self._terminals.pop(_longest_unused(unseen, "too_many_terminals")).close()
            self._terminals[place.lesson] = Terminal(place)
        terminal = self._terminals[place.lesson]
        terminal.move(place)
        return terminal

    def live_kernel(self, place: Place) -> Kernel | None:
        self._kernels = {key: each for key, each in self._kernels.items() if each.process.alive}
        return self._kernels.get(place.lesson)

    def kernel(self, place: Place) -> Kernel:
        kernel = self.live_kernel(place)
        if kernel and kernel.packages == place.packages:
            return kernel
        self.end_kernel(place)
        if len(self._kernels) >= MAX_KERNELS:
            self._drop(_longest_unused(self._kernels, "too_many_kernels"))
        self.dropped = [lesson for lesson in self.dropped if lesson != place.lesson]
        self._kernels[place.lesson] = kernel = self.spare_kernel(place)
        self._spare = None
        return kernel

    def spare_kernel(self, place: Place) -> Kernel:
        """Reading ten lessons warms one kernel, which the first cell to run then takes."""
        if self._spare and self._spare.process.alive and self._spare.packages == place.packages:
            return self._spare
        if self._spare:
            self._spare.close()
        self._spare = Kernel(place)
        return self._spare

    def end_kernel(self, place: Place) -> None:
        if kernel := self._kernels.pop(place.lesson, None):
            kernel.close(on_request=True)

    async def end_idle_kernels(self, but: str) -> None:
        for lesson, kernel in list(self._kernels.items()):
            if lesson != but and kernel.disposable and self._kernels.get(lesson) is kernel:
                self._drop(lesson)
                await kernel.process.wait()

    def _drop(self, lesson: str) -> None:
        self._kernels.pop(lesson).close()
        self.dropped = [*self.dropped, lesson][-_MAX_DROPPED:]


def _longest_unused(tools: Mapping[str, Tool], refusal: str) -> str:
    idle = [lesson for lesson, tool in tools.items() if tool.disposable]
    if not idle:
        raise Declined(refusal)
    return min(idle, key=lambda lesson: tools[lesson].used_at)
