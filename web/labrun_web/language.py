"""The language in which a request is answered."""

from typing import Annotated

from fastapi import Depends
from labrun_orchestrator import languages
from starlette.requests import HTTPConnection


def language_of(connection: HTTPConnection, content: str | None = None) -> str:
    """The reader's own choice, else the language of what they read, else their browser's."""
    accepted = connection.headers.get("accept-language", "").split(",")
    wishes = [connection.cookies.get("language"), content, *(a.split(";")[0] for a in accepted)]
    return next(filter(None, map(languages.supported, wishes)), languages.DEFAULT)


async def _language(connection: HTTPConnection) -> str:
    return language_of(connection)


Language = Annotated[str, Depends(_language)]
