"""The runs of one launch. They outlast a link that breaks, and are taken up over the next."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from labrun_lab.channels import ChannelClosed, ProtocolError
from labrun_orchestrator.storage.tables import Run

from labrun_worker.follower import Connection, Follower
from labrun_worker.host_parts import HostParts
from labrun_worker.patience import Background

log = structlog.get_logger()


class Followers:
    def __init__(self, parts: HostParts, on_end: Callable[[bool], Awaitable[None]]) -> None:
        """`on_end` hears of each run's end, and whether others wait behind it."""
        self._parts = parts
        self._on_end = on_end
        self._followers: dict[str, Follower] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._background = Background()

    def get(self, run_id: str) -> Follower | None:
        return self._followers.get(run_id)

    def follow(self, run: Run, connection: Connection) -> None:
        """Saying it again does nothing but pass on a wish to stop."""
        if run.id not in self._tasks:
            if earlier := self.get(run.id):
                earlier.log.end()  # Its link broke. Its viewers move on to the new one.
            follower = Follower(self._parts.core, self._parts.seating, run, connection)
            self._followers[run.id] = follower
            self._tasks[run.id] = self._background.start(self._see_through(follower, connection))
        if run.stop_wanted:
            self._followers[run.id].stop_wanted.set()

    async def let_go(self) -> None:
        """The link is gone."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._tasks.clear()

    async def interrupt(self, reason: str) -> None:
        """The lab is gone."""
        for follower in self._followers.values():
            await follower.interrupt(reason)

    async def _see_through(self, follower: Follower, connection: Connection) -> None:
        run, more = follower.run, False
        try:
            more = await follower.follow()
            del self._followers[run.id]
        except (ChannelClosed, ProtocolError) as error:
            if str(error) == "already_stored":  # Two dispatches crossed.
                await self._give_up(follower)
            else:
                connection.link.break_off(ProtocolError(str(error)))
        except Exception:
            log.exception("a run could not be stored", run_id=run.id, lab_id=run.lab_id)
            await self._give_up(follower)
        finally:
            del self._tasks[run.id]
        await self._on_end(more)

    async def _give_up(self, follower: Follower) -> None:
        await follower.interrupt("lab_failed")
        del self._followers[follower.run.id]
