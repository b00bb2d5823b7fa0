"""A lesson page's one WebSocket: the lab's state, the runs, the terminal, ports and the class.

Binary messages are the terminal's bytes in both directions. Text messages are JSON, as
`frontend/src/lesson/messages.ts` describes them.
"""

import asyncio
import contextlib
import time
from collections import Counter
from functools import partial
from typing import Annotated, Any, Literal

from attrs import Factory, define, frozen
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from labrun_orchestrator import languages
from labrun_orchestrator.bus import tag
from labrun_orchestrator.courses.catalogue import Catalogue, StoredLesson
from labrun_orchestrator.errors import NotFound, Refusal
from labrun_orchestrator.labs.gateway import Gateway
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.states import UNFINISHED
from labrun_orchestrator.storage.database import DATABASE_AWAY
from labrun_orchestrator.storage.tables import Account, LabShare, Run
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from labrun_web.injection import Inject
from labrun_web.live import page_messages
from labrun_web.live.class_messages import ClassMessages
from labrun_web.live.output_budget import OutputBudget
from labrun_web.live.page_messages import PageMessages
from labrun_web.live.port_relay import PortRelay
from labrun_web.live.run_stream import RunStreams
from labrun_web.live.terminal_messages import Drawn, Size
from labrun_web.live.terminal_relay import TerminalRelay
from labrun_web.live.wakeups import Wakeups
from labrun_web.security.identity import Authentication, Visitor
from labrun_web.views import Name, RunSummary, Viewer

router = APIRouter()

MAX_SOCKETS = 16
SIGNED_OUT, GONE, TOO_MANY, TRY_AGAIN = 4401, 4404, 4429, 1013
_HEARTBEAT = 15
_MAX_WATCHED = 100
_NOT_STATE = {"run", "output", "work"}


class Watch(BaseModel):
    """A run whose output the page wants. With `after`, only what has come since its end."""

    type: Literal["watch"]
    run: Name
    after: int | None = Field(None, ge=0)


_FROM_PAGE: TypeAdapter[Size | Drawn | Watch] = TypeAdapter(
    Annotated[Size | Drawn | Watch, Field(discriminator="type")]
)


class SignedOut(Exception):
    """The end of the session that a page was opened in."""


@frozen
class PageSockets:
    """The lesson pages that are open on this process."""

    _authentication: Authentication
    _gateway: Gateway
    _runs: Runs
    _messages: PageMessages
    _class_messages: ClassMessages
    _streams: RunStreams
    _wakeups: Wakeups
    _budget: OutputBudget
    _open: Counter[str] = Factory(Counter)

    async def serve(
        self, socket: WebSocket, account: Account, lesson: StoredLesson, viewer: Viewer
    ) -> int:
        """Serves one page to its end, and gives the code to close its socket with."""
        if self._open[account.id] >= MAX_SOCKETS:
            return TOO_MANY
        self._open[account.id] += 1
        code, terminal = TRY_AGAIN, TerminalRelay(self._gateway, socket, lesson, viewer)
        try:
            await _Page(
                self._authentication,
                self._runs,
                self._messages,
                self._class_messages,
                self._streams,
                self._wakeups,
                self._budget,
                terminal,
                PortRelay(self._gateway, socket),
                socket,
                account,
                lesson,
                viewer,
            ).serve()
        except* SignedOut:
            code = SIGNED_OUT
        except* (WebSocketDisconnect, ValidationError, Refusal, *DATABASE_AWAY):
            pass
        finally:
            self._open[account.id] -= 1
            if not self._open[account.id]:
                del self._open[account.id]
        return code


@router.websocket("/api/socket")
async def page_socket(
    socket: WebSocket,
    account: Visitor,
    settings: Inject[Settings],
    catalogue: Inject[Catalogue],
    sockets: Inject[PageSockets],
    lesson: str,
    language: str = "",
) -> None:
    stored = await run_in_threadpool(catalogue.find, lesson, account) if account else None
    # Accepted even so, because a page cannot read why a handshake was refused.
    await socket.accept()
    code = GONE if account else SIGNED_OUT
    if account and stored:
        viewer = Viewer(settings, account, languages.supported(language) or languages.DEFAULT)
        code = await sockets.serve(socket, account, stored, viewer)
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The page may have gone first.
        await socket.close(code)


