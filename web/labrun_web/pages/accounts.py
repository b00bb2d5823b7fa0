"""The pages around an account. Their forms go to the API."""

import contextlib
from urllib.parse import unquote, urlsplit

from fastapi import APIRouter, Request
from labrun_orchestrator import languages
from labrun_orchestrator.core import Core
from labrun_orchestrator.errors import NotFound, Refusal
from labrun_orchestrator.lessons.outputs import render_markdown
from labrun_orchestrator.settings import DAY
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from labrun_web.rendering import local_path, render
from labrun_web.site import Learner, TheCore, Visitor

router = APIRouter()


@router.get("/signup")
@router.get("/login")
def door(
    request: Request, account: Visitor, core: TheCore, next: str = "/", invitation: str = ""
) -> Response:
    if account:
        return RedirectResponse(local_path(next), 303)
    return render(
        request,
        f"account{request.url.path}.html",
        content_language=_language_at(core, local_path(next)),
        next=local_path(next),
        invitation=invitation,
        policy=core.signup.policy(),
    )


@router.get("/forgot")
@router.get("/reset")
@router.get("/confirm")
@router.get("/confirm-email")
@router.get("/setup")
def by_link(request: Request, core: TheCore, token: str = "", next: str = "/") -> HTMLResponse:
    """Opening a link changes nothing, since mail filters open them too."""
    return render(
        request,
        f"account{request.url.path}.html",
        content_language=_language_at(core, local_path(next)),
        token=token,
        next=local_path(next),
        sends_mail=core.mailer.configured,
    )


@router.get("/account")
def account_page(request: Request, account: Learner, core: TheCore) -> HTMLResponse:
    return render(
        request,
        "account/account.html",
        kept_homes=core.labs.kept_homes(account.id),
        keep_days=core.settings.keep_reset_days,
        classes=core.classes.joined_by(account.id),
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


def _language_at(core: Core, path: str) -> str | None:
    """Somebody on their way from a lesson, and back to it, stays in its language."""
    lesson_id = unquote(urlsplit(path).path).removeprefix("/lessons/").replace("\0", "")
    with contextlib.suppress(Refusal):
        return core.catalogue.lesson(lesson_id, signed_in=False).language
    return None
