"""The lab host name. It only ever serves a browser its own learner's lab."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode

import httpcore
from attrs import frozen
from labrun_lab.protocol.errors import LabError
from labrun_lab.protocol.messages import Done, OpenJupyterLab
from labrun_lab.waiting import race
from labrun_orchestrator.accounts.credentials import hash_token
from labrun_orchestrator.accounts.sessions import Sessions
from labrun_orchestrator.errors import N_, Forbidden, Refusal, SignInNeeded
from labrun_orchestrator.labs.client import Stream, receive
from labrun_orchestrator.labs.labs import Labs
from labrun_orchestrator.languages import translate
from labrun_orchestrator.settings import MB, Settings
from labrun_orchestrator.storage.tables import Account
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException
from websockets.typing import Subprotocol

from labrun_web.jupyterlab.tunnel import HttpStream, as_socket
from labrun_web.language import language_of
from labrun_web.live.lab_access import LabAccess
from labrun_web.live.wakeups import Wakeups
from labrun_web.responses.failures import as_refusal
from labrun_web.security.cookies import Cookie
from labrun_web.security.hostnames import HostNames

_MAX_MESSAGE = 32 * MB
# Only what is listed passes, so no cookie goes in and no cookie or site-wide policy comes out.
_TO_LAB = {
    *(b"host", b"accept", b"accept-language", b"content-type", b"content-length", b"range"),
    *(b"transfer-encoding", b"if-none-match", b"if-modified-since"),
}
_FROM_LAB = {
    *(b"content-type", b"content-length", b"content-disposition", b"content-range", b"etag"),
    *(b"accept-ranges", b"last-modified", b"location", b"content-security-policy"),
}
_OURS = [
    (b"content-security-policy", b"frame-ancestors 'self'"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"origin-agent-cluster", b"?1"),
    (b"referrer-policy", b"same-origin"),
    # One browser serves many learners, and none may get what another's lab left in its cache.
    (b"vary", b"Cookie"),
]


@frozen
class Proxy:
    """The ASGI application on the lab host name."""

    _settings: Settings
    _sessions: Sessions
    _labs: Labs
    _lab_access: LabAccess
    _wakeups: Wakeups
    _names: HostNames
    _session: Cookie
    _browser: Cookie

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._serve_socket(WebSocket(scope, receive, send))
            return
        request = Request(scope, receive)
        async with contextlib.AsyncExitStack() as held:
            try:
                response = await self._respond(request, held)
            except (Refusal, LabError) as error:
                refusal = as_refusal(self._settings, request, error)
                message = translate(language_of(request), refusal.message, **refusal.values)
                response = PlainTextResponse(message, refusal.status, {"Cache-Control": "no-store"})
            except (httpcore.ProtocolError, ClientDisconnect):
                response = Response(status_code=502)
            with contextlib.suppress(LabError, httpcore.ProtocolError):
                await response(scope, receive, send)

    async def _respond(self, request: Request, held: contextlib.AsyncExitStack) -> Response:
        if request.url.path == "/_labrun/enter":
            return self._enter(request)
        if request.url.path == "/_labrun/arrive":
            return await self._arrive(request)
        if "service-worker" in request.headers:  # It would outlive this learner's visit.
            raise Forbidden("forbidden", N_("Another site may not do this in your name."))
        account = await self._account(request)
        if request.method not in ("GET", "HEAD"):
            await run_in_threadpool(self._labs.touch, account.id)
        stream = await held.enter_async_context(self._tunnel(request, account))
        return await _forward(request, stream)

    def _enter(self, request: Request) -> Response:
        origins = self._names.platform_origins(request.url.scheme, request.headers["host"])
        home = request.query_params.get("home")
        secret = secrets.token_urlsafe(24)
        query = {"challenge": hash_token(secret), "path": request.query_params.get("path", "")}
        back = f"{home if home in origins else origins[0]}/jupyterlab/ticket?{urlencode(query)}"
        response = RedirectResponse(back, 303)
        self._browser.set(request, response, secret, 300)
        return response

    async def _arrive(self, request: Request) -> Response:
        ticket, secret = request.query_params.get("ticket", ""), self._browser.read(request) or ""
        token = await run_in_threadpool(self._sessions.redeem_ticket, ticket, secret)
        path = quote(request.query_params.get("path", ""))
        base = _base(await self._owner(token))
        response = RedirectResponse(f"{base}lab/tree/{path}" if path else f"{base}lab", 303)
        response.headers["Clear-Site-Data"] = '"storage"'
        self._session.set(request, response, token)
        self._browser.clear(request, response)
        return response

    async def _account(self, connection: HTTPConnection) -> Account:
        account = await self._owner(self._session.read(connection))
        if not connection.url.path.startswith(_base(account)):
            raise _not_entered()
        return account

    async def _owner(self, token: str | None) -> Account:
        account = await run_in_threadpool(self._sessions.account, token, on_lab_host=True)
        if account is None:
            raise _not_entered()
        return account

    @contextlib.asynccontextmanager
    async def _tunnel(self, connection: HTTPConnection, account: Account) -> AsyncIterator[Stream]:
        lab = await self._lab_access.client(account, start=_may_start_lab(connection))
        request = OpenJupyterLab(base=_base(account), language=language_of(connection))
        async with lab.open(request) as stream:
            await receive(stream, Done)
            yield stream

    async def _serve_socket(self, browser: WebSocket) -> None:
        ended = (Refusal, LabError, WebSocketException, WebSocketDisconnect, OSError)
        with contextlib.suppress(*ended):
            account = await self._account(browser)
            async with (
                self._tunnel(browser, account) as stream,
                as_socket(stream) as socket,
                unix_connect(
                    uri=f"ws://localhost{_target(browser).decode()}",
                    sock=socket,
                    subprotocols=[Subprotocol(p) for p in browser.scope["subprotocols"]] or None,
                    compression=None,
                    max_size=_MAX_MESSAGE,
                    max_queue=1,
                    ping_interval=None,
                    open_timeout=90,
                    close_timeout=1,
                ) as lab,
            ):
                await browser.accept(lab.subprotocol)
                await race(
                    self._pass_inwards(browser, lab, account),
                    _pass_outwards(lab, browser),
                    self._until_signed_out(browser, account),
                )
        with contextlib.suppress(RuntimeError, WebSocketDisconnect):  # It may have gone first.
            await browser.close()

    async def _pass_inwards(
        self, browser: WebSocket, lab: ClientConnection, account: Account
    ) -> None:
        touched = 0.0
        while (message := await browser.receive())["type"] == "websocket.receive":
            await lab.send(message["bytes"] if message.get("text") is None else message["text"])
            if time.time() - touched > min(30, self._settings.idle_seconds / 4):
                touched = time.time()
                await run_in_threadpool(self._labs.touch, account.id)

    async def _until_signed_out(self, browser: WebSocket, account: Account) -> None:
        with self._wakeups.listen(account.id) as listener:
            while True:
                await listener.wait(15)
                await self._account(browser)


def _base(account: Account) -> str:
    """Gives a learner's URL prefix, which keeps a tab left open out of the next one's home."""
    return f"/{account.id}/"


def _may_start_lab(connection: HTTPConnection) -> bool:
    """Whether it may wake a lab. An open tab's constant asking for news must not."""
    is_visit = "text/html" in connection.headers.get("accept", "")
    # A save begins by asking whether the file has changed.
    begins_save = connection.query_params.get("content") == "0"
    is_change = connection.scope.get("method") in ("PUT", "POST", "PATCH")
    saves_layout = "/lab/api/" in connection.scope["path"]  # It does that by itself.
    return is_visit or begins_save or (is_change and not saves_layout)