@define
class _Page:
    """One open lesson page."""

    _authentication: Authentication
    _runs: Runs
    _messages: PageMessages
    _class_messages: ClassMessages
    _streams: RunStreams
    _wakeups: Wakeups
    _budget: OutputBudget
    _terminal: TerminalRelay
    _ports: PortRelay
    _socket: WebSocket
    _account: Account
    _lesson: StoredLesson
    _viewer: Viewer
    _tasks: asyncio.TaskGroup = Factory(asyncio.TaskGroup)
    _watched: set[str] = Factory(set)
    _late: dict[str, int] = Factory(dict)
    _has_late: asyncio.Event = Factory(asyncio.Event)
    _shares: list[LabShare] = Factory(list)
    _news_follows_work: bool = False

    async def serve(self) -> None:
        try:
            async with self._tasks:
                self._tasks.create_task(self._take_messages())
                self._tasks.create_task(self._terminal.relay())
                self._tasks.create_task(self._ports.relay())
                self._tasks.create_task(self._send_late_output())
                await self._send_updates()
        finally:
            if self._shares:
                await run_in_threadpool(self._class_messages.closed, self._account, self._shares)

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_text(page_messages.message(kind, **fields))

    async def _take_messages(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            if message.get("bytes") is not None:
                await self._terminal.type(message["bytes"])
                continue
            match _FROM_PAGE.validate_json(message["text"]):
                case Size(rows=rows, columns=columns):
                    await self._terminal.resize(rows, columns)
                case Drawn(bytes=count):
                    self._terminal.acknowledge(count)
                case Watch(run=run_id, after=None):
                    self._watch(run_id)
                case Watch(run=run_id, after=int(after)):
                    self._late[run_id] = after
                    if len(self._late) > _MAX_WATCHED:
                        del self._late[next(iter(self._late))]
                    self._has_late.set()
        raise WebSocketDisconnect

    async def _send_updates(self) -> None:
        with self._wakeups.listen(self._account.id, self._lesson.course.name) as listener:
            changing = await self._send_state()
            self._tasks.create_task(self._send_latest_results())
            await self._send_class()
            due = time.monotonic() + (1.5 if changing else _HEARTBEAT)
            while True:
                heard = await listener.wait(max(0.01, due - time.monotonic()))
                for topic, subject in heard:
                    about, _, revision = subject.partition(":")
                    if topic == "run":
                        self._watch(subject)
                    elif topic == "output":
                        await self._send("late", run=subject)
                    elif topic == "work" and about == tag(self._lesson.id):
                        await self._send("work", revision=revision)
                        if self._news_follows_work:
                            await self._send_class()
                if time.monotonic() >= due or {topic for topic, _ in heard} - _NOT_STATE:
                    changing = await self._send_state()
                    await self._send_class()
                    due = time.monotonic() + (1.5 if changing else _HEARTBEAT)

    async def _send_state(self) -> bool:
        """Sends the state, and says whether it may change without a wake-up."""
        if await self._authentication.account(self._socket) is None:
            raise SignedOut
        state = await run_in_threadpool(
            self._messages.state, self._account, self._lesson, self._viewer
        )
        self._lesson = state.lesson
        await self._socket.send_text(state.message)
        self._terminal.connect_to(state.lab, self._lesson)
        self._ports.follower.move_to(state.lab)
        for run in state.open_runs:
            self._watch(run.id)
        return state.changing

    async def _send_class(self) -> None:
        news = await run_in_threadpool(self._class_messages.news, self._account, self._lesson)
        self._shares, self._news_follows_work = news.shares, news.follows_work
        await self._socket.send_text(news.message)

    def _watch(self, run_id: str) -> None:
        if run_id not in self._watched and len(self._watched) < _MAX_WATCHED:
            self._watched.add(run_id)
            self._tasks.create_task(self._send_run_as_it_goes(run_id))

    async def _send_run_as_it_goes(self, run_id: str) -> None:
        with contextlib.suppress(NotFound):
            run = await run_in_threadpool(self._runs.summary, self._account.id, run_id)
            if run.lesson == self._lesson.id:
                news = self._streams.stream(run, page_messages.events_message)
                async with contextlib.aclosing(news):
                    async for item in news:
                        if not isinstance(item, Run):
                            await self._socket.send_text(item)
                        elif item.status in UNFINISHED:
                            await self._send("run", run=RunSummary.of(item, self._viewer))
                        else:
                            await self._socket.send_text(*await self._results([item]))
        self._watched.discard(run_id)

    async def _send_late_output(self) -> None:
        while await self._has_late.wait():
            self._has_late.clear()
            wanted, self._late = self._late, {}
            for run_id, after in wanted.items():
                with contextlib.suppress(NotFound):
                    run = await run_in_threadpool(self._runs.summary, self._account.id, run_id)
                    events = self._streams.stored_events(run, page_messages.events_message, after)
                    await self._socket.send_text(await events)

    async def _send_latest_results(self) -> None:
        latest = partial(self._runs.latest_in, self._account.id, self._lesson.id, whole=False)
        runs = await run_in_threadpool(latest)
        for run, result in zip(runs, await self._results(runs), strict=True):
            with contextlib.suppress(NotFound):
                events = await self._streams.stored_events(run, page_messages.events_message)
                await self._socket.send_text(events)
                await self._socket.send_text(result)

    async def _results(self, runs: list[Run]) -> list[str]:
        work = partial(self._messages.results, self._lesson, self._viewer, runs)
        key = (self._viewer.language, *(run.id for run in runs))
        return await self._budget.spend(self._account.id, key, work, is_small=len(runs) == 1)
