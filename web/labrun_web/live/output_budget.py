"""Bounds the time that a web process spends on runs' outputs, and shares it out by account.

Decoding and sanitising hold Python's lock, so whatever they take, every other request waits for.
"""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio

_SHARE = 0.15
"""Of a core, for all accounts together, once they have used their allowances."""
_LIVE_ALLOWANCE = 0.2
_ALLOWANCE = 1.0
"""Seconds of CPU. A run's result is still shown at once when its live output has to wait."""
_REPAY_SECONDS = 0.05


class _Queue:
    """One account's waiting calls. It is dropped, with its last result, when none is left."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.fetching = asyncio.Lock()
        self.key: object = None
        self.result: Any = None


class OutputBudget:
    """The CPU time that each account owes for its output."""

    def __init__(self) -> None:
        self._debts: dict[str, float] = {}
        self._repaid_at = time.monotonic()
        self._queues: weakref.WeakValueDictionary[str, _Queue] = weakref.WeakValueDictionary()
        self._threads = anyio.CapacityLimiter(2)

    def allows_live_output(self, account_id: str) -> bool:
        return self._debt(account_id) < _LIVE_ALLOWANCE

    def charge(self, account_id: str, seconds: float) -> None:
        self._debts[account_id] = self._debt(account_id) + seconds

    @contextlib.asynccontextmanager
    async def one_at_a_time(self, account_id: str) -> AsyncIterator[None]:
        """Lets one reader at a time fetch large output, or each would hold a copy at once."""
        queue = self._queues.setdefault(account_id, _Queue())
        async with queue.fetching:
            yield

    async def spend[T](
        self, account_id: str, key: object, work: Callable[[], T], *, is_small: bool = False
    ) -> T:
        """Does `work` in a thread. Calls that wait together with the same `key` share a result.

        Work that `is_small` is charged too, but waits for nothing.
        """
        if is_small:
            return await self._charged(account_id, work, None)
        queue = self._queues.setdefault(account_id, _Queue())
        async with queue.lock:
            if queue.key != key:
                while self._debt(account_id) > _ALLOWANCE:
                    await asyncio.sleep(2 * _REPAY_SECONDS)
                queue.result = await self._charged(account_id, work, self._threads)
                queue.key = key
            result: T = queue.result
            return result

    async def _charged[T](
        self, account_id: str, work: Callable[[], T], threads: anyio.CapacityLimiter | None
    ) -> T:
        def timed() -> tuple[T, float]:
            began = time.thread_time()
            return work(), time.thread_time() - began

        result, seconds = await anyio.to_thread.run_sync(timed, limiter=threads)
        self.charge(account_id, seconds)
        return result

    def _debt(self, account_id: str) -> float:
        if (elapsed := time.monotonic() - self._repaid_at) > _REPAY_SECONDS:
            self._repaid_at += elapsed
            self._pay_off(elapsed * _SHARE)
        return self._debts.get(account_id, 0)

    def _pay_off(self, seconds: float) -> None:
        """Reduces all debts in equal parts. What a small one leaves goes to the larger ones."""
        debts, self._debts = sorted(self._debts.items(), key=lambda each: each[1]), {}
        for number, (account_id, debt) in enumerate(debts):
            paid = min(debt, seconds / (len(debts) - number))
            seconds -= paid
            if debt > paid:
                self._debts[account_id] = debt - paid
