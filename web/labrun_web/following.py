"""Waiting on runs and labs, without polling on the way of a run."""

import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import TypeVar

from labrun_lab.channels import Declined
from labrun_lab.eventlog import Event
from labrun_orchestrator.labs.labs import LabStatus
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.runs import OPEN, is_whole
from labrun_orchestrator.storage.tables import Run
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from labrun_web.site import Site
from labrun_web.wakeups import Listener

T = TypeVar("T")
Prepare = Callable[[Run, list[Event]], T]
"""Makes events ready to be sent. It is called in a thread, and its result may be shared."""

_LOOK_AGAIN = 2
_START_SECONDS = 60
_LITTLE = 4096
"""Bytes of output that are shown whatever their account has used."""
_SECONDS_PER_BATCH = 0.0005
_SECONDS_PER_BYTE = 1e-8
"""What passing a batch on costs the event loop, roughly."""


async def ended_run(site: Site, run: Run, listener: Listener, seconds: float) -> Run:
    """A glance at the run, as soon as it has ended or the time is over."""
    deadline = time.monotonic() + seconds
    while run.status in OPEN and (left := deadline - time.monotonic()) > 0:
        await listener.wait(min(left, _LOOK_AGAIN))
        run = await run_in_threadpool(site.core.runs.glance, run.account_id, run.id)
    return run


async def stored_events(site: Site, run: Run, prepare: Prepare[T], after: int = 0) -> T:
    def work() -> T:
        whole = run if is_whole(run) else site.core.runs.get(run.account_id, run.id)
        return prepare(run, [each for each in transcript.unpack(whole.events) if each["n"] > after])

    is_little = is_whole(run) and transcript.is_shorter(run.events, _LITTLE)
    key = (prepare, run.id, after)
    return await site.outputs.spend(run.account_id, key, work, is_little=is_little)


async def follow_run(
    site: Site, account_id: str, run_id: str, prepare: Prepare[T], after: int = 0
) -> AsyncGenerator[Run | T, None]:
    """The run whenever its status changes, and between those its events. It ends with the run."""
    status = None
    with site.wakeups.listen(account_id) as listener:
        while True:
            run = await run_in_threadpool(site.core.runs.glance, account_id, run_id)
            if run.status not in OPEN:
                yield await stored_events(site, run, prepare, after)
                yield run
                return
            if run.status != status:
                status = run.status
                yield run
            if run.status == "running":
                with contextlib.suppress(Declined):
                    live = _live_events(site, run, listener, prepare, after)
                    async with contextlib.aclosing(live):
                        async for last, prepared in live:
                            after = last
                            yield prepared
                    continue
            await listener.wait(0.5 if run.status == "running" else _LOOK_AGAIN)


async def _live_events(
    site: Site, run: Run, listener: Listener, prepare: Prepare[T], after: int
) -> AsyncGenerator[tuple[int, T], None]:
    """Batches from the worker, each with its last number, until there is news of the run."""

    def work(batch: bytes) -> tuple[int, T]:
        events = from_json(batch)
        return events[-1]["n"], prepare(run, events)

    async def next_batch(most: int | None) -> tuple[int, T] | None:
        """None where more than `most` bytes are waiting."""
        await stream.send(b"%d" % most if most else b"")
        if (batch := await stream.receive()) is None:
            raise EOFError
        if batch == b"[]":
            return None
        outputs.charge(account_id, _SECONDS_PER_BATCH + len(batch) * _SECONDS_PER_BYTE)
        key = (prepare, run.id, batch)
        return await outputs.spend(account_id, key, partial(work, batch), is_little=bool(most))

    outputs, account_id = site.outputs, run.account_id
    lab = await run_in_threadpool(site.core.labs.status, account_id)
    watching = site.core.gateway.open(lab.address, "watch", lab=lab.id, run=run.id, after=after)
    async with watching as stream:
        with contextlib.suppress(EOFError):
            while True:
                if not (prepared := await next_batch(_LITTLE)):
                    async with outputs.turn(account_id):
                        if outputs.allows_live_output(account_id):
                            prepared = await next_batch(None)
                if prepared:
                    yield prepared
                for _ in range(4):  # In debt, a line or a prompt still gets through each second.
                    if outputs.allows_live_output(account_id):
                        break
                    if ("run", run.id) in await listener.wait(0.25):
                        return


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
