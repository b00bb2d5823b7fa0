"""Runs each run once, and keeps its output until the worker says that it is stored."""

import asyncio
import contextlib
import json
import traceback

from labrun_lab.agent.diagnosis import clues
from labrun_lab.agent.paths import environment_for, notice, working_folder
from labrun_lab.agent.preload import Unsuited
from labrun_lab.agent.processes import own_time, start_piped
from labrun_lab.agent.run import Run
from labrun_lab.agent.sessions import Sessions
from labrun_lab.agent.usage import LimitCounters
from labrun_lab.protocol.channels import Channel
from labrun_lab.protocol.errors import Code, Declined
from labrun_lab.protocol.eventlog import Event
from labrun_lab.protocol.messages import (
    AcceptLateOutput,
    Execute,
    HasRun,
    Known,
    LateOutput,
    RunControl,
)
from labrun_lab.protocol.server import log
from labrun_lab.waiting import race, within

_REDRAWN_BYTES_PER_SECOND = 300_000
_LONGEST_PAUSE = 5


class RunRegistry:
    """The runs that this agent has been given."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._unstored: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._seen: set[str] = set()
        self._late: dict[str, Run] = {}
        self._late_unstored: tuple[str, list[Event]] | None = None
        self._late_changed = asyncio.Event()

    def open(self) -> list[Run]:
        return [run for run, _ in self._unstored.values() if not run.log.ended]

    async def has_run(self, _: Channel, request: HasRun) -> Known:
        return Known(known=request.id in self._seen)

    async def serve(self, channel: Channel, request: Execute) -> None:
        """Starts a run, or takes up one that a worker before this one started."""
        run_id = request.id
        if run_id not in self._seen:
            self._seen.add(run_id)
            run = Run(request, self._note_late_output)
            self._unstored[run_id] = run, asyncio.create_task(self._run_to_end(run))
        if run_id not in self._unstored:
            raise Declined(Code.ALREADY_STORED)
        run = self._unstored[run_id][0]
        await race(self._take_controls(channel, run), self._report(channel, run))
        self._unstored.pop(run_id, None)
        run.log.forget_all()
        self._late_changed.set()

    async def send_late_output(self, channel: Channel, _: AcceptLateOutput) -> None:
        while not self._late_unstored:
            if run_id := next((each for each in self._late if each not in self._unstored), None):
                self._late_unstored = run_id, self._late.pop(run_id).take_late_events()
            else:
                self._late_changed.clear()
                await self._late_changed.wait()
                if channel.closed:
                    return
        run_id, events = self._late_unstored
        await channel.send_json(LateOutput(run=run_id, count=len(events)))
        for event in events:
            await channel.send_json(event)
        await channel.receive()
        self._late_unstored = None

    def _note_late_output(self, run: Run) -> None:
        self._late[run.id] = run
        self._late_changed.set()

    async def _report(self, channel: Channel, run: Run) -> None:
        async for events in run.log.batches_after(0):
            size = run.log.size_of(events)
            for event in events:
                await channel.send_json(event)
            # Frames that are drawn over during this pause never leave the lab.
            if any(event["type"] in ("clear", "update") for event in events):
                pause = min(size / _REDRAWN_BYTES_PER_SECOND, _LONGEST_PAUSE)
                await within(pause, run.log.wait_for_end())
        await channel.send_json(run.result)
        await asyncio.Future()

    async def _take_controls(self, channel: Channel, run: Run) -> None:
        control: RunControl
        while "stored" not in (control := json.loads(await channel.receive())):
            if "stop" in control:
                run.stop_wanted.set()
            elif not run.log.ended:
                run.answer(control["input"])

    async def _run_to_end(self, run: Run) -> None:
        counters = LimitCounters.now()
        try:
            await (
                race(self._execute(run), _stop_in_time(run)) if run.seconds else self._execute(run)
            )
        except Declined as declined:
            run.result.reason = declined.code
        except Exception:
            log(traceback.format_exc())
            run.result.reason = Code.LAB_FAILED
        if run.stop_wanted.is_set():
            run.result.status = "stopped"
        elif run.result.exit_code == 0:
            run.result.status = "succeeded"
        else:
            run.result.clues = clues(run)
            if run.result.reason != "terminal_busy":
                limit = counters.limit_met_since(run.output_tail)
                run.result.reason = limit or run.result.reason or _download_trouble(run)
                if limit == "offline":
                    run.print(f"{notice(run.context, 'offline')}\n", "stderr")
        run.finish()

    async def _execute(self, run: Run) -> None:
        self._sessions.spare.watch_memory()
        if run.kind == "cell":
            while True:
                with contextlib.suppress(Unsuited):  # The next kernel is a fresh one.
                    await self._sessions.kernel(run.context).run(run)
                    return
        await self._sessions.terminal(run.context).run(run)
        if run.check and run.result.exit_code == 0:
            await race(_check_command(run, run.check), run.stop_wanted.wait())


async def _check_command(run: Run, check: str) -> None:
    command = ["python3", "-P", "-m", "labrun_lab.kernel.checks", check, str(run.check_seconds)]
    process, verdict = await start_piped(
        command, working_folder(run.context), environment_for(run.context)
    )
    try:
        run.record_check(json.loads(await verdict.read() or "null"))
    finally:
        process.kill_session()


async def _stop_in_time(run: Run) -> None:
    async for seconds in own_time():
        run.result.seconds += seconds
        if run.result.seconds >= (run.seconds or 0):
            run.stop_wanted.set()


def _download_trouble(run: Run) -> str | None:
    codes = set(run.refused_urls.values())
    if codes - {"unreachable"}:
        return "download_refused"
    return "download_failed" if codes else None
