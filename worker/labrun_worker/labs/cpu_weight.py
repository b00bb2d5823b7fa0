"""A lab's share of a busy CPU, which is larger when its learner has just asked for something."""

import asyncio
import time

import structlog
from attrs import Factory, define
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import EngineError
from labrun_orchestrator.engine.specifications import Priority

_LONG_SECONDS = 15
"""More than lie between two reports."""

log = structlog.get_logger()


@define
class CpuWeight:
    """The priority that a container should have, and the one that it has, if that is known."""

    _engine: Engine
    _container: str
    _actual: Priority | None
    _wanted: Priority = Priority.USUAL
    _calm_at: float = Factory(time.monotonic)
    _changed: asyncio.Event = Factory(asyncio.Event)

    def restore(self) -> None:
        """Gives it the usual share, as somebody waits for what it does next."""
        self._calm_at = time.monotonic()
        self._want(Priority.USUAL)

    def lower_for_preloading(self) -> None:
        self._want(Priority.LAST)

    def report(self, *, is_busy: bool) -> None:
        """Takes in whether the lab has been computing since the last report."""
        if self._wanted == Priority.LAST:
            return
        if not is_busy:
            self.restore()
        elif time.monotonic() - self._calm_at >= _LONG_SECONDS:
            self._want(Priority.LONG_AT_WORK)

    async def keep_applying(self) -> None:
        while True:
            self._changed.clear()
            if (wanted := self._wanted) == self._actual:
                await self._changed.wait()
                continue
            self._actual = None
            try:
                await asyncio.to_thread(self._engine.set_cpu_shares, self._container, int(wanted))
                self._actual = wanted
            except EngineError as error:
                log.warning("CPU weight not changed", container=self._container, error=str(error))
            # Each change costs the engine more than most runs do.
            await asyncio.sleep(0.2 if self._actual else 5)

    def _want(self, priority: Priority) -> None:
        if priority != self._wanted:
            self._wanted = priority
            self._changed.set()
