import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from labrun_orchestrator.accounts.invitations import Invitation
from labrun_orchestrator.accounts.roster import Role
from labrun_orchestrator.accounts.signup import Policy
from labrun_orchestrator.admin.actions import AccountAction, Administration, LabAction
from labrun_orchestrator.admin.overview import (
    AccountQuery,
    Hour,
    LabQuery,
    LabSummary,
    Overview,
    Paging,
)
from labrun_orchestrator.courses.archives import refuse_large_archive
from labrun_orchestrator.errors import N_, Conflict
from labrun_orchestrator.labs.hosts import is_alive
from labrun_orchestrator.labs.limits import Overrides
from labrun_orchestrator.languages import translate
from labrun_orchestrator.lessons.model import Problem
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from labrun_web.site import Admin, Language, TheCore
from labrun_web.views import Name, Text

router = APIRouter(prefix="/admin", tags=["administration"])

TOTAL = "X-Total-Count"

_MAX_NAME = 56  # Of a course that is named after its zip file, and so of a folder in homes.


async def _administration(admin: Admin, core: TheCore) -> Administration:
    return Administration(core, admin.email)


async def _overview(_: Admin, core: TheCore) -> Overview:
    return Overview(core.database)


Acting = Annotated[Administration, Depends(_administration)]
Seeing = Annotated[Overview, Depends(_overview)]
Ids = Annotated[list[Name], Field(min_length=1, max_length=1000)]


