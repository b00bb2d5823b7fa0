"""Everything that the worker may ask of a lab."""

import time

from labrun_lab.agent import delivery, files, usage
from labrun_lab.agent.jupyterlab import JupyterLab
from labrun_lab.agent.place import Place
from labrun_lab.agent.runs import Runs
from labrun_lab.agent.terminal import Terminal
from labrun_lab.agent.workbench import Workbench
from labrun_lab.channels import KEYS, ORDER, Channel, Json, Operation, parse_json
from labrun_lab.waiting import race, within


class Agent:
    def __init__(self) -> None:
        self._workbench = Workbench()
        self._jupyterlab = JupyterLab()
        self._sampled = (time.monotonic(), usage.cpu_seconds())
        runs = Runs(self._workbench)
        self.operations: dict[str, Operation] = {
            "status": self.status,
            "run": runs.serve,
            "has_run": runs.has_run,
            "terminal": self.terminal,
            "terminal_program": self.terminal_program,
            "free_terminal": self.free_terminal,
            "warm": self.warm,
            "end_kernel": self.end_kernel,
            "end_other_kernels": self.end_other_kernels,
            "complete": self.complete,
            "deliver": delivery.deliver,
            "list": files.list_folder,
            "read": files.read,
            "write": files.write,
            "delete": files.delete,
            "archive": files.archive,
            "jupyterlab": self._jupyterlab.tunnel,
            "offer_kernel": self._jupyterlab.offer_kernel,
        }

    async def status(self, _: Channel, request: Json) -> Json:
        then, used = self._sampled
        self._sampled = now, using = time.monotonic(), usage.cpu_seconds()
        return {
            "working": self._workbench.working or await self._jupyterlab.is_working(),
            "jupyterlab": self._jupyterlab.alive,
            "cpu": max(0.0, (using - used) / max(now - then, 1)),
            "memory": usage.memory(),
            "kernels": self._workbench.kernel_memory(),
            "dropped": self._workbench.dropped,
            "disk": usage.disk(),
        }

    async def terminal(self, channel: Channel, request: Json) -> None:
        """Out goes the screen. In come keys and sizes, told apart by their first byte."""
        terminal = self._workbench.terminal(Place(**request["place"]))

        async def show() -> None:
            async for data in terminal.screen.follow(terminal.place.notice("cut")):
                await channel.send(data)

        terminal.viewers.report(channel.number)
        try:
            await terminal.open()
            if request["warm"] and not self._workbench.live_kernel(terminal.place):
                self._workbench.spare_kernel(terminal.place)
            await race(show(), self._take_keys(channel, terminal))
        finally:
            terminal.viewers.leave(channel.number)

    async def _take_keys(self, channel: Channel, terminal: Terminal) -> None:
        async for message in channel:
            if message[:1] == KEYS:
                terminal.viewers.use(channel.number)
                if message[1:]:
                    await terminal.type(message[1:])
            elif message[:1] == ORDER:
                size = parse_json(message[1:])
                terminal.viewers.report(channel.number, (size["rows"], size["columns"]))

    async def terminal_program(self, _: Channel, request: Json) -> Json:
        return {"program": self._workbench.terminal(Place(**request["place"])).program()}

    async def free_terminal(self, _: Channel, request: Json) -> Json:
        await self._workbench.terminal(Place(**request["place"])).free()
        return {}

    async def warm(self, _: Channel, request: Json) -> Json:
        await self._workbench.spare_kernel(Place(**request["place"])).wait_until_ready()
        return {}

    async def end_kernel(self, _: Channel, request: Json) -> Json:
        place = Place(**request["place"])
        self._workbench.end_kernel(place)
        self._workbench.spare_kernel(place)
        return {}

    async def end_other_kernels(self, _: Channel, request: Json) -> Json:
        await self._workbench.end_idle_kernels(but=request["lesson"])
        return {}

    async def complete(self, channel: Channel, request: Json) -> None:
        place = Place(**request["place"])
        kernel = self._workbench.live_kernel(place) or self._workbench.spare_kernel(place)

        async def answer() -> None:
            await kernel.wait_until_ready()
            await channel.send_json(await kernel.complete(request["code"], request["cursor"]))

        if not await within(8, answer()):
            await channel.send_json({"matches": [], "start": request["cursor"]})
