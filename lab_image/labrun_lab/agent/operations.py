"""The agent's operations: one for each request in `protocol/messages.py`."""

import asyncio
import contextlib
import json
import time
from functools import partial

from labrun_lab.agent import delivery, files, ports, usage
from labrun_lab.agent.downloads import refusals
from labrun_lab.agent.downloads.proxy import Proxy
from labrun_lab.agent.jupyterlab import JupyterLab
from labrun_lab.agent.paths import notice
from labrun_lab.agent.runs import RunRegistry
from labrun_lab.agent.sessions import Sessions
from labrun_lab.agent.terminal.terminal import Terminal
from labrun_lab.agent.widgets import page
from labrun_lab.protocol import messages as m
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.errors import Declined
from labrun_lab.protocol.server import Operations
from labrun_lab.waiting import race

_COMPLETION_SECONDS = 45
"""A kernel's first completion takes two seconds of CPU, of which a busy host gives a lab little."""


class Agent:
    """The table of operations, and those that are too small for a module of their own."""

    def __init__(self) -> None:
        self._sessions = Sessions()
        self._jupyterlab = JupyterLab()
        self._sampled = (time.monotonic(), usage.cpu_seconds())
        runs = RunRegistry(self._sessions)
        self.proxy = Proxy(partial(refusals.announce, runs, self._sessions))
        self.operations: Operations = {
            m.GetStatus: self.status,
            m.Execute: runs.serve,
            m.HasRun: runs.has_run,
            m.AcceptLateOutput: runs.send_late_output,
            m.OpenTerminal: self.terminal,
            m.OpenWidgets: partial(page.serve, self._sessions.widgets),
            m.WatchPorts: ports.watch,
            m.OpenPort: ports.connect,
            m.GetForeground: self.foreground,
            m.FreeTerminal: self.free_terminal,
            m.WarmKernel: self.warm_kernel,
            m.Preload: self.preload,
            m.EndPreloaded: self.end_preloaded,
            m.EndKernel: self.end_kernel,
            m.EndOtherKernels: self.end_other_kernels,
            m.Complete: self.complete,
            m.Deliver: delivery.deliver,
            m.AcceptDownload: self.proxy.accept,
            m.ListChanges: files.list_changes,
            m.ListFolder: files.list_folder,
            m.ReadFile: files.read,
            m.ReadPackageFile: files.read_package_file,
            m.WriteFile: files.write,
            m.MoveFile: files.move,
            m.MakeFolder: files.make_folder,
            m.DeleteFile: files.delete,
            m.ZipHome: files.archive,
            m.OpenJupyterLab: self._jupyterlab.tunnel,
            m.OfferKernel: self._jupyterlab.offer_kernel,
        }

    async def status(self, _: Channel, request: m.GetStatus) -> m.Status:
        then, used = self._sampled
        self._sampled = now, using = time.monotonic(), usage.cpu_seconds()
        working = self._sessions.working or await self._jupyterlab.is_working()
        if (spare := self._sessions.spare).lesson and (working or spare.is_in_the_way):
            spare.watch_memory()
        return m.Status(
            working=working,
            jupyterlab=self._jupyterlab.alive,
            cpu=max(0.0, (using - used) / max(now - then, 1)),
            memory=usage.memory(),
            kernels=self._sessions.kernel_memory(),
            dropped=self._sessions.dropped,
            disk=usage.disk(),
            preloaded=spare.lesson,
        )

    async def terminal(self, channel: Channel, request: m.OpenTerminal) -> None:
        terminal = self._sessions.terminal(request.context)

        async def show() -> None:
            async for data in terminal.screen.stream(notice(terminal.context, "cut")):
                await channel.send(data)

        terminal.viewers.report(channel.number)
        try:
            await terminal.open()
            if request.warm and not self._sessions.live_kernel(terminal.context):
                self._sessions.warm(terminal.context)
            await race(show(), self._take_keys(channel, terminal))
        finally:
            terminal.viewers.leave(channel.number)

    async def _take_keys(self, channel: Channel, terminal: Terminal) -> None:
        async for message in channel:
            if message[:1] == m.KEYS:
                terminal.viewers.use(channel.number)
                if message[1:]:
                    self._sessions.spare.watch_memory()
                    await terminal.type(message[1:])
            elif message[:1] == m.RESIZE:
                size = json.loads(message[1:])
                terminal.viewers.report(channel.number, (size["rows"], size["columns"]))

    async def foreground(self, _: Channel, request: m.GetForeground) -> m.Foreground:
        return m.Foreground(program=self._sessions.terminal(request.context).program())

    async def free_terminal(self, _: Channel, request: m.FreeTerminal) -> m.Done:
        await self._sessions.terminal(request.context).free()
        return m.Done()

    async def warm_kernel(self, _: Channel, request: m.WarmKernel) -> m.Done:
        await self._sessions.spare.get(request.context).wait_until_ready()
        return m.Done()

    async def preload(self, channel: Channel, request: m.Preload) -> m.Done | None:
        spare, context = self._sessions.spare, request.context
        if self._sessions.live_kernel(context):
            return None
        kernel = spare.get_for(context, request.imports)
        await kernel.wait_until_ready()
        if not (request.imports and kernel.awaits_preload) or spare.is_in_the_way:
            return None
        await channel.send_json(m.Done())
        await channel.receive()
        await spare.preload(kernel, context, request.imports)
        return m.Done()

    async def end_preloaded(self, _: Channel, request: m.EndPreloaded) -> m.Done:
        if self._sessions.spare.lesson:
            self._sessions.spare.discard()
        return m.Done()

    async def end_kernel(self, _: Channel, request: m.EndKernel) -> m.Done:
        self._sessions.end_kernel(request.context)
        self._sessions.warm(request.context)
        return m.Done()

    async def end_other_kernels(self, _: Channel, request: m.EndOtherKernels) -> m.Done:
        await self._sessions.end_idle_kernels(but=request.lesson)
        return m.Done()

    async def complete(self, _: Channel, request: m.Complete) -> m.Completions:
        context = request.context
        with contextlib.suppress(TimeoutError, Declined):
            kernel = self._sessions.live_kernel(context) or self._sessions.spare.get(context)
            async with asyncio.timeout(_COMPLETION_SECONDS):
                await kernel.wait_until_ready()
                return await kernel.complete(request.code, request.cursor)
        return m.Completions(matches=[], start=request.cursor)
