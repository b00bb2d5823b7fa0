from urllib.parse import quote

from starlette.responses import ContentStream, StreamingResponse


def attachment(
    content: ContentStream, name: str, media_type: str = "application/octet-stream"
) -> StreamingResponse:
    """Whatever it holds, a browser saves it and never shows it."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return StreamingResponse(content, headers=headers, media_type=media_type)
