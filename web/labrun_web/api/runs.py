import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from labrun_lab.channels import Declined
from labrun_orchestrator.errors import N_, Conflict
from labrun_orchestrator.lessons.model import Kind
from labrun_orchestrator.runs.transcript import Unfolder
from labrun_orchestrator.storage.tables import Run
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from labrun_web.following import ended_run, follow_run
from labrun_web.painter import Painter
from labrun_web.site import Language, Learner, TheCore, TheSite, language_of
from labrun_web.views import Name, Reader, RunSummary, RunView, Text, run_view

router = APIRouter(tags=["runs"])

MAX_WAIT = 600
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


def _own_run(account: Learner, run_id: str, core: TheCore) -> Run:
    return core.runs.get(account.id, run_id)


OwnRun = Annotated[Run, Depends(_own_run)]


async def _view(run: Run, reader: Reader) -> RunView:
    if run.size < 4096:
        return run_view(run, reader)
    return await run_in_threadpool(run_view, run, reader)


@router.post("/runs", status_code=202)
async def start_run(
    account: Learner, new: NewRun, site: TheSite, request: Request, wait: Wait = 0
) -> RunView:
    """Starts the lab if need be. With `wait`, it answers as `GET /api/runs/{id}` does."""
    core = site.core

    def submit() -> Run:
        lesson = core.catalogue.lesson(new.lesson)
        language = language_of(request, lesson.language)
        return core.runs.submit(account.id, lesson, new.kind, new.source, new.block, language)

    run = await ended_run(site, account.id, submit, min(wait, MAX_WAIT))
    return await _view(run, Reader(core, account, language_of(request)))


@router.get("/runs")
def history(
    account: Learner, lesson: Name, block: Name, core: TheCore, language: Language
) -> list[PastRun]:
    """A block's earlier versions, each with its last result, newest first."""
    reader, painter = Reader(core, account, language), Painter()
    return [
        PastRun.of(run, reader, source=run.source, ended_at=run.ended_at, html=painter.run(run))
        for run in core.runs.history(account.id, lesson, block)
    ]


@router.get("/runs/{run_id}")
async def get_run(
    account: Learner, run_id: str, site: TheSite, language: Language, wait: Wait = 0
) -> RunView:
    read = partial(site.core.runs.get, account.id, run_id)
    run = await ended_run(site, account.id, read, min(wait, MAX_WAIT))
    return await _view(run, Reader(site.core, account, language))


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse)
async def events(
    account: Learner,
    run: OwnRun,
    site: TheSite,
    language: Language,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Events named as their `type`, then `end` with the run's status."""
    async with contextlib.aclosing(follow_run(site, account.id, run.id, last_event_id)) as news:
        async for item in news:
            if isinstance(item, Run):
                run = item
                continue
            for event in item:
                if "output" in event:
                    event["output"] = Unfolder()(event["output"])
                yield ServerSentEvent(event=event["type"], id=str(event["n"]), data=event)
    yield ServerSentEvent(
        event="end", data=RunSummary.of(run, Reader(site.core, account, language))
    )


@router.post("/runs/{run_id}/stop")
def stop_run(account: Learner, run_id: str, core: TheCore, language: Language) -> RunView:
    return run_view(core.runs.stop(account.id, run_id), Reader(core, account, language))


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
