"""Who sends a request. A route's parameter of one of these types also refuses everybody else."""

import os
import secrets
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

import anyio
from fastapi import Depends, Request
from labrun_orchestrator import permissions
from labrun_orchestrator.accounts.access import Proof
from labrun_orchestrator.accounts.sessions import REMEMBERED, Sessions
from labrun_orchestrator.permissions import Permission
from labrun_orchestrator.storage.tables import Account
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response

from labrun_web.security.cookies import Cookie

_INVITATION_SECONDS = 2 * 3600
SECOND_FACTOR = "/second-factor"


def second_factor_url(next_page: str) -> str:
    return f"{SECOND_FACTOR}?{urlencode({'next': next_page})}"


class Authentication:
    """Browsers' sessions, and what a browser keeps on its way to one."""

    def __init__(self, sessions: Sessions, cookie: Callable[[str], Cookie]) -> None:
        self.session_cookie = cookie("session")
        self._invitation_cookie = cookie("invitation")
        self._handshake_cookie = cookie("handshake")
        self._signed_out_cookie = cookie("signed-out")
        self._sessions = sessions
        self._hashing = anyio.CapacityLimiter(max(1, (os.cpu_count() or 2) // 2))

    async def account(self, connection: HTTPConnection) -> Account | None:
        token = self.session_cookie.read(connection)
        account = await run_in_threadpool(self._sessions.account, token) if token else None
        connection.state.account = account = _if_meant(connection, account)
        return account

    async def claimant(self, request: Request) -> Account | None:
        """Gives the account of a session, even of one that waits for a second factor."""
        found = await run_in_threadpool(self._sessions.claimant, self.token(request))
        return _if_meant(request, found)

    def token(self, request: Request) -> str:
        return self.session_cookie.read(request) or ""

    def proof(self, request: Request, password: str) -> Proof:
        return Proof(password, self.token(request))

    async def sign_in(
        self,
        request: Request,
        response: Response,
        account: Account,
        remember: bool = False,
        *,
        verified: bool = False,
    ) -> bool:
        """Opens a session. Gives False if that waits for a second factor."""
        opening = partial(self._sessions.open, account, remember=remember, verified=verified)
        token = await run_in_threadpool(opening)
        self._keep(request, response, token, REMEMBERED if remember else None)
        return await run_in_threadpool(self._sessions.account, token) is not None

    def admit(
        self, request: Request, account: Account, authenticated_at: float, page: str
    ) -> Response:
        """Leads somebody who has come from outside to a page. Their own open tabs go on working."""
        earlier = self._sessions.account(token := self.token(request))
        if earlier and earlier.id != account.id:
            self._sessions.close(earlier, token)
        if not (is_theirs := earlier and earlier.id == account.id):
            token = self._sessions.open(account)
        self._sessions.note_sign_in(token, authenticated_at)
        is_complete = self._sessions.account(token) is not None
        response = RedirectResponse(page if is_complete else second_factor_url(page), 303)
        if not is_theirs:
            self._keep(request, response, token, None)
        return response

    def _keep(self, request: Request, response: Response, token: str, seconds: int | None) -> None:
        self.session_cookie.set(request, response, token, seconds)
        for cookie in (self._invitation_cookie, self._signed_out_cookie):
            if cookie.read(request):  # It is not for the next person at this computer.
                cookie.clear(request, response)

    def sign_out(
        self, request: Request, response: Response, account: Account | None = None
    ) -> None:
        """Ends the account's session, and what the next person could take up from the history."""
        if account:
            self._sessions.close(account, self.token(request))
        self.session_cookie.clear(request, response)
        self._handshake_cookie.clear(request, response)
        self._signed_out_cookie.set(request, response, "1")

    def has_signed_out(self, request: Request) -> bool:
        """Whether somebody did in this browser, whose session at the provider may still be open."""
        return bool(self._signed_out_cookie.read(request))

    def browser_secret(self, request: Request) -> str:
        """What ties a handshake to this browser. All its tabs share it."""
        return self._handshake_cookie.read(request) or secrets.token_urlsafe(32)

    def send_away(self, request: Request, url: str, browser_secret: str) -> Response:
        response = RedirectResponse(url, 303)
        self._handshake_cookie.set(request, response, browser_secret)
        return response

    def invitation(self, request: Request) -> str:
        return self._invitation_cookie.read(request) or ""

    def keep_invitation(self, request: Request, response: Response, invitation: str) -> None:
        self._invitation_cookie.set(request, response, invitation, _INVITATION_SECONDS)

    async def run_password_hash[**P, T](
        self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Makes a call that hashes a password. A class that signs up must not take every thread."""
        return await anyio.to_thread.run_sync(partial(call, *args, **kwargs), limiter=self._hashing)


def _if_meant(connection: HTTPConnection, account: Account | None) -> Account | None:
    """On a shared computer, a page that one learner left open must not act as the next one."""
    meant = connection.headers.get("x-labrun-account") or connection.query_params.get("as")
    return None if account and meant and meant != account.id else account


async def _visitor(connection: HTTPConnection) -> Account | None:
    authentication: Authentication = connection.app.state.injectables[Authentication]
    return await authentication.account(connection)


async def _claimant(request: Request) -> Account | None:
    authentication: Authentication = request.app.state.injectables[Authentication]
    return await authentication.claimant(request)


async def _signing_in(request: Request) -> Account:
    return permissions.require(await _claimant(request), Permission.LEARN)


def _holder_of(permission: Permission) -> Any:
    async def holder(connection: HTTPConnection) -> Account:
        return permissions.require(await _visitor(connection), permission)

    return Depends(holder)


async def _address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


Visitor = Annotated[Account | None, Depends(_visitor)]
Claimant = Annotated[Account | None, Depends(_claimant)]
SigningIn = Annotated[Account, Depends(_signing_in)]
"""Somebody who is signed in, or lacks only their second factor."""
Learner = Annotated[Account, _holder_of(Permission.LEARN)]
Teacher = Annotated[Account, _holder_of(Permission.TEACH)]
ADMINS_ONLY = _holder_of(Permission.ADMINISTER)
Admin = Annotated[Account, ADMINS_ONLY]
Address = Annotated[str, Depends(_address)]
