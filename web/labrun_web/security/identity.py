"""Who sends a request. A route's parameter of one of these types also refuses everybody else."""

import os
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ParamSpec, TypeVar

import anyio
from fastapi import Depends, Request
from labrun_orchestrator import permissions
from labrun_orchestrator.accounts.sessions import REMEMBERED, Sessions
from labrun_orchestrator.permissions import Permission
from labrun_orchestrator.storage.tables import Account
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import Response

from labrun_web.security.cookies import Cookie

P = ParamSpec("P")
T = TypeVar("T")

_INVITATION_SECONDS = 2 * 3600


class Authentication:
    """Browsers' sessions, and the invitation that a visitor keeps while looking around."""

    def __init__(self, sessions: Sessions, session: Cookie, invitation: Cookie) -> None:
        self.session_cookie = session
        self._invitation_cookie = invitation
        self._sessions = sessions
        self._hashing = anyio.CapacityLimiter(max(1, (os.cpu_count() or 2) // 2))

    async def account(self, connection: HTTPConnection) -> Account | None:
        token = self.session_cookie.read(connection)
        account = await run_in_threadpool(self._sessions.account, token) if token else None
        # On a shared computer, a page that one learner left open must not act as the next one.
        meant = connection.headers.get("x-labrun-account") or connection.query_params.get("as")
        if account and meant and meant != account.id:
            account = None
        connection.state.account = account
        return account

    async def sign_in(
        self, request: Request, response: Response, account: Account, remember: bool = False
    ) -> None:
        token = await run_in_threadpool(self._sessions.open, account, remember=remember)
        self.session_cookie.set(request, response, token, REMEMBERED if remember else None)
        if self.invitation(request):  # It is not for the next person at this computer.
            self._invitation_cookie.clear(request, response)

    def sign_out(self, request: Request, response: Response, account: Account | None) -> None:
        if account:
            self._sessions.close(account, self.session_cookie.read(request) or "")
        self.session_cookie.clear(request, response)

    def invitation(self, request: Request) -> str:
        return self._invitation_cookie.read(request) or ""

    def keep_invitation(self, request: Request, response: Response, invitation: str) -> None:
        self._invitation_cookie.set(request, response, invitation, _INVITATION_SECONDS)

    async def run_password_hash(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Makes a call that hashes a password. A class that signs up must not take every thread."""
        return await anyio.to_thread.run_sync(partial(call, *args, **kwargs), limiter=self._hashing)


async def _visitor(connection: HTTPConnection) -> Account | None:
    authentication: Authentication = connection.app.state.injectables[Authentication]
    return await authentication.account(connection)


def _holder_of(permission: Permission) -> Any:
    async def holder(connection: HTTPConnection) -> Account:
        return permissions.require(await _visitor(connection), permission)

    return Depends(holder)


async def _address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


Visitor = Annotated[Account | None, Depends(_visitor)]
Learner = Annotated[Account, _holder_of(Permission.LEARN)]
Teacher = Annotated[Account, _holder_of(Permission.TEACH)]
ADMINS_ONLY = _holder_of(Permission.ADMINISTER)
Admin = Annotated[Account, ADMINS_ONLY]
Address = Annotated[str, Depends(_address)]
