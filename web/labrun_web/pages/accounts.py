"""The pages around an account. Their forms go to the API."""

import contextlib
from typing import Any
from urllib.parse import unquote, urlsplit

from fastapi import APIRouter, Request
from labrun_orchestrator import languages
from labrun_orchestrator.accounts.tokens import Purpose
from labrun_orchestrator.core import Core
from labrun_orchestrator.errors import NotFound, Refusal
from labrun_orchestrator.lessons.outputs import render_markdown
from labrun_orchestrator.settings import DAY
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from labrun_web import invitation_cookie
from labrun_web.rendering import local_path, render
from labrun_web.site import Address, Language, Learner, TheCore, Visitor

router = APIRouter()

_LINKS: dict[str, Purpose] = {
    "/reset": "reset",
    "/confirm": "confirm",
    "/confirm-email": "email",
    "/setup": "setup",
}


@router.get("/signup")
@router.get("/login")
def door(
    request: Request,
    account: Visitor,
    core: TheCore,
    address: Address,
    next: str = "/",
    invitation: str = "",
) -> Response:
    if account:
        return RedirectResponse(local_path(next), 303)
    policy = core.signup.policy()
    offered = invitation or invitation_cookie.recall(core, request)
    invited = core.invitations.is_valid(offered, address)
    page = _form(
        request,
        core,
        next,
        policy=policy,
        invitation=offered if invited else "",
        bad_invitation=bool(invitation) and not invited,
        needs_invitation=core.signup.needs_invitation(policy),
    )
    if invited and invitation:
        invitation_cookie.remember(core, request, page, invitation)
    return page


@router.get("/forgot")
def forgot(request: Request, _: Visitor, core: TheCore, next: str = "/") -> HTMLResponse:
    return _form(request, core, next)


@router.get("/reset")
@router.get("/confirm")
@router.get("/confirm-email")
@router.get("/setup")
def by_link(
    request: Request,
    _: Visitor,
    core: TheCore,
    language: Language,
    token: str = "",
    next: str = "/",
) -> HTMLResponse:
    """Opening a link changes nothing, since mail filters open them too."""
    purpose = _LINKS[request.url.path]
    try:
        core.access.require_link(purpose, token)
    except Refusal as refusal:
        return render(
            request,
            "account/dead-link.html",
            status=refusal.status,
            message=languages.translate(language, refusal.message, **refusal.values),
            renewable=purpose if refusal.code == "bad_link" else None,
            next=local_path(next),
        )
    return _form(request, core, next, token=token)


@router.get("/account")
def account_page(request: Request, account: Learner, core: TheCore) -> HTMLResponse:
    return render(
        request,
        "account/account.html",
        kept_homes=core.labs.kept_homes(account.id),
        keep_days=core.settings.keep_reset_days,
        classes=core.classes.joined_by(account.id),
        sends_mail=core.outbox.configured,
    )


@router.get("/imprint")
@router.get("/privacy")
def legal(request: Request, _: Visitor, core: TheCore) -> HTMLResponse:
    name = request.url.path.strip("/")
    text = core.database.option("pages").get(name, "")
    return render(request, "legal.html", name=name, text=Markup(render_markdown(text)))


@router.get("/language/{language}")
def choose_language(language: str, next: str = "/") -> Response:
    """`auto` goes back to following the lesson."""
    response = RedirectResponse(local_path(next), 303)
    if language == "auto":
        response.delete_cookie("language")
    elif language in languages.LANGUAGES:
        response.set_cookie("language", language, 365 * DAY, httponly=True)
    else:
        raise NotFound
    return response


def _form(request: Request, core: Core, next: str, **context: Any) -> HTMLResponse:
    """The template is named after the address."""
    return render(
        request,
        f"account{request.url.path}.html",
        content_language=_language_at(core, local_path(next)),
        next=local_path(next),
        sends_mail=core.outbox.configured,
        **context,
    )


def _language_at(core: Core, path: str) -> str | None:
    """Somebody on their way from a lesson, and back to it, stays in its language."""
    lesson_id = unquote(urlsplit(path).path).removeprefix("/lessons/").replace("\0", "")
    with contextlib.suppress(Refusal):
        return core.catalogue.lesson(lesson_id, signed_in=False).language
    return None
