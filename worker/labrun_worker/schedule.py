"""Chores of the whole installation. Every worker tries, and the database lets one of them."""

from collections.abc import Awaitable, Callable

from labrun_orchestrator.core import Core


class Schedule:
    def __init__(self, core: Core) -> None:
        self._core = core

    def jobs(self) -> list[tuple[float, Callable[[], Awaitable[object]]]]:
        return []
