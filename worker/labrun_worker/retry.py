"""Work that must get done, however long the database or the engine is away."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from typing import Any

import structlog
from labrun_lab.protocol.errors import ChannelClosed
from labrun_orchestrator.engine.errors import EngineError, EngineRefused
from labrun_orchestrator.storage.database import DATABASE_AWAY

OUTAGES = (*DATABASE_AWAY, ChannelClosed, EngineError, TimeoutError)
_MAX_REFUSALS = 5
"""Some pass within a moment, such as that for a container which is changing its state."""

log = structlog.get_logger()


async def retry_in_thread[**P, T](call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Makes a blocking call in a thread, again and again until no outage is in its way.

    An engine that keeps refusing the call is no outage, and its error is raised.
    """
    refusals = 0
    while True:
        try:
            return await asyncio.to_thread(call, *args, **kwargs)
        except OUTAGES as outage:
            refusals += isinstance(outage, EngineRefused)
            if refusals >= _MAX_REFUSALS:
                raise
            log.warning("will try again", call=call.__name__, error=_first_line(outage))
            await asyncio.sleep(1)


async def every(seconds: float, job: Callable[[], object]) -> None:
    """Repeats a job with that pause, whatever it raises. One that blocks gets a thread."""
    while True:
        try:
            await (job() if inspect.iscoroutinefunction(job) else asyncio.to_thread(job))
        except OUTAGES as outage:
            log.warning("will try again", job=job.__name__, error=_first_line(outage))
            await asyncio.sleep(1)
        except Exception:
            log.exception("job failed", job=job.__name__)
            await asyncio.sleep(1)
        await asyncio.sleep(seconds)


class Background:
    """A set of tasks that nobody waits for, whose faults are logged."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start[T](self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("task failed", exc_info=error)


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