def _not_entered() -> Refusal:
    return SignInNeeded("sign_in_needed", N_("Please open JupyterLab from a lesson."))


def _target(connection: HTTPConnection) -> bytes:
    query: bytes = connection.scope["query_string"]
    path: bytes = connection.scope["raw_path"]
    return path + b"?" + query if query else path


async def _forward(request: Request, stream: Stream) -> Response:
    url = httpcore.URL(scheme="http", host="lab", port=80, target=_target(request))
    headers = [(name, value) for name, value in request.headers.raw if name in _TO_LAB]
    connection = httpcore.AsyncHTTP11Connection(url.origin, HttpStream(stream))
    answer = await connection.handle_async_request(
        httpcore.Request(request.method, url, headers=headers, content=request.stream())
    )
    response = StreamingResponse(answer.aiter_stream(), answer.status)
    passed = [(name.lower(), value) for name, value in answer.headers if name.lower() in _FROM_LAB]
    is_program = request.url.path.split("/", 2)[2].startswith(("static/", "lab/extensions/"))
    caching = b"private, max-age=3600" if is_program and answer.status == 200 else b"no-store"
    response.raw_headers = [*passed, *_OURS, (b"cache-control", caching)]
    return response


async def _pass_outwards(lab: ClientConnection, browser: WebSocket) -> None:
    async for message in lab:
        if isinstance(message, str):
            await browser.send_text(message)
        else:
            await browser.send_bytes(message)
