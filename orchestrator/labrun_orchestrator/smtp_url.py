"""What `LABRUN_SMTP_URL` says."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 587}


@dataclass(frozen=True)
class SmtpServer:
    """An SMTP server, and how to sign in to it."""

    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises a `ValueError` that quotes nothing, since any part may be the password."""
        scheme, _, rest = url.partition("://")
        if (scheme := scheme.lower()) not in _PORTS:
            raise ValueError("it should begin with smtp:// or smtps:// or smtp+plain://")
        # Split here first: to a URL parser, a `/`, `?` or `#` in the password would end the host.
        login, _, address = rest.rpartition("@")
        user, _, password = map(unquote, login.partition(":"))
        try:
            parts = urlsplit(f"//{address.rstrip('/')}")
            if not parts.hostname or parts.path or parts.query or parts.fragment:
                raise ValueError
            port = parts.port or _PORTS[scheme]
        except ValueError:
            raise ValueError(f"it should look like {scheme}://user:password@host:port") from None
        if not (user + password).isascii():
            raise ValueError("its user and password can only have ASCII characters")
        return cls(scheme, parts.hostname, port, user, password)
