"""Keeps a visitor's invitation while they look around, whichever links they follow."""

from labrun_orchestrator.core import Core
from starlette.requests import Request
from starlette.responses import Response

from labrun_web.cookies import Cookie

_SECONDS = 2 * 3600


def recall(core: Core, request: Request) -> str:
    return _cookie(core).read(request) or ""


def remember(core: Core, request: Request, response: Response, invitation: str) -> None:
    _cookie(core).set(request, response, invitation, _SECONDS)


def forget(core: Core, request: Request, response: Response) -> None:
    """Once they are in: it is not for the next person at this computer."""
    if recall(core, request):
        _cookie(core).clear(request, response)


def _cookie(core: Core) -> Cookie:
    return Cookie("invitation", core)
