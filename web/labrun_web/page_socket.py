"""A lesson page's one WebSocket: the lab's state, the runs, and the terminal.

Binary messages are the terminal's bytes in both directions. Text messages are JSON, as
`frontend/src/lesson/messages.ts` describes them.
"""

import asyncio
import contextlib
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from labrun_lab.eventlog import Event
from labrun_orchestrator import languages
from labrun_orchestrator.courses.catalogue import StoredLesson
from labrun_orchestrator.errors import NotFound, Refusal
from labrun_orchestrator.labs.labs import LabStatus
from labrun_orchestrator.learning.explanations import explain
from labrun_orchestrator.storage.database import DATABASE_AWAY
from labrun_orchestrator.storage.tables import Account, Run
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from labrun_web.following import follow_run, stored_events
from labrun_web.painter import Painter
from labrun_web.site import Site, TheSite, get_visitor
from labrun_web.terminal_relay import TerminalRelay
from labrun_web.views import LabView, Name, Reader, RunSummary

router = APIRouter()

MAX_SOCKETS = 16
SIGNED_OUT, TOO_MANY, TRY_AGAIN = 4401, 4429, 1013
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
    stored = await run_in_threadpool(site.core.catalogue.lesson, lesson) if account else None
    # Accepted even so, because a page cannot read why a handshake was refused.
    await socket.accept()
    if account is None or stored is None:
        await socket.close(SIGNED_OUT)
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
        self._painter = Painter()
        self._tasks = asyncio.TaskGroup()
        self._followed: set[str] = set()

    async def serve(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._take_messages())
            self._tasks.create_task(self._terminal.relay())
            await self._send_news()

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_text(to_json({"type": kind, **fields}).decode())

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
        account_id, lesson_id = self._account.id, self._lesson.id
        with self._site.wakeups.listen(account_id) as listener:
            unsettled = await self._send_state()
            for run in await run_in_threadpool(self._core.runs.latest_in, account_id, lesson_id):
                await self._send_events(run, await stored_events(run))
                await self._send_run(run)
            due = time.monotonic() + (1.5 if unsettled else _HEARTBEAT)
            while True:
                heard = await listener.wait(max(0.01, due - time.monotonic()))
                for topic, subject in heard:
                    if topic == "run":
                        self._follow(subject)
                if time.monotonic() >= due or any(topic != "run" for topic, _ in heard):
                    unsettled = await self._send_state()
                    due = time.monotonic() + (1.5 if unsettled else _HEARTBEAT)

    async def _send_state(self) -> bool:
        """Says whether something is under way that no wake-up will announce."""
        if await get_visitor(self._socket) is None:
            raise SignedOut
        lab, open_runs, packages, notes = await run_in_threadpool(self._look)
        await self._send("state", lab=LabView.of(lab, self._reader), packages=packages, notes=notes)
        self._terminal.aim_at(lab, self._lesson)
        for run in open_runs:
            self._follow(run.id)
        return lab.state not in ("running", "stopped") or bool(lab.place) or packages == "building"

    def _look(self) -> tuple[LabStatus, list[Run], str | None, list[dict[str, str]]]:
        core, account_id = self._core, self._account.id
        with contextlib.suppress(NotFound):  # The page stays useful if its lesson is taken down.
            self._lesson = core.catalogue.lesson(self._lesson.id)
        builds = {build.state for build in core.library.builds(self._lesson.course.version)}
        packages = next((state for state in ("building", "failed") if state in builds), None)
        notes = [
            {"id": note.id, "block": note.block, "text": note.text}
            for note in core.classes.notes_for(account_id, self._lesson.id)
        ]
        open_runs = core.runs.open_in(account_id, self._lesson.id)
        return core.labs.status(account_id), open_runs, packages, notes

    def _follow(self, run_id: str) -> None:
        if run_id not in self._followed and len(self._followed) < _MAX_FOLLOWED:
            self._followed.add(run_id)
            self._tasks.create_task(self._send_run_as_it_goes(run_id))

    async def _send_run_as_it_goes(self, run_id: str) -> None:
        with contextlib.suppress(NotFound):
            run = await run_in_threadpool(self._core.runs.get, self._account.id, run_id)
            if run.lesson == self._lesson.id:
                async with contextlib.aclosing(
                    follow_run(self._site, run.account_id, run_id)
                ) as news:
                    async for item in news:
                        if isinstance(item, Run):
                            await self._send_run(item)
                        else:
                            await self._send_events(run, item)
        self._followed.discard(run_id)

    async def _send_events(self, run: Run, events: list[Event]) -> None:
        if any("output" in event for event in events):
            events = await run_in_threadpool(self._painter.events, events)
        which = {"id": run.id, "block": run.block, "number": run.number}
        await self._send("events", run=which, events=events)

    async def _send_run(self, run: Run) -> None:
        explanation = await run_in_threadpool(self._explain, run) if run.error else None
        await self._send("run", run=RunSummary.of(run, self._reader), explanation=explanation)

    def _explain(self, run: Run) -> dict[str, Any] | None:
        work = self._core.workbook.of(run.account_id, run.lesson)
        latest = self._core.runs.latest_in(run.account_id, run.lesson, with_events=False)
        if (found := explain(run, self._lesson, work, latest)) is None:
            return None
        message = languages.translate(self._reader.language, found.message, **found.values)
        return {"message": message, "action": found.action, "targets": found.targets}
