"""The platform's side of the way in."""

from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Request
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.errors import N_, Unavailable
from starlette.responses import RedirectResponse, Response

from labrun_web.injection import Inject
from labrun_web.responses.rendering import render
from labrun_web.security.hostnames import HostNames
from labrun_web.security.identity import Authentication, Learner
from labrun_web.views import Name

router = APIRouter(prefix="/jupyterlab")


@router.get("")
def open_jupyterlab(
    _: Learner, request: Request, names: Inject[HostNames], path: Name = ""
) -> Response:
    home = f"{request.url.scheme}://{request.headers['host']}"
    onwards = _on_lab_host(names, request, "enter", path=path, home=home)
    if urlsplit(onwards).hostname == "lab.localhost" and _is_safari(request):
        return render(request, "lab_localhost.html", onwards=onwards)
    return RedirectResponse(onwards, 303)


@router.get("/ticket")
def ticket(
    account: Learner,
    request: Request,
    auth: Inject[Authentication],
    sessions: Inject[Sessions],
    names: Inject[HostNames],
    challenge: Name,
    path: Name = "",
) -> RedirectResponse:
    token = auth.session_cookie.read(request) or ""
    issued = sessions.issue_ticket(account, token, challenge)
    return RedirectResponse(_on_lab_host(names, request, "arrive", path=path, ticket=issued), 303)


def _is_safari(request: Request) -> bool:
    """Detects Safari, which leaves `lab.localhost` to macOS, whose older releases lack it."""
    agent = request.headers.get("user-agent", "")
    return "Macintosh" in agent and "Safari/" in agent and "Chrome/" not in agent


def _on_lab_host(names: HostNames, request: Request, step: str, **query: str) -> str:
    origin = names.lab_origin(request.url.scheme, request.headers["host"])
    if origin is None:
        raise Unavailable(
            "no_lab_host",
            N_("JupyterLab needs this site to have a domain and HTTPS. Please tell its operator."),
        )
    return f"{origin}/_labrun/{step}?{urlencode(query)}"
