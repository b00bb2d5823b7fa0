"""Responses that carry a file."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import ContentStream, Response, StreamingResponse

_ONE_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")


def attachment(
    content: ContentStream, name: str, media_type: str = "application/octet-stream"
) -> StreamingResponse:
    """Gives a download. Whatever it holds, a browser saves it and never shows it."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return StreamingResponse(content, headers=headers, media_type=media_type)


def ranged(
    request: Request,
    read: Callable[[int, int], Iterator[bytes]],
    size: int,
    media_type: str,
    headers: dict[str, str],
) -> Response:
    """The whole file, or the one range that was asked for. Safari plays no media without that."""
    start, end, headers = 0, size, headers | {"Accept-Ranges": "bytes"}
    if asked := _ONE_RANGE.fullmatch(request.headers.get("range", "")):
        start = max(0, size - int(asked[3])) if asked[3] else int(asked[1])
        end = min(size, int(asked[2]) + 1) if asked[2] else size
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    return StreamingResponse(read(start, end), 206 if asked else 200, headers, media_type)
