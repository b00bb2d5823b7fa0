"""The administrators' console. Its forms go to the API."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from labrun_lab.channels import Declined
from labrun_orchestrator.admin.overview import AccountQuery, LabQuery, Paging
from labrun_orchestrator.courses.folders import NONE_FOUND
from labrun_orchestrator.labs.hosts import is_alive
from labrun_orchestrator.labs.limits import Limits
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse

from labrun_web.api.admin import Seeing
from labrun_web.rendering import render
from labrun_web.site import Admin, TheCore


def _count_failing_mail(_: Admin, request: Request, core: TheCore) -> None:
    """Every page of the console warns of it."""
    request.state.failing_mail = core.outbox.count_failing()


router = APIRouter(prefix="/admin", dependencies=[Depends(_count_failing_mail)])


@router.get("")
def labs(see: Seeing, request: Request, wanted: Annotated[LabQuery, Query()]) -> HTMLResponse:
    return render(request, "admin/labs.html", wanted=wanted, found=see.labs(wanted))


@router.get("/accounts")
def accounts(
    see: Seeing, request: Request, core: TheCore, wanted: Annotated[AccountQuery, Query()]
) -> HTMLResponse:
    inactive = {days: core.roster.count_inactive(days) for days in (90, 180, 365)}
    found = see.accounts(wanted)
    return render(request, "admin/accounts.html", wanted=wanted, found=found, inactive=inactive)


@router.get("/accounts/{account_id}")
async def account(see: Seeing, request: Request, core: TheCore, account_id: str) -> HTMLResponse:
    person = await run_in_threadpool(core.roster.get, account_id)
    lab = await run_in_threadpool(core.labs.status, person.id)
    agent_log = ""
    if lab.state == "running":
        with contextlib.suppress(Declined):
            agent_log = (await core.gateway.call(lab.address, "log", lab=lab.id))["text"]
    return render(
        request,
        "admin/account.html",
        person=person,
        lab=lab,
        taught=await run_in_threadpool(core.classes.taught_by, person.id),
        usual=Limits.of(core.settings, None),
        agent_log=agent_log,
        log=await run_in_threadpool(see.lab_log, lab.id or ""),
        runs=await run_in_threadpool(see.recent_runs, person.id),
    )


@router.get("/hosts")
def hosts(see: Seeing, request: Request, core: TheCore) -> HTMLResponse:
    return render(
        request,
        "admin/hosts.html",
        hosts=[(host, is_alive(host)) for host in core.hosts.all()],
        hours=see.last_day(),
        backup_at=core.database.option("backup").get("at"),
    )


@router.get("/courses")
def courses(_: Admin, request: Request, core: TheCore) -> HTMLResponse:
    versions = [
        {"version": version, "published": published, "builds": core.library.builds(version)}
        for version, published in core.library.versions()
    ]
    none_found = core.database.option(NONE_FOUND)
    return render(request, "admin/courses.html", versions=versions, none_found=none_found)


@router.get("/settings")
def settings(_: Admin, request: Request, core: TheCore) -> HTMLResponse:
    return render(
        request,
        "admin/settings.html",
        policy=core.signup.policy(),
        sends_mail=core.outbox.configured,
        invitations=core.invitations.all(),
        pages=core.database.option("pages"),
    )


@router.get("/mail")
def mail(
    see: Seeing, request: Request, core: TheCore, wanted: Annotated[Paging, Query()]
) -> HTMLResponse:
    found, sends_mail = see.unsent_mail(wanted), core.outbox.configured
    return render(request, "admin/mail.html", wanted=wanted, found=found, sends_mail=sends_mail)


@router.get("/audit")
def audit(see: Seeing, request: Request, wanted: Annotated[Paging, Query()]) -> HTMLResponse:
    return render(request, "admin/audit.html", wanted=wanted, found=see.audit(wanted))
