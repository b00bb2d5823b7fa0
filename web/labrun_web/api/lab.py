from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from labrun_lab.protocol.messages import (
    Complete,
    Completions,
    EndKernel,
    Foreground,
    FreeTerminal,
    GetForeground,
)
from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.labs.notices import Notices
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.states import RunStatus
from labrun_orchestrator.throttle import RESETS_BY_ACCOUNT, Throttle
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from labrun_web.injection import Inject
from labrun_web.language import Language
from labrun_web.live.lab_access import LabAccess
from labrun_web.security.identity import Learner
from labrun_web.views import CurrentViewer, LabView, Name, Row, Text

router = APIRouter(prefix="/lab", tags=["lab"])


class InLesson(BaseModel):
    """The lesson whose kernel or terminal is meant."""

    lesson: Name


class Cursor(InLesson):
    """A position in a cell's code."""

    code: Annotated[Text, Field(max_length=100_000)]
    cursor: int = Field(ge=0, le=100_000, description="In code points")
    block: Name | None = Field(None, description="Whose language the code is in")


class WantedLesson(BaseModel):
    """The lesson to get ready for."""

    lesson: Name | None = None


class KeptHome(Row):
    """A home that a reset has set aside."""

    id: str
    set_aside_at: float
    delete_at: float
    size: int | None = Field(description="Bytes in use, where that is known")


class WantedHome(BaseModel):
    """The home to bring back."""

    home: Name | None = None


async def _view_function(account: Learner, labs: Inject[Labs], viewer: CurrentViewer) -> Any:
    return lambda: LabView.of(labs.status(account.id), viewer)


ViewLab = Annotated[Callable[[], LabView], Depends(_view_function)]


@router.get("")
def get_lab(view: ViewLab) -> LabView:
    return view()


@router.post("/start")
def start(
    account: Learner,
    labs: Inject[Labs],
    catalogue: Inject[Catalogue],
    view: ViewLab,
    wanted: WantedLesson | None = None,
) -> LabView:
    """With a lesson, it also prepares the lab as opening that lesson does."""
    lesson = catalogue.lesson(wanted.lesson, account) if wanted and wanted.lesson else None
    labs.start(account.id, warm_for=lesson.id if lesson else None)
    return view()


@router.post("/stop")
def stop(account: Learner, labs: Inject[Labs], view: ViewLab) -> LabView:
    labs.stop(account.id)
    return view()


@router.post("/restart")
def restart(account: Learner, labs: Inject[Labs], view: ViewLab) -> LabView:
    labs.restart(account.id)
    return view()


@router.post("/reset")
def reset(
    account: Learner, throttle: Inject[Throttle], labs: Inject[Labs], view: ViewLab
) -> LabView:
    """Gives the lab an empty home. The previous one can be restored for a while."""
    throttle.count(RESETS_BY_ACCOUNT, account.id)
    labs.reset(account.id)
    return view()


@router.get("/homes")
def kept_homes(account: Learner, labs: Inject[Labs]) -> list[KeptHome]:
    """Those that were set aside, the latest first."""
    return [KeptHome.model_validate(home) for home in labs.kept_homes(account.id)]


@router.post("/restore")
def restore(
    account: Learner, labs: Inject[Labs], view: ViewLab, wanted: WantedHome | None = None
) -> LabView:
    """Brings back a kept home, by default going back one reset. The present one is kept in turn."""
    labs.restore(account.id, wanted.home if wanted else None)
    return view()


@router.delete("/notices/{notice_id}", status_code=204)
def dismiss_notice(account: Learner, notice_id: str, notices: Inject[Notices]) -> None:
    notices.dismiss(account.id, notice_id)


@router.post("/kernel/restart", status_code=204)
async def restart_kernel(
    account: Learner,
    at: InLesson,
    catalogue: Inject[Catalogue],
    runs: Inject[Runs],
    lab_access: Inject[LabAccess],
    language: Language,
) -> None:
    """Forgets the lesson's variables, and stops its cells."""
    lesson_id = await run_in_threadpool(catalogue.present_id, at.lesson)
    for run in reversed(await run_in_threadpool(runs.open_in, account.id, lesson_id)):
        if run.kind == "cell" and run.status == RunStatus.QUEUED:
            await run_in_threadpool(runs.stop, account.id, run.id)
    await lab_access.call_if_running(account, at.lesson, language, EndKernel())


@router.post("/kernel/complete")
async def complete(
    account: Learner, at: Cursor, lab_access: Inject[LabAccess], language: Language
) -> Completions:
    request = Complete(code=at.code, cursor=min(at.cursor, len(at.code)))
    found = await lab_access.call_if_running(account, at.lesson, language, request, at.block)
    return found or Completions(matches=[], start=at.cursor)


@router.get("/terminal")
async def foreground(
    account: Learner, lesson: Name, lab_access: Inject[LabAccess], language: Language
) -> Foreground:
    """The program that was started by hand in the lesson's terminal, if one is running."""
    found = await lab_access.call_if_running(account, lesson, language, GetForeground())
    return found or Foreground()


@router.post("/terminal/free", status_code=204)
async def free_terminal(
    account: Learner, at: InLesson, lab_access: Inject[LabAccess], language: Language
) -> None:
    """Ends that program. It is asked first, so that an editor can save its text."""
    await lab_access.call_if_running(account, at.lesson, language, FreeTerminal())
