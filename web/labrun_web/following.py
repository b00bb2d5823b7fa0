"""Waiting on runs and labs, without polling on the way of a run."""

import contextlib
import json
import time
from collections.abc import AsyncGenerator, Callable

from labrun_lab.channels import Declined
from labrun_lab.eventlog import Event
from labrun_orchestrator.labs.labs import LabStatus
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.storage.tables import Run
from starlette.concurrency import run_in_threadpool

from labrun_web.site import Site

_LOOK_AGAIN = 2
_START_SECONDS = 60


async def ended_run(site: Site, account_id: str, first: Callable[[], Run], seconds: float) -> Run:
    """The run that `first` gives, as soon as it has ended or the time is over."""
    deadline = time.monotonic() + seconds
    with site.wakeups.listen(account_id) as listener:
        run = await run_in_threadpool(first)
        while run.status in OPEN and (left := deadline - time.monotonic()) > 0:
            await listener.wait(min(left, _LOOK_AGAIN))
            run = await run_in_threadpool(site.core.runs.get, account_id, run.id)
    return run


async def stored_events(run: Run) -> list[Event]:
    if run.size < 1024:
        return transcript.unpack(run.events)
    return await run_in_threadpool(transcript.unpack, run.events)


async def follow_run(
    site: Site, account_id: str, run_id: str, after: int = 0
) -> AsyncGenerator[Run | list[Event], None]:
    """The run whenever its status changes, and between those its events. It ends with the run."""
    core, status = site.core, None
    with site.wakeups.listen(account_id) as listener:
        while True:
            run = await run_in_threadpool(core.runs.get, account_id, run_id)
            if run.status not in OPEN:
                yield [event for event in await stored_events(run) if event["n"] > after]
                yield run
                return
            if run.status != status:
                status = run.status
                yield run
            if run.status == "running":
                lab = await run_in_threadpool(core.labs.status, account_id)
                watching = core.gateway.open(
                    lab.address, "watch", lab=lab.id, run=run_id, after=after
                )
                with contextlib.suppress(Declined):
                    async with watching as stream:
                        async for message in stream:
                            after = (event := json.loads(message))["n"]
                            yield [event]
                    continue
            await listener.wait(0.5 if run.status == "running" else _LOOK_AGAIN)


async def running_lab(site: Site, account_id: str, *, start: bool = True) -> LabStatus:
    """Waits for the learner's lab. Starting it also counts as using it."""
    deadline = time.monotonic() + _START_SECONDS
    with site.wakeups.listen(account_id) as listener:
        if start:
            await run_in_threadpool(site.core.labs.start, account_id)
        while True:
            lab = await run_in_threadpool(site.core.labs.status, account_id)
            if lab.state == "running":
                return lab
            if lab.state in ("stopped", "failed") or time.monotonic() > deadline:
                raise Declined(lab.reason or "lab_not_running")
            await listener.wait(_LOOK_AGAIN)
