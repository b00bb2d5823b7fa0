"""Checks ID tokens, which both a sign-in and a launch consist of."""

import asyncio
import contextlib
import time
from typing import Any

from authlib.oidc.core import IDToken
from joserfc import errors, jwt
from joserfc.jwk import KeySet, import_key
from joserfc.jws import JWSRegistry

from labrun_orchestrator.errors import N_, Forbidden, Refusal
from labrun_orchestrator.remote.http import Document, Remote, RemoteError

KEEP_KEYS = 10 * 60
LEEWAY = 60
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_REGISTRY = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = 16_384  # One may hold a chain of certificates.


class _Keys(Document):
    """An issuer's public keys, among which may be kinds that nobody knows yet."""

    keys: list[dict[str, Any]]


class IdTokens:
    """The checker of tokens, with the keys that it has fetched."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._keys: dict[str, tuple[float, KeySet]] = {}
        self._fetches: dict[str, asyncio.Task[KeySet]] = {}

    async def verify(
        self, token: str, *, keys_url: str, issuers: list[str], client_id: str, nonce: str
    ) -> dict[str, Any]:
        """Gives a token's claims. Raises a refusal, or `RemoteError` for want of the keys."""
        try:
            signed = await self._decode(token, keys_url)
        except errors.JoseError, ValueError, TypeError:
            raise Forbidden(
                "bad_signature", N_("The sign-in is not signed with a key of its sender's.")
            ) from None
        try:
            IDToken(
                signed.claims,
                signed.header,
                {"iss": {"essential": True, "values": [*issuers]}},
                {"client_id": client_id, "nonce": nonce},
            ).validate(leeway=LEEWAY)
        except errors.ClaimError as error:
            raise _refusal(error.claim) from None
        return signed.claims

    async def _decode(self, token: str, keys_url: str) -> jwt.Token:
        fetched_at, keys = self._keys.get(keys_url, (0, None))
        if keys and time.time() - fetched_at < KEEP_KEYS:
            with contextlib.suppress(errors.JoseError):  # The issuer may have a new key.
                return jwt.decode(token, keys, registry=_REGISTRY)
        # A whole class that arrives at once waits for one request.
        if (fetch := self._fetches.get(keys_url)) is None or fetch.done():
            fetch = self._fetches[keys_url] = asyncio.create_task(self._fetch(keys_url))
        return jwt.decode(token, await asyncio.shield(fetch), registry=_REGISTRY)

    async def _fetch(self, url: str) -> KeySet:
        reply = await self._remote.request("GET", url)
        usable = []
        for each in reply.parse(_Keys).keys:
            with contextlib.suppress(errors.JoseError, ValueError, TypeError, KeyError):
                usable.append(import_key(each))
        if not usable:
            raise RemoteError(f"{url} has no keys that can be read")
        keys = KeySet(usable)
        self._keys[url] = time.time(), keys
        return keys


def _refusal(claim: str) -> Refusal:
    if claim in ("exp", "iat", "nbf"):
        return Forbidden(
            "expired", N_("The sign-in has expired, or the clock of one of the servers is wrong.")
        )
    if claim == "nonce":
        return replayed()
    if claim in ("iss", "aud", "azp"):
        return Forbidden("other_client", N_("The sign-in was meant for another site."))
    return incomplete(claim)


def replayed() -> Refusal:
    return Forbidden("replayed", N_("The sign-in has expired or has already been used."))


def incomplete(cause: str) -> Refusal:
    return Forbidden("incomplete", N_("The sign-in lacks something (%(cause)s)."), cause=cause)
