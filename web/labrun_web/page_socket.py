"""A lesson page's one WebSocket: the lab's state, the runs, and the terminal.

Binary messages are the terminal's bytes in both directions. Text messages are JSON, as
`frontend/src/lesson/messages.ts` describes them.
"""

import asyncio
import contextlib
import time
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from labrun_orchestrator import languages
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import NotFound, Refusal
from labrun_orchestrator.labs.labs import LabStatus
from labrun_orchestrator.labs.notices import MESSAGES
from labrun_orchestrator.learning.work import lesson_tag
from labrun_orchestrator.runs.runs import OPEN
from labrun_orchestrator.storage.database import DATABASE_AWAY
from labrun_orchestrator.storage.tables import Account, Run
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from labrun_web import page_messages
from labrun_web.following import follow_run, stored_events
from labrun_web.site import Site, TheSite, get_visitor
from labrun_web.terminal_relay import TerminalRelay
from labrun_web.views import LabView, Name, Reader, RunSummary

router = APIRouter()

MAX_SOCKETS = 16
SIGNED_OUT, GONE, TOO_MANY, TRY_AGAIN = 4401, 4404, 4429, 1013
_HEARTBEAT = 15
_MAX_FOLLOWED = 100


class Size(BaseModel):
    type: Literal["size"]
    rows: int = Field(ge=1, le=1000)
    columns: int = Field(ge=2, le=1000)


class Drawn(BaseModel):
    type: Literal["drawn"]
    bytes: int = Field(ge=0)


class Watch(BaseModel):
    type: Literal["watch"]
    run: Name


_FROM_PAGE: TypeAdapter[Size | Drawn | Watch] = TypeAdapter(
    Annotated[Size | Drawn | Watch, Field(discriminator="type")]
)


class SignedOut(Exception):
    pass


@router.websocket("/api/socket")
async def page_socket(socket: WebSocket, site: TheSite, lesson: str, language: str = "") -> None:
    account = await get_visitor(socket)
    stored = await run_in_threadpool(site.core.catalogue.find, lesson) if account else None
    # Accepted even so, because a page cannot read why a handshake was refused.
    await socket.accept()
    if account is None or stored is None:
        await socket.close(GONE if account else SIGNED_OUT)
        return
    if site.sockets[account.id] >= MAX_SOCKETS:
        await socket.close(TOO_MANY)
        return
    site.sockets[account.id] += 1
    code = TRY_AGAIN
    try:
        language = languages.supported(language) or languages.DEFAULT
        await Page(site, socket, account, stored, language).serve()
    except* SignedOut:
        code = SIGNED_OUT
    except* (WebSocketDisconnect, ValidationError, Refusal, *DATABASE_AWAY):
        pass
    finally:
        site.sockets[account.id] -= 1
        if not site.sockets[account.id]:
            del site.sockets[account.id]
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The page may have gone first.
        await socket.close(code)


class Page:
    def __init__(
        self, site: Site, socket: WebSocket, account: Account, lesson: StoredLesson, language: str
    ) -> None:
        self._site = site
        self._core = site.core
        self._socket = socket
        self._account = account
        self._lesson = lesson
        self._reader = Reader(site.core, account, language)
        self._terminal = TerminalRelay(site.core, socket, lesson, self._reader)
        self._tasks = asyncio.TaskGroup()
        self._followed: set[str] = set()

    async def serve(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._take_messages())
            self._tasks.create_task(self._terminal.relay())
            await self._send_news()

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
                case Watch(run=run_id):
                    self._follow(run_id)
        raise WebSocketDisconnect

    async def _send_news(self) -> None:
        with self._site.wakeups.listen(self._account.id) as listener:
            unsettled = await self._send_state()
            self._tasks.create_task(self._send_latest_results())
            due = time.monotonic() + (1.5 if unsettled else _HEARTBEAT)
            while True:
                heard = await listener.wait(max(0.01, due - time.monotonic()))
                for topic, subject in heard:
                    tag, _, revision = subject.partition(":")
                    if topic == "run":
                        self._follow(subject)
                    elif topic == "work" and tag == lesson_tag(self._lesson.id):
                        await self._send("work", revision=revision)
                if time.monotonic() >= due or {topic for topic, _ in heard} - {"run", "work"}:
                    unsettled = await self._send_state()
                    due = time.monotonic() + (1.5 if unsettled else _HEARTBEAT)

    async def _send_state(self) -> bool:
        """Says whether something is under way that no wake-up will announce."""
        if await get_visitor(self._socket) is None:
            raise SignedOut
        lab, open_runs, state = await run_in_threadpool(self._look)
        await self._send("state", lab=LabView.of(lab, self._reader), **state)
        self._terminal.aim_at(lab, self._lesson)
        for run in open_runs:
            self._follow(run.id)
        is_building = state["packages"] == "building"
        return lab.state not in ("running", "stopped") or bool(lab.place) or is_building

    def _look(self) -> tuple[LabStatus, list[Run], dict[str, Any]]:
        core, account_id, language = self._core, self._account.id, self._reader.language
        published = core.catalogue.find(self._lesson.id)
        # The page stays useful if its lesson is taken down.
        self._lesson = lesson = published or self._lesson
        builds = {build.state for build in core.library.builds(lesson.course.version)}
        state = {
            "edition": page_messages.edition(lesson.course, lesson.id) if published else None,
            "packages": next((each for each in ("building", "failed") if each in builds), None),
            "notes": [
                {"id": note.id, "block": note.block, "text": note.text}
                for note in core.classes.notes_for(account_id, lesson.id)
            ],
            "notices": [
                {"id": notice.id, "text": languages.translate(language, MESSAGES[notice.code])}
                for notice in core.notices.of(account_id, lesson.id)
            ],
        }
        return core.labs.status(account_id), core.runs.open_in(account_id, lesson.id), state

    def _follow(self, run_id: str) -> None:
        if run_id not in self._followed and len(self._followed) < _MAX_FOLLOWED:
            self._followed.add(run_id)
            self._tasks.create_task(self._send_run_as_it_goes(run_id))

    async def _send_run_as_it_goes(self, run_id: str) -> None:
        with contextlib.suppress(NotFound):
            run = await run_in_threadpool(self._core.runs.glance, self._account.id, run_id)
            if run.lesson == self._lesson.id:
                news = follow_run(self._site, run.account_id, run_id, page_messages.events_message)
                async with contextlib.aclosing(news):
                    async for item in news:
                        if not isinstance(item, Run):
                            await self._socket.send_text(item)
                        elif item.status in OPEN:
                            await self._send("run", run=RunSummary.of(item, self._reader))
                        else:
                            await self._socket.send_text(*await self._results([item]))
        self._followed.discard(run_id)

    async def _send_latest_results(self) -> None:
        latest = partial(self._core.runs.latest_in, self._account.id, self._lesson.id, whole=False)
        runs = await run_in_threadpool(latest)
        for run, result in zip(runs, await self._results(runs), strict=True):
            with contextlib.suppress(NotFound):
                events = await stored_events(self._site, run, page_messages.events_message)
                await self._socket.send_text(events)
                await self._socket.send_text(result)

    async def _results(self, runs: list[Run]) -> list[str]:
        work = partial(page_messages.result_messages, self._core, self._lesson, self._reader, runs)
        key = (self._reader.language, *(run.id for run in runs))
        return await self._site.outputs.spend(self._account.id, key, work, is_little=len(runs) == 1)
