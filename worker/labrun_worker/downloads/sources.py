"""Asks a source over HTTP, and follows its redirects. Each connection is checked anew."""

import asyncio
import contextlib
import functools
import ssl
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

import httpcore
import httpx
import structlog
from anyio import BrokenResourceError, EndOfStream
from attrs import frozen
from labrun_lab.outbound import NotPublic, Outbound, origin_of
from labrun_orchestrator.lessons.network import READING, normalise
from labrun_orchestrator.settings import MB
from labrun_orchestrator.states import DownloadOutcome

from labrun_worker.downloads.messages import Refused, Request, Response, for_lab, header
from labrun_worker.downloads.stream import SourceStream

MAX_BYTES = 2048 * MB
_MAX_REDIRECTS = 10
_SILENT_SECONDS = 60
_LONGEST_SECONDS = 30 * 60
_REDIRECTS = (301, 302, 303, 307, 308)
_FAULTS = (
    OSError,
    ValueError,
    httpcore.ProtocolError,
    httpcore.NetworkError,
    BrokenResourceError,
    EndOfStream,
)

log = structlog.get_logger()


@frozen
class Sources:
    """The client for all sources."""

    _outbound: Outbound

    @contextlib.asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[Response]:
        """Raises `Refused`, as reading the body may."""
        for _ in range(_MAX_REDIRECTS + 1):
            async with contextlib.AsyncExitStack() as connection:
                with _as_refusal(request):
                    response = await self._ask(request, connection)
                    location = header(response.headers, "location")
                    if response.status in _REDIRECTS and location:
                        request = _redirected(request, response.status, location)
                        continue
                    length = int(header(response.headers, "content-length") or 0)
                if length > MAX_BYTES and request.method != "HEAD":
                    raise Refused(DownloadOutcome.TOO_LARGE)
                yield response
                return
        raise Refused(DownloadOutcome.UNREACHABLE)

    async def _ask(self, request: Request, connection: contextlib.AsyncExitStack) -> Response:
        url, (host, port) = urlsplit(request.url), origin_of(request.url)
        reader, writer = await self._outbound.connect(url.scheme, host, port)
        connection.callback(writer.transport.abort)
        headers = [("host", url.netloc), ("accept-encoding", "identity"), *request.headers]
        headers += [] if request.method in READING else [("content-length", str(len(request.body)))]
        target = request.url.removeprefix(f"{url.scheme}://{url.netloc}")
        asked = httpcore.Request(
            request.method,
            httpcore.URL(scheme=url.scheme, host=host, port=port, target=target),
            headers=[(name.encode(), value.encode("latin-1")) for name, value in headers],
            content=request.body,
        )
        stream = SourceStream((reader, writer), _SILENT_SECONDS)
        http = httpcore.AsyncHTTP11Connection(asked.url.origin, stream)
        async with asyncio.timeout(_SILENT_SECONDS):
            if url.scheme == "https":
                await stream.start_tls(_tls(), host)
            answer = await http.handle_async_request(asked)
        connection.push_async_callback(answer.aclose)
        given = [(name.decode().lower(), value.decode("latin-1")) for name, value in answer.headers]
        is_delimited = bool(header(given, "content-length") or header(given, "transfer-encoding"))
        body = _body(request, answer)
        return Response(answer.status, for_lab(given), body, is_delimited=is_delimited)


async def _body(request: Request, answer: httpcore.Response) -> AsyncIterator[bytes]:
    size, clock = 0, asyncio.get_running_loop().time
    deadline = clock() + _LONGEST_SECONDS
    with _as_refusal(request):
        async for part in answer.aiter_stream():
            if (size := size + len(part)) > MAX_BYTES or clock() > deadline:
                raise Refused(DownloadOutcome.TOO_LARGE)
            yield part


def _redirected(request: Request, status: int, location: str) -> Request:
    url = normalise(urljoin(request.url, location.encode("latin-1").decode(errors="replace")))
    if urlsplit(url)[:2] != urlsplit(request.url)[:2]:  # Credentials stay with their origin.
        typed = tuple(each for each in request.headers if each[0] == "content-type")
        request = replace(request, headers=request.impersonal_headers + typed)
    if status < 307 and request.method not in READING:
        request = replace(request, method="GET", body=b"")
    return replace(request, url=url)


@contextlib.contextmanager
def _as_refusal(request: Request) -> Iterator[None]:
    try:
        yield
    except NotPublic:
        raise Refused(DownloadOutcome.PRIVATE) from None
    except _FAULTS as error:
        log.info("a download failed", host=urlsplit(request.url).netloc, error=repr(error)[:300])
        raise Refused(DownloadOutcome.UNREACHABLE) from None


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
