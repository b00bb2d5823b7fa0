import asyncio

from labrun_lab.waiting import within


def test_a_cancellation_is_not_lost_when_the_job_ends_in_the_same_moment():
    async def cancel_as_it_ends():
        event = asyncio.Event()
        waiting = asyncio.create_task(within(60, event.wait()))
        await asyncio.sleep(0.01)
        event.set()
        waiting.cancel()
        await asyncio.wait([waiting])
        return waiting.cancelled()

    assert asyncio.run(cancel_as_it_ends())
