"""Requests to another system. They are bounded, and take no thread while they wait."""

import asyncio
import functools
import ssl
from dataclasses import dataclass
from typing import Annotated, Any

import httpx
from attrs import frozen
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from labrun_orchestrator.errors import N_, Unavailable
from labrun_orchestrator.settings import MB, is_secure

SECONDS = 10
MAX_REPLY = 8 * MB

# Databases do not store a NUL. With a pattern, pydantic also refuses half a surrogate pair.
Text = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00]*$")]
Key = Annotated[Text, Field(min_length=1, max_length=255)]


class Document(BaseModel):
    """Something that another system has written."""

    model_config = ConfigDict(coerce_numbers_to_str=True, validate_by_name=True)


class RemoteError(Exception):
    """A request that failed. Its text is for whoever can mend the cause."""

    def __init__(self, cause: str, status: int | None = None, *, was_sent: bool = True) -> None:
        super().__init__("".join(filter(str.isprintable, " ".join(cause.split())))[:300])
        self.status = status
        self.was_sent = was_sent

    def as_refusal(self, provider: str) -> Unavailable:
        message = N_("%(provider)s cannot be reached, or has refused us (%(cause)s).")
        return Unavailable("unreachable", message, provider=provider, cause=str(self))


@dataclass(frozen=True)
class Reply:
    """A successful answer."""

    host: str
    body: bytes
    next_page: str | None

    def parse[T](self, shape: type[T]) -> T:
        try:
            return TypeAdapter(shape).validate_json(self.body)
        except ValidationError as invalid:
            raise RemoteError(f"{self.host}: {first_fault(invalid)}") from None


def first_fault(invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    return ": ".join([*map(str, error["loc"]), error["msg"]])


@frozen
class Remote:
    """A client that speaks HTTPS, and follows no redirect."""

    _allow_loopback: bool

    def require_secure(self, url: str) -> str:
        if not is_secure(url, allow_loopback=self._allow_loopback):
            raise RemoteError(f"{url} does not begin with https://", was_sent=False)
        return url

    async def request(
        self, method: str, url: str, headers: dict[str, str] | None = None, **content: Any
    ) -> Reply:
        """Raises `RemoteError`."""
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"} | (headers or {})
        host = self.require_secure(url).split("/")[2]
        timeout = httpx.Timeout(None, connect=SECONDS / 2)
        try:
            async with (
                asyncio.timeout(SECONDS),
                httpx.AsyncClient(verify=_tls(), timeout=timeout) as client,
                client.stream(method, url, headers=headers, **content) as response,
            ):
                body = bytearray()
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_REPLY:
                        raise RemoteError(f"{host}: the reply is over {MAX_REPLY // MB} MB")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL, UnicodeError) as error:
            raise RemoteError(f"{host}: {str(error) or 'no connection'}", was_sent=False) from None
        except TimeoutError:
            raise RemoteError(f"{host}: no answer within {SECONDS} seconds") from None
        except httpx.HTTPError as error:
            raise RemoteError(f"{host}: {error!r}") from None
        if not response.is_success:
            said = f"{response.reason_phrase} {body[:200].decode(errors='replace')}"
            raise RemoteError(f"{host}: {response.status_code} {said}", response.status_code)
        return Reply(host, bytes(body), response.links.get("next", {}).get("url"))


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
