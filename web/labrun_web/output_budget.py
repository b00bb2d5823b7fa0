"""Bounds the time that a web process spends on runs' outputs, and shares it out by account.

Decoding and sanitising hold Python's lock, so whatever they take, every other request waits for.
"""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_SHARE = 0.15
"""Of a core, for all accounts together, once they have used their allowances."""
_LIVE_ALLOWANCE = 0.2
_ALLOWANCE = 1.0
"""Seconds of CPU. A run's result is still shown at once when its live output has to wait."""
_SETTLE_SECONDS = 0.05


class _Line:
    """One account's waiting calls. It is dropped, with its last result, when none is left."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.turn = asyncio.Lock()
        self.key: object = None
        self.result: Any = None


class OutputBudget:
    def __init__(self) -> None:
        self._debts: dict[str, float] = {}
        self._settled_at = time.monotonic()
        self._lines: weakref.WeakValueDictionary[str, _Line] = weakref.WeakValueDictionary()
        self._threads = anyio.CapacityLimiter(2)

    def allows_live_output(self, account_id: str) -> bool:
        return self._debt(account_id) < _LIVE_ALLOWANCE

    def charge(self, account_id: str, seconds: float) -> None:
        self._debts[account_id] = self._debt(account_id) + seconds

    @contextlib.asynccontextmanager
    async def turn(self, account_id: str) -> AsyncIterator[None]:
        """For fetching large output, or each of the account's readers would hold a copy at once."""
        line = self._lines.setdefault(account_id, _Line())
        async with line.turn:
            yield

    async def spend(
        self, account_id: str, key: object, work: Callable[[], T], *, is_little: bool = False
    ) -> T:
        """Does `work` in a thread. Calls that wait together with the same `key` share a result.

        Work that `is_little` is charged too, but waits for nothing.
        """
        if is_little:
            return await self._charged(account_id, work, None)
        line = self._lines.setdefault(account_id, _Line())
        async with line.lock:
            if line.key != key:
                while self._debt(account_id) > _ALLOWANCE:
                    await asyncio.sleep(2 * _SETTLE_SECONDS)
                line.result = await self._charged(account_id, work, self._threads)
                line.key = key
            result: T = line.result
            return result

    async def _charged(
        self, account_id: str, work: Callable[[], T], threads: anyio.CapacityLimiter | None
    ) -> T:
        def timed() -> tuple[T, float]:
            began = time.thread_time()
            return work(), time.thread_time() - began

        result, seconds = await anyio.to_thread.run_sync(timed, limiter=threads)
        self.charge(account_id, seconds)
        return result

    def _debt(self, account_id: str) -> float:
        if (elapsed := time.monotonic() - self._settled_at) > _SETTLE_SECONDS:
            self._settled_at += elapsed
            self._pay_off(elapsed * _SHARE)
        return self._debts.get(account_id, 0)

    def _pay_off(self, seconds: float) -> None:
        """In equal parts. What a small debt does not need goes to the larger ones."""
        debts, self._debts = sorted(self._debts.items(), key=lambda each: each[1]), {}
        for number, (account_id, debt) in enumerate(debts):
            paid = min(debt, seconds / (len(debts) - number))
            seconds -= paid
            if debt > paid:
                self._debts[account_id] = debt - paid