class Row(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class LabOrder(BaseModel):
    action: LabAction
    ids: Ids


class AccountOrder(BaseModel):
    action: AccountAction
    ids: Ids
    delete_classes: bool = Field(False, description="Without it, no owner of a class is deleted")


class NewRole(BaseModel):
    role: Role


class Inactive(BaseModel):
    days: int = Field(ge=1, le=36500)


class Count(BaseModel):
    count: int


class Link(BaseModel):
    link: str


class Draining(BaseModel):
    draining: bool


class Markdown(BaseModel):
    markdown: Annotated[Text, Field(max_length=50_000)]


class AccountRow(Row):
    id: str
    email: str
    role: str
    disabled: bool
    confirmed: bool
    created_at: float
    seen_at: float
    limits: Overrides


class HostRow(Row):
    id: str
    name: str
    alive: bool = False
    draining: bool
    report: dict[str, Any]


class LogRow(Row):
    at: float
    kind: str
    text: str


class RunRow(Row):
    id: str
    lesson: str
    kind: str
    source: str
    status: str
    reason: str | None
    created_at: float


class LabHistory(BaseModel):
    log: list[LogRow]
    runs: list[RunRow]


class AuditRow(Row):
    at: float
    actor: str
    action: str
    subject: str


class MailRow(Row):
    recipient: str
    subject: str
    created_at: float
    attempts: int
    error: str | None
    next_attempt_at: float | None = Field(description="Null once it is given up")


class VersionRow(Row):
    id: str
    course: str
    title: str
    published: bool = False
    created_at: float
    problems: list[Problem]
    check_state: str | None
    findings: list[Problem]


@router.get("/labs")
def list_labs(
    see: Seeing, wanted: Annotated[LabQuery, Query()], response: Response
) -> list[LabSummary]:
    """One page. The header `X-Total-Count` says how many there are in all."""
    page = see.labs(wanted)
    response.headers[TOTAL] = str(page.total)
    return page.items


@router.post("/labs", status_code=204)
def act_on_labs(act: Acting, order: LabOrder, language: Language) -> None:
    """A refusal for one lab does not keep the others from their turn. Each is named afterwards."""
    owners = [act.owner_of(lab_id) for lab_id in dict.fromkeys(order.ids)]
    refused = act.act_on_labs(owners, order.action)
    if refused and len(owners) == 1:
        raise refused[owners[0].email]
    if refused:
        raise Conflict(
            "partly_done",
            N_("Done for %(done)d of %(total)d. Not done for:\n%(reasons)s"),
            done=len(owners) - len(refused),
            total=len(owners),
            reasons="\n".join(
                f"{email}: {translate(language, refusal.message, **refusal.values)}"
                for email, refusal in refused.items()
            ),
        )


@router.get("/labs/{lab_id}")
def lab_history(act: Acting, see: Seeing, lab_id: str) -> LabHistory:
    runs = see.recent_runs(act.owner_of(lab_id).id)
    return LabHistory.model_validate({"log": see.lab_log(lab_id), "runs": runs})


@router.get("/accounts")
def list_accounts(
    see: Seeing, wanted: Annotated[AccountQuery, Query()], response: Response
) -> list[AccountRow]:
    page = see.accounts(wanted)
    response.headers[TOTAL] = str(page.total)
    return [AccountRow.model_validate(each) for each in page.items]


@router.post("/accounts", status_code=204)
def act_on_accounts(act: Acting, order: AccountOrder, core: TheCore) -> None:
    """On all of them, or on none."""
    accounts = [core.roster.get(each) for each in dict.fromkeys(order.ids)]
    act.act_on_accounts(accounts, order.action, with_classes=order.delete_classes)


@router.post("/accounts/remove-inactive")
def remove_inactive(act: Acting, inactive: Inactive) -> Count:
    """Deletes the learners who have not been seen for so many days."""
    return Count(count=act.remove_inactive(inactive.days))


@router.put("/accounts/{account_id}/role", status_code=204)
def set_role(act: Acting, account_id: str, new: NewRole, core: TheCore) -> None:
    act.set_role(core.roster.get(account_id), new.role)


@router.put("/accounts/{account_id}/limits", status_code=204)
def set_limits(act: Acting, account_id: str, overrides: Overrides, core: TheCore) -> None:
    act.set_limits(core.roster.get(account_id), overrides)


@router.post("/accounts/{account_id}/reset-link")
def reset_link(act: Acting, account_id: str, core: TheCore) -> Link:
    return Link(link=act.reset_link(core.roster.get(account_id)))


@router.get("/signup")
def get_signup(_: Admin, core: TheCore) -> Policy:
    return core.signup.policy()


@router.put("/signup", status_code=204)
def set_signup(act: Acting, policy: Policy) -> None:
    act.set_signup(policy)


@router.post("/invitations")
def invite(act: Acting) -> Link:
    return Link(link=act.invitation_link())


@router.get("/invitations")
def list_invitations(_: Admin, core: TheCore) -> list[Invitation]:
    """Those that work, newest first."""
    return core.invitations.all()


@router.delete("/invitations/{invitation_id}", status_code=204)
def revoke_invitation(act: Acting, invitation_id: str) -> None:
    act.revoke_invitation(invitation_id)


@router.get("/mail")
def unsent_mail(
    see: Seeing, wanted: Annotated[Paging, Query()], response: Response
) -> list[MailRow]:
    """The mails that the SMTP server has not accepted."""
    page = see.unsent_mail(wanted)
    response.headers[TOTAL] = str(page.total)
    return [MailRow.model_validate(each) for each in page.items]


@router.put("/pages/{name}", status_code=204)
def set_page(act: Acting, name: Literal["imprint", "privacy"], page: Markdown) -> None:
    act.set_page(name, page.markdown)


@router.get("/hosts")
def list_hosts(_: Admin, core: TheCore) -> list[HostRow]:
    return [
        HostRow.model_validate(host).model_copy(update={"alive": is_alive(host)})
        for host in core.hosts.all()
    ]


@router.put("/hosts/{host_id}", status_code=204)
def drain(act: Acting, host_id: str, wanted: Draining) -> None:
    act.drain(host_id, wanted.draining)


@router.get("/last-day")
def last_day(see: Seeing) -> list[Hour]:
    return see.last_day()


@router.get("/audit")
def audit(see: Seeing, wanted: Annotated[Paging, Query()], response: Response) -> list[AuditRow]:
    page = see.audit(wanted)
    response.headers[TOTAL] = str(page.total)
    return [AuditRow.model_validate(each) for each in page.items]


@router.get("/courses")
def list_versions(_: Admin, core: TheCore) -> list[VersionRow]:
    return [
        VersionRow.model_validate(version).model_copy(update={"published": published})
        for version, published in core.library.versions()
    ]


@router.post("/courses/upload")
async def upload(
    act: Acting,
    request: Request,
    filename: Annotated[str, Query(max_length=255, pattern=r"^[^/\\\x00]+$")],
) -> VersionRow:
    """The body is a zip file. It becomes an unpublished version, whose blocks are then run."""
    refuse_large_archive(int(request.headers.get("content-length", 0)))
    with tempfile.TemporaryDirectory(prefix="labrun-upload-") as folder:
        archive = Path(folder) / f"{Path(filename).stem[:_MAX_NAME]}.zip"
        with archive.open("wb") as file:
            async for chunk in request.stream():
                refuse_large_archive(file.tell() + len(chunk))
                await run_in_threadpool(file.write, chunk)
        course = await run_in_threadpool(act.add_course, archive, None, publish=False)
    return VersionRow.model_validate(course.version)


@router.post("/courses/{name}/versions/{version_id}/publish", status_code=204)
def publish(act: Acting, name: str, version_id: str) -> None:
    act.publish_course(name, version_id)


@router.delete("/courses/{name}", status_code=204)
def remove_course(act: Acting, name: str) -> None:
    act.remove_course(name)
