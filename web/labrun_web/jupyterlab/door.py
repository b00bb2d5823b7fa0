"""The platform's side of the way in."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request
from labrun_orchestrator.errors import N_, Unavailable
from starlette.responses import RedirectResponse

from labrun_web.site import Learner, Site, TheSite
from labrun_web.views import Name

router = APIRouter(prefix="/jupyterlab")


@router.get("")
def leave(_: Learner, request: Request, site: TheSite, path: Name = "") -> RedirectResponse:
    home = f"{request.url.scheme}://{request.headers['host']}"
    return _to_lab_host(site, request, "enter", path=path, home=home)


@router.get("/ticket")
def ticket(
    account: Learner, request: Request, site: TheSite, challenge: Name, path: Name = ""
) -> RedirectResponse:
    token = site.session_cookie.read(request) or ""
    issued = site.core.sessions.issue_ticket(account, token, challenge)
    return _to_lab_host(site, request, "arrive", path=path, ticket=issued)


def _to_lab_host(site: Site, request: Request, step: str, **query: str) -> RedirectResponse:
    origin = site.names.lab_origin(request.url.scheme, request.headers["host"])
    if origin is None:
        raise Unavailable(
            "no_lab_host",
            N_("JupyterLab needs this site to have a domain and HTTPS. Please tell its operator."),
        )
    return RedirectResponse(f"{origin}/_labrun/{step}?{urlencode(query)}", 303)
