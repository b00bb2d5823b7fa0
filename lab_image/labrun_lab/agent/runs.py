"""Runs each run once, and keeps its output until the worker says that it is stored."""

import asyncio
import json
import traceback

from labrun_lab.agent.clues import clues
from labrun_lab.agent.processes import start_piped
from labrun_lab.agent.run import Run
from labrun_lab.agent.usage import LimitCounters
from labrun_lab.agent.workbench import Workbench
from labrun_lab.channels import Channel, Declined, Json, log
from labrun_lab.waiting import race, within

_REDRAWN_BYTES_PER_SECOND = 300_000
_LONGEST_PAUSE = 5


class Runs:
    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._unstored: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._seen: set[str] = set()

    async def has_run(self, _: Channel, request: Json) -> Json:
        return {"known": request["id"] in self._seen}

    async def serve(self, channel: Channel, request: Json) -> None:
        """Starts a run, or takes up one that a worker before this one started."""
        run_id = request["id"]
        if run_id not in self._seen:
            self._seen.add(run_id)
            run = Run(request)
            self._unstored[run_id] = run, asyncio.create_task(self._carry_out(run))
        if run_id not in self._unstored:
            raise Declined("already_stored")
        run = self._unstored[run_id][0]
        await race(self._obey(channel, run), self._report(channel, run))
        self._unstored.pop(run_id, None)

    async def _report(self, channel: Channel, run: Run) -> None:
        async for events in run.log.follow(0):
            size = run.log.size_of(events)
            for event in events:
                await channel.send_json(event)
            # Frames that are drawn over during this pause never leave the lab.
            if any(event["type"] in ("clear", "update") for event in events):
                pause = min(size / _REDRAWN_BYTES_PER_SECOND, _LONGEST_PAUSE)
                await within(pause, run.log.wait_for_end())
        await channel.send_json({"type": "end", **run.result})
        await asyncio.Future()

    async def _obey(self, channel: Channel, run: Run) -> None:
        while "stored" not in (order := await channel.receive_json()):
            if "stop" in order:
                run.stop_wanted.set()
            elif not run.log.ended:
                run.answer(order["input"])

    async def _carry_out(self, run: Run) -> None:
        counters = LimitCounters.now()
        try:
            await self._execute(run)
        except Declined as declined:
            run.result["reason"] = str(declined)
        except Exception:
            log(traceback.format_exc())
            run.result["reason"] = "lab_failed"
        if run.stop_wanted.is_set():
            run.result["status"] = "stopped"
        elif run.result.get("exit_code") == 0:
            run.result["status"] = "succeeded"
        else:
            run.result |= {"status": "failed", "clues": clues(run)}
            if run.result.get("reason") != "terminal_busy":
                limit = counters.limit_met_since(run.last_words)
                run.result["reason"] = limit or run.result.get("reason")
                if limit == "offline":
                    run.print(f"{run.place.notice('offline')}\n", "stderr")
        run.finish()

    async def _execute(self, run: Run) -> None:
        if run.kind == "cell":
            await self._workbench.kernel(run.place).run(run)
            return
        await self._workbench.terminal(run.place).run(run)
        if run.check and run.result["exit_code"] == 0:
            command = ["python3", "-P", "-m", "labrun_lab.kernel.checks", run.check]
            _, verdict = await start_piped(command, run.place.folder(), run.place.environment())
            run.result["check"] = json.loads(await verdict.read() or "null")
