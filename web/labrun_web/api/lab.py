from typing import Annotated

from fastapi import APIRouter
from labrun_lab.channels import Json
from labrun_orchestrator import throttle
from labrun_orchestrator.core import Core
from labrun_orchestrator.storage.tables import Account
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from labrun_web.asking import from_lab, in_lesson
from labrun_web.site import Language, Learner, TheCore
from labrun_web.views import LabView, Name, Reader, Text

router = APIRouter(prefix="/lab", tags=["lab"])


class InLesson(BaseModel):
    lesson: Name


class Cursor(InLesson):
    code: Annotated[Text, Field(max_length=100_000)]
    cursor: int = Field(ge=0, le=100_000, description="In code points")


class Completions(BaseModel):
    matches: list[str]
    start: int


class KeptHome(BaseModel):
    model_config = ConfigDict(from_attributes=True)
    id: str
    set_aside_at: float
    delete_at: float
    size: int | None = Field(description="Bytes in use, where that is known")


class WantedHome(BaseModel):
    home: Name | None = None


class InFront(BaseModel):
    program: str | None = Field(None, max_length=100)


@router.get("")
def get_lab(account: Learner, core: TheCore, language: Language) -> LabView:
    return LabView.of(core.labs.status(account.id), Reader(core, account, language))


@router.post("/start")
def start(account: Learner, core: TheCore, language: Language) -> LabView:
    core.labs.start(account.id)
    return get_lab(account, core, language)


@router.post("/stop")
def stop(account: Learner, core: TheCore, language: Language) -> LabView:
    core.labs.stop(account.id)
    return get_lab(account, core, language)


@router.post("/restart")
def restart(account: Learner, core: TheCore, language: Language) -> LabView:
    core.labs.restart(account.id)
    return get_lab(account, core, language)


@router.post("/reset")
def reset(account: Learner, core: TheCore, language: Language) -> LabView:
    """Gives the lab an empty home. The previous one can be restored for a while."""
    core.throttle.count(throttle.RESETS_BY_ACCOUNT, account.id)
    core.labs.reset(account.id)
    return get_lab(account, core, language)


@router.get("/homes")
def kept_homes(account: Learner, core: TheCore) -> list[KeptHome]:
    """Those that were set aside, the latest first."""
    return [KeptHome.model_validate(home) for home in core.labs.kept_homes(account.id)]


@router.post("/restore")
def restore(
    account: Learner, core: TheCore, language: Language, wanted: WantedHome | None = None
) -> LabView:
    """Brings back a kept home, by default going back one reset. The present one is kept in turn."""
    core.labs.restore(account.id, wanted.home if wanted else None)
    return get_lab(account, core, language)


@router.delete("/notices/{notice_id}", status_code=204)
def dismiss_notice(account: Learner, notice_id: str, core: TheCore) -> None:
    core.notices.dismiss(account.id, notice_id)


@router.post("/kernel/restart", status_code=204)
async def restart_kernel(account: Learner, at: InLesson, core: TheCore, language: Language) -> None:
    """Forgets the lesson's variables, and stops its cells."""
    lesson_id = await run_in_threadpool(core.catalogue.present_id, at.lesson)
    for run in reversed(await run_in_threadpool(core.runs.open_in, account.id, lesson_id)):
        if run.kind == "cell" and run.status == "queued":
            await run_in_threadpool(core.runs.stop, account.id, run.id)
    await _ask(core, account, at.lesson, language, "end_kernel")


@router.post("/kernel/complete")
async def complete(account: Learner, at: Cursor, core: TheCore, language: Language) -> Completions:
    request = {"code": at.code, "cursor": min(at.cursor, len(at.code))}
    found = await _ask(core, account, at.lesson, language, "complete", **request)
    return from_lab(Completions, found or {"matches": [], "start": at.cursor})


@router.get("/terminal")
async def in_front(account: Learner, lesson: Name, core: TheCore, language: Language) -> InFront:
    """The program that was started by hand in the lesson's terminal, if one is running."""
    return from_lab(InFront, await _ask(core, account, lesson, language, "terminal_program") or {})


@router.post("/terminal/free", status_code=204)
async def free_terminal(account: Learner, at: InLesson, core: TheCore, language: Language) -> None:
    """Ends that program. It is asked first, so that an editor can save its text."""
    await _ask(core, account, at.lesson, language, "free_terminal")


async def _ask(
    core: Core, account: Account, lesson_id: str, language: str, op: str, **request: object
) -> Json | None:
    """None where the lab is not running: none of these is worth starting it for."""
    lesson = await run_in_threadpool(core.catalogue.lesson, lesson_id)
    lab = await run_in_threadpool(core.labs.status, account.id)
    if lab.state != "running":
        return None
    where = in_lesson(lesson, language)
    return await core.gateway.call(lab.address, op, lab=lab.id, **where, **request)
