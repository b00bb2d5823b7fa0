import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from labrun_lab.channels import Declined
from labrun_lab.eventlog import Event
from labrun_lab.waiting import race
from labrun_orchestrator.errors import N_, Conflict
from labrun_orchestrator.lessons.model import Kind
from labrun_orchestrator.runs.judging import Judgement, judge
from labrun_orchestrator.runs.runs import is_whole
from labrun_orchestrator.runs.transcript import Unfolder
from labrun_orchestrator.storage.tables import Account, Run
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from labrun_web.following import ended_run, follow_run
from labrun_web.painter import Painter
from labrun_web.site import Language, Learner, Site, TheCore, TheSite, get_site, language_of
from labrun_web.views import Name, Reader, RunSummary, RunView, Text, run_view

router = APIRouter(tags=["runs"])

MAX_WAIT = 600
_JSON = "application/json"
_PIECE = 64 * 1024
Wait = Annotated[float, Query(ge=0, description=f"Seconds; more than {MAX_WAIT} count as that")]


class NewRun(BaseModel):
    lesson: Name
    kind: Kind
    source: Text
    block: Name | None = None


class Answer(BaseModel):
    text: Annotated[str, Field(max_length=4000, pattern=r"^[^\x00\r\n]*\r?\n?$")]


class PastRun(RunSummary):
    source: str
    ended_at: float | None
    html: str
    judgement: Judgement


def _own_run(account: Learner, run_id: str, core: TheCore) -> Run:
    return core.runs.glance(account.id, run_id)


OwnRun = Annotated[Run, Depends(_own_run)]


async def _answer_with(
    first: Callable[[], Run], wait: float, account: Account, request: Request, status: int = 200
) -> Response:
    """The run that `first` gives, once it has ended or the wait is over, unless the caller left."""
    site, response = await get_site(request), Response(status_code=499)

    async def answer() -> None:
        nonlocal response
        ended = await ended_run(site, run, listener, min(wait, MAX_WAIT))
        reader = Reader(site.core, account, language_of(request))
        response = await _view(site, ended, reader, status)

    async def until_left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    with site.wakeups.listen(account.id) as listener:
        run = await run_in_threadpool(first)
        await race(answer(), until_left())
    return response


async def _view(site: Site, run: Run, reader: Reader, status: int) -> Response:
    if is_whole(run):
        return Response(to_json(run_view(run, reader)), status, media_type=_JSON)
    body = await site.outputs.spend(
        run.account_id,
        (run.id, run.status, run.size, reader.language),
        lambda: to_json(run_view(site.core.runs.get(run.account_id, run.id), reader)),
    )

    async def pieces() -> AsyncIterator[bytes]:
        """Sent whole, it would be copied for each caller who reads slowly."""
        for start in range(0, len(body), _PIECE):
            yield body[start : start + _PIECE]

    return StreamingResponse(pieces(), status, {"Content-Length": str(len(body))}, _JSON)


@router.post("/runs", status_code=202, response_model=RunView)
async def start_run(
    account: Learner, new: NewRun, core: TheCore, request: Request, wait: Wait = 0
) -> Response:
    """Starts the lab if need be. With `wait`, it answers as `GET /api/runs/{id}` does."""

    def submit() -> Run:
        lesson = core.catalogue.lesson(new.lesson)
        language = language_of(request, lesson.language)
        return core.runs.submit(account.id, lesson, new.kind, new.source, new.block, language)

    return await _answer_with(submit, wait, account, request, 202)


@router.get("/runs")
async def history(
    account: Learner, lesson: Name, block: Name, site: TheSite, language: Language
) -> list[PastRun]:
    """A block's earlier versions, each with its last result, newest first."""
    reader, painter = Reader(site.core, account, language), Painter()

    def work() -> list[PastRun]:
        stored = site.core.catalogue.find(lesson)
        return [
            PastRun.of(
                run,
                reader,
                source=run.source,
                ended_at=run.ended_at,
                html=painter.run(run),
                judgement=judge(run, stored),
            )
            for run in site.core.runs.history(account.id, stored.id if stored else lesson, block)
        ]

    return await site.outputs.spend(account.id, (lesson, block, language), work)


@router.get("/runs/{run_id}", response_model=RunView)
async def get_run(
    account: Learner, run_id: str, core: TheCore, request: Request, wait: Wait = 0
) -> Response:
    return await _answer_with(partial(core.runs.glance, account.id, run_id), wait, account, request)


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse)
async def events(
    account: Learner,
    run: OwnRun,
    site: TheSite,
    language: Language,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Events named as their `type`, then `end` with the run's status."""
    following = follow_run(site, account.id, run.id, _server_sent, last_event_id)
    async with contextlib.aclosing(following) as news:
        async for item in news:
            if isinstance(item, Run):
                run = item
                continue
            for event in item:
                yield event
    yield ServerSentEvent(
        event="end", data=RunSummary.of(run, Reader(site.core, account, language))
    )


def _server_sent(_: Run, events: list[Event]) -> list[ServerSentEvent]:
    for event in events:
        if "output" in event:
            event["output"] = Unfolder()(event["output"])
    return [
        ServerSentEvent(event=each["type"], id=str(each["n"]), raw_data=to_json(each).decode())
        for each in events
    ]


@router.post("/runs/{run_id}/stop", response_model=RunView)
async def stop_run(account: Learner, run_id: str, core: TheCore, request: Request) -> Response:
    return await _answer_with(partial(core.runs.stop, account.id, run_id), 0, account, request)


@router.post("/runs/{run_id}/input", status_code=204)
async def answer(account: Learner, run: OwnRun, given: Answer, core: TheCore) -> None:
    """The line goes straight to the lab. It is stored only if the program shows it."""
    lab = await run_in_threadpool(core.labs.status, account.id)
    text = given.text.rstrip("\r\n")
    if run.status == "running":
        with contextlib.suppress(Declined):
            await core.gateway.call(lab.address, "input", lab=lab.id, run=run.id, text=text)
            return
    raise Conflict("not_running", N_("This is not running, so it cannot take input."))
