"""Secrets in links, stored hashed."""

import secrets
import time
from typing import Any, Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from labrun_orchestrator.accounts.credentials import hash_token
from labrun_orchestrator.errors import N_, Refusal
from labrun_orchestrator.settings import DAY
from labrun_orchestrator.storage.tables import Token

Purpose = Literal["confirm", "reset", "email", "invite", "setup", "ticket"]

_LIFETIMES: dict[Purpose, int] = {
    "confirm": DAY,
    "reset": DAY,
    "email": DAY,
    "invite": 14 * DAY,
    "setup": 7 * DAY,
    "ticket": 60,
}


def issue(session: Session, purpose: Purpose, account_id: str | None = None, **details: Any) -> str:
    secret = secrets.token_urlsafe(24)
    session.add(
        Token(
            token_hash=hash_token(secret),
            purpose=purpose,
            account_id=account_id,
            details=details,
            expires_at=time.time() + _LIFETIMES[purpose],
        )
    )
    return secret


def find(session: Session, purpose: Purpose, secret: str) -> Token | None:
    return session.scalar(
        select(Token)
        .where(Token.token_hash == hash_token(secret), Token.purpose == purpose)
        .where(Token.expires_at > time.time())
        .with_for_update()
    )


def redeem(session: Session, purpose: Purpose, secret: str) -> Token:
    """Uses a token up, unless the transaction fails."""
    token = find(session, purpose, secret)
    if token is None:
        raise Refusal("bad_link", N_("This link has expired or has already been used."))
    session.delete(token)
    return token


def revoke(session: Session, account_id: str) -> None:
    session.execute(delete(Token).where(Token.account_id == account_id))
