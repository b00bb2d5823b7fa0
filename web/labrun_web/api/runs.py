import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from labrun_lab.protocol.errors import LabError
from labrun_lab.protocol.eventlog import Event
from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.errors import N_, Conflict
from labrun_orchestrator.labs.gateway import Gateway, SendInput
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.lessons.model import Kind
from labrun_orchestrator.runs.judging import Judgement, judge
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.runs.transcript import Unfolder
from labrun_orchestrator.states import RunStatus
from labrun_orchestrator.storage.tables import Run
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from labrun_web.injection import Inject
from labrun_web.language import language_of
from labrun_web.live.output_budget import OutputBudget
from labrun_web.live.output_renderer import OutputRenderer
from labrun_web.live.run_responder import MAX_WAIT, RunResponder
from labrun_web.live.run_stream import RunStreams
from labrun_web.security.identity import Learner
from labrun_web.views import CurrentViewer, Name, RunSummary, RunView, Text

router = APIRouter(tags=["runs"])

Wait = Annotated[float, Query(ge=0, description=f"Seconds; more than {MAX_WAIT} count as that")]


class NewRun(BaseModel):
    """A command or a cell to run."""

    lesson: Name
    kind: Kind
    source: Text
    block: Name | None = None


class Answer(BaseModel):
    """A line for a run's prompt."""

    text: Annotated[str, Field(max_length=4000, pattern=r"^[^\x00\r\n]*\r?\n?$")]


class PastRun(RunSummary):
    """An earlier version of a block, with its result."""

    source: str
    ended_at: float
    html: str
    judgement: Judgement


def _own_run(account: Learner, run_id: str, runs: Inject[Runs]) -> Run:
    return runs.summary(account.id, run_id)


OwnRun = Annotated[Run, Depends(_own_run)]


@router.post("/runs", status_code=202, response_model=RunView)
async def start_run(
    account: Learner,
    new: NewRun,
    catalogue: Inject[Catalogue],
    runs: Inject[Runs],
    responder: Inject[RunResponder],
    request: Request,
    wait: Wait = 0,
) -> Response:
    """Starts the lab if need be. With `wait`, it answers as `GET /api/runs/{id}` does."""

    def submit() -> Run:
        lesson = catalogue.lesson(new.lesson, account)
        language = language_of(request, lesson.language)
        return runs.submit(account.id, lesson, new.kind, new.source, new.block, language)

    return await responder.respond(request, account, submit, wait, 202)


@router.get("/runs")
async def history(
    account: Learner,
    lesson: Name,
    block: Name,
    catalogue: Inject[Catalogue],
    runs: Inject[Runs],
    budget: Inject[OutputBudget],
    viewer: CurrentViewer,
) -> list[PastRun]:
    """A block's earlier versions, each with its last result, newest first."""
    renderer = OutputRenderer()

    def work() -> list[PastRun]:
        stored = catalogue.find(lesson, account)
        return [
            PastRun.of(
                run,
                viewer,
                source=run.source,
                ended_at=run.ended_at,
                html=renderer.run(run),
                judgement=judge(run, stored),
            )
            for run in runs.history(account.id, stored.id if stored else lesson, block)
        ]

    return await budget.spend(account.id, (lesson, block, viewer.language), work)


@router.get("/runs/{run_id}", response_model=RunView)
async def get_run(
    account: Learner,
    run_id: str,
    responder: Inject[RunResponder],
    runs: Inject[Runs],
    request: Request,
    wait: Wait = 0,
) -> Response:
    return await responder.respond(
        request, account, partial(runs.summary, account.id, run_id), wait
    )


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse)
async def events(
    run: OwnRun,
    streams: Inject[RunStreams],
    viewer: CurrentViewer,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Events named as their `type`, then `end` with the run's status."""
    stream = streams.stream(run, _server_sent, last_event_id)
    async with contextlib.aclosing(stream) as news:
        async for item in news:
            if isinstance(item, Run):
                run = item
                continue
            for event in item:
                yield event
    yield ServerSentEvent(event="end", data=RunSummary.of(run, viewer))


def _server_sent(_: Run, events: list[Event]) -> list[ServerSentEvent]:
    for event in events:
        if "output" in event:
            event["output"] = Unfolder()(event["output"])
    return [
        ServerSentEvent(event=each["type"], id=str(each["n"]), raw_data=to_json(each).decode())
        for each in events
    ]


@router.post("/runs/{run_id}/stop", response_model=RunView)
async def stop_run(
    account: Learner,
    run_id: str,
    responder: Inject[RunResponder],
    runs: Inject[Runs],
    request: Request,
) -> Response:
    return await responder.respond(request, account, partial(runs.stop, account.id, run_id), 0)


@router.post("/runs/{run_id}/input", status_code=204)
async def answer(
    account: Learner, run: OwnRun, given: Answer, labs: Inject[Labs], gateway: Inject[Gateway]
) -> None:
    """Answers the run's prompt.

    The line goes straight to the lab. It is stored only if the program shows it.
    """
    lab = await run_in_threadpool(labs.status, account.id)
    if run.status == RunStatus.RUNNING:
        with contextlib.suppress(LabError):
            await gateway.to_lab(lab).call(SendInput(run=run.id, text=given.text.rstrip("\r\n")))
            return
    raise Conflict("not_running", N_("This is not running, so it cannot take input."))
