"""Two ways to wait that asyncio lacks."""

import asyncio
from collections.abc import Awaitable


async def race(*jobs: Awaitable[object]) -> None:
    """Runs jobs until the first one ends, cancels the others, and raises what it raised."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()


async def within(seconds: float, job: Awaitable[object]) -> bool:
    """Whether a job ends in time. If not, it is cancelled."""
    try:
        async with asyncio.timeout(seconds):
            await job
    except TimeoutError:
        return False
    return True
