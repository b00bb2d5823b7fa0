"""Waiting for a run and streaming its output, driven by wake-ups."""

import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial

from attrs import frozen
from labrun_lab.protocol.errors import ChannelClosed, LabError
from labrun_lab.protocol.eventlog import Event
from labrun_orchestrator.labs.gateway import Gateway, WatchRun
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.runs import transcript
from labrun_orchestrator.runs.runs import Runs, has_events
from labrun_orchestrator.states import UNFINISHED, RunStatus
from labrun_orchestrator.storage.tables import Run
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from labrun_web.live.output_budget import OutputBudget
from labrun_web.live.wakeups import POLL_SECONDS, Listener, Wakeups

type Prepare[T] = Callable[[Run, list[Event]], T]
"""Makes events ready to be sent. It is called in a thread, and its result may be shared."""

_SMALL_BYTES = 4096
"""Bytes of output that are shown whatever their account has used."""
_SECONDS_PER_BATCH = 0.0005
_SECONDS_PER_BYTE = 1e-8
"""What passing a batch on costs the event loop, roughly."""


@frozen
class RunStreams:
    """A run's output: from the worker while it runs, and then from the database."""

    _runs: Runs
    _labs: Labs
    _gateway: Gateway
    _wakeups: Wakeups
    _budget: OutputBudget

    async def wait_for_end(self, run: Run, listener: Listener, seconds: float) -> Run:
        """Gives a summary of the run, as soon as it has ended or the time is over."""
        deadline = time.monotonic() + seconds
        while run.status in UNFINISHED and (left := deadline - time.monotonic()) > 0:
            await listener.wait(min(left, POLL_SECONDS))
            run = await run_in_threadpool(self._runs.summary, run.account_id, run.id)
        return run

    async def stored_events[T](self, run: Run, prepare: Prepare[T], after: int = 0) -> T:
        def work() -> T:
            whole = run if has_events(run) else self._runs.get(run.account_id, run.id)
            return prepare(
                run, [each for each in transcript.unpack(whole.events) if each["n"] > after]
            )

        is_small = has_events(run) and transcript.is_shorter(run.events, _SMALL_BYTES)
        key = (prepare, run.id, run.size, after)
        return await self._budget.spend(run.account_id, key, work, is_small=is_small)

    async def stream[T](
        self, run: Run, prepare: Prepare[T], after: int = 0
    ) -> AsyncGenerator[Run | T]:
        """Gives the run whenever its status changes, and between those its events, to its end."""
        status = None
        with self._wakeups.listen(run.account_id) as listener:
            while True:
                if run.status in UNFINISHED:
                    run = await run_in_threadpool(self._runs.summary, run.account_id, run.id)
                if run.status not in UNFINISHED:
                    yield await self.stored_events(run, prepare, after)
                    yield run
                    return
                if run.status != status:
                    status = run.status
                    yield run
                if run.status == RunStatus.RUNNING:
                    with contextlib.suppress(LabError):
                        live = self._live_events(run, listener, prepare, after)
                        async with contextlib.aclosing(live):
                            async for last, prepared in live:
                                after = last
                                yield prepared
                        continue
                await listener.wait(0.5 if run.status == RunStatus.RUNNING else POLL_SECONDS)

    async def _live_events[T](
        self, run: Run, listener: Listener, prepare: Prepare[T], after: int
    ) -> AsyncGenerator[tuple[int, T]]:
        """Gives the worker's batches, each with its last number, until there is news of the run."""

        def work(batch: bytes) -> tuple[int, T]:
            events = from_json(batch)
            return events[-1]["n"], prepare(run, events)

        async def next_batch(most: int | None) -> tuple[int, T] | None:
            """Gives the next batch, or None where more than `most` bytes are waiting."""
            await stream.send(b"%d" % most if most else b"")
            if (batch := await stream.receive()) == b"[]":
                return None
            budget.charge(account_id, _SECONDS_PER_BATCH + len(batch) * _SECONDS_PER_BYTE)
            key = (prepare, run.id, batch)
            return await budget.spend(account_id, key, partial(work, batch), is_small=bool(most))

        budget, account_id = self._budget, run.account_id
        lab = await run_in_threadpool(self._labs.status, account_id)
        watching = self._gateway.to_lab(lab).open(WatchRun(run=run.id, after=after))
        async with watching as stream:
            try:
                while True:
                    if not (prepared := await next_batch(_SMALL_BYTES)):
                        async with budget.one_at_a_time(account_id):
                            if budget.allows_live_output(account_id):
                                prepared = await next_batch(None)
                    if prepared:
                        yield prepared
                    # In debt, a line or a prompt still gets through each second.
                    for _ in range(4):
                        if budget.allows_live_output(account_id):
                            break
                        if ("run", run.id) in await listener.wait(0.25):
                            return
            except ChannelClosed as closed:
                if closed.code:  # Without one, the run has ended.
                    raise
