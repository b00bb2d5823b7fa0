"""Work that must get done, however long the database or the engine is away."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

import structlog
from labrun_lab.channels import ChannelClosed
from labrun_orchestrator.engine.engine import EngineError, is_refusal
from labrun_orchestrator.storage.database import DATABASE_AWAY

P = ParamSpec("P")
T = TypeVar("T")

OUTAGES = (*DATABASE_AWAY, ChannelClosed, *EngineError)
_MAX_REFUSALS = 5
"""Some pass within a moment, such as that for a container which is changing its state."""

log = structlog.get_logger()


async def patiently(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Makes a blocking call in a thread, again and again until no outage is in its way.

    An engine that keeps refusing the call is no outage, and its error is raised.
    """
    refusals = 0
    while True:
        try:
            return await asyncio.to_thread(call, *args, **kwargs)
        except OUTAGES as outage:
            refusals += is_refusal(outage)
            if refusals >= _MAX_REFUSALS:
                raise
            log.warning("will try again", call=call.__name__, error=_first_line(outage))
            await asyncio.sleep(1)


async def every(seconds: float, job: Callable[[], Awaitable[object]]) -> None:
    """One failure must not end a loop that the host depends on."""
    while True:
        try:
            await job()
        except OUTAGES as outage:
            log.warning("will try again", job=job.__name__, error=_first_line(outage))
            await asyncio.sleep(1)
        except Exception:
            log.exception("job failed", job=job.__name__)
            await asyncio.sleep(1)
        await asyncio.sleep(seconds)


class Background:
    """Holds on to tasks that nobody waits for, and logs their faults."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("task failed", exc_info=error)


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
