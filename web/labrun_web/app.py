"""The web process's wiring."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from labrun_orchestrator.core import Core
from labrun_orchestrator.startup import serving
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from labrun_web import failures, metrics, page_socket
from labrun_web.api import accounts, admin, classes, files, health, lab, lessons, runs
from labrun_web.guard import Guard
from labrun_web.jupyterlab import door, proxy
from labrun_web.mail_delivery import deliver_mail
from labrun_web.pages import accounts as account_pages
from labrun_web.pages import admin as admin_pages
from labrun_web.pages import classes as class_pages
from labrun_web.pages import reading
from labrun_web.rendering import STATIC
from labrun_web.site import Site

API_PARTS = (runs, lab, lessons, accounts, files, classes, admin, health)


class HashedFiles(StaticFiles):
    """Every address of these files holds a hash of its content."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
        return response


def create(core: Core) -> ASGIApp:
    site = Site(core)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        relay = asyncio.create_task(site.wakeups.run())
        mail = asyncio.create_task(deliver_mail(core.outbox))
        yield
        mail.cancel()
        relay.cancel()

    app = FastAPI(
        title="labrun",
        version=version("labrun"),
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,  # Both of FastAPI's viewers load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.site = site
    failures.install(app)
    api = APIRouter(
        prefix="/api",
        responses={status: {"model": failures.Failure} for status in ("4XX", "503")},
    )
    for part in API_PARTS:
        api.include_router(part.router)
    app.include_router(api)
    for pages in (page_socket, reading, account_pages, class_pages, admin_pages, door, metrics):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", GZipMiddleware(HashedFiles(directory=STATIC), compresslevel=4))
    return Guard(app, proxy.Proxy(site), site.names)


def from_environment() -> ASGIApp:
    # A request changes threads many times, and waits this long each time while output is prepared.
    sys.setswitchinterval(0.0005)
    with serving() as core:
        return create(core)
