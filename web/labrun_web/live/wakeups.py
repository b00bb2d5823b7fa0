"""One subscription to Redis for the whole process, passed on to whoever waits."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator

import redis.asyncio
from labrun_lab.waiting import within
from labrun_orchestrator.bus import WAKE_CHANNEL
from labrun_orchestrator.errors import N_, TooMany
from redis.exceptions import RedisError

POLL_SECONDS = 2
_MAX_LISTENERS = 300


class Listener:
    """One waiter's wake-ups. They can be lost, so every wait ends, and the waiter then looks."""

    def __init__(self) -> None:
        self._heard: dict[tuple[str, str], None] = {}
        self._woken = asyncio.Event()

    def notify(self, topic: str, subject: str) -> None:
        self._heard[topic, subject] = None
        self._woken.set()

    async def wait(self, seconds: float) -> list[tuple[str, str]]:
        await within(seconds, self._woken.wait())
        self._woken.clear()
        heard, self._heard = list(self._heard), {}
        return heard


class Wakeups:
    """The listeners of this process, by account."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._listeners: dict[str, set[Listener]] = defaultdict(set)

    @contextlib.contextmanager
    def listen(self, account_id: str) -> Iterator[Listener]:
        if len(self._listeners[account_id]) >= _MAX_LISTENERS:
            raise TooMany("too_many_connections", N_("Too many pages are open. Please close some."))
        self._listeners[account_id].add(listener := Listener())
        try:
            yield listener
        finally:
            self._listeners[account_id].remove(listener)
            if not self._listeners[account_id]:
                del self._listeners[account_id]

    async def run(self) -> None:
        while True:
            with contextlib.suppress(RedisError, OSError):
                await self._relay()
            await asyncio.sleep(0.5)

    async def _relay(self) -> None:
        client = redis.asyncio.Redis.from_url(
            self._url, decode_responses=True, health_check_interval=10
        )
        async with client, client.pubsub(ignore_subscribe_messages=True) as subscription:
            await subscription.subscribe(WAKE_CHANNEL)
            while True:
                if message := await subscription.get_message(timeout=10):
                    account_id, topic, subject = message["data"].split(" ")
                    for listener in self._listeners.get(account_id, ()):
                        listener.notify(topic, subject)


def too_many_connections() -> TooMany:
    return TooMany("too_many_connections", N_("Too many pages are open. Please close some."))
