"""What the routes of one web process share, and how a route asks for it."""

import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated, ParamSpec, TypeVar

import anyio
from fastapi import Depends
from labrun_orchestrator import languages
from labrun_orchestrator.core import Core
from labrun_orchestrator.errors import N_, NotFound, SignInNeeded
from labrun_orchestrator.storage.tables import Account
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection

from labrun_web.cookies import Cookie
from labrun_web.hostnames import HostNames
from labrun_web.output_budget import OutputBudget
from labrun_web.wakeups import Wakeups

P = ParamSpec("P")
T = TypeVar("T")


class Site:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.wakeups = Wakeups(core.installation.redis_url)
        self.session_cookie = Cookie("session", core)
        self.outputs = OutputBudget()
        self.names = HostNames(core.settings)
        self.sockets: Counter[str] = Counter()
        self._hashing = anyio.CapacityLimiter(max(1, (os.cpu_count() or 2) // 2))

    async def hashing(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For calls that hash a password: a class that signs up must not take every thread."""
        return await anyio.to_thread.run_sync(partial(call, *args, **kwargs), limiter=self._hashing)


async def get_site(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site


async def get_core(connection: HTTPConnection) -> Core:
    return (await get_site(connection)).core


async def get_visitor(connection: HTTPConnection) -> Account | None:
    site = await get_site(connection)
    token = site.session_cookie.read(connection)
    account = await run_in_threadpool(site.core.sessions.account, token) if token else None
    # On a shared computer, a page that one learner left open must not act as the next one.
    meant = connection.headers.get("x-labrun-account") or connection.query_params.get("as")
    if account and meant and meant != account.id:
        account = None
    connection.state.account = account
    return account


async def get_learner(connection: HTTPConnection) -> Account:
    if (account := await get_visitor(connection)) is None:
        raise SignInNeeded("sign_in_needed", N_("Please sign in first."))
    return account


async def get_teacher(connection: HTTPConnection) -> Account:
    if (account := await get_learner(connection)).role == "learner":
        raise NotFound
    return account


async def get_admin(connection: HTTPConnection) -> Account:
    if (account := await get_learner(connection)).role != "admin":
        raise NotFound
    return account


def language_of(connection: HTTPConnection, content: str | None = None) -> str:
    """The reader's own choice, else the language of what they read, else their browser's."""
    accepted = connection.headers.get("accept-language", "").split(",")
    wishes = [connection.cookies.get("language"), content, *(a.split(";")[0] for a in accepted)]
    return next(filter(None, map(languages.supported, wishes)), languages.DEFAULT)


async def get_language(connection: HTTPConnection) -> str:
    return language_of(connection)


async def get_address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


TheSite = Annotated[Site, Depends(get_site)]
TheCore = Annotated[Core, Depends(get_core)]
Visitor = Annotated[Account | None, Depends(get_visitor)]
Learner = Annotated[Account, Depends(get_learner)]
Teacher = Annotated[Account, Depends(get_teacher)]
Admin = Annotated[Account, Depends(get_admin)]
Language = Annotated[str, Depends(get_language)]
Address = Annotated[str, Depends(get_address)]
