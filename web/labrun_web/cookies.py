"""Cookies that no script reads, and that over HTTPS no other host name can set."""

from labrun_orchestrator.core import Core
from starlette.requests import HTTPConnection
from starlette.responses import Response


class Cookie:
    def __init__(self, purpose: str, core: Core) -> None:
        self._purpose = purpose
        self._installation = core.installation
        self._always_secure = core.settings.url.startswith("https:")

    def read(self, connection: HTTPConnection) -> str | None:
        return connection.cookies.get(self._name(connection))

    def set(
        self, connection: HTTPConnection, response: Response, value: str, seconds: int | None = None
    ) -> None:
        """Without `seconds`, it ends with the browser."""
        secure = self._is_secure(connection)
        response.set_cookie(self._name(connection), value, seconds, secure=secure, httponly=True)

    def clear(self, connection: HTTPConnection, response: Response) -> None:
        self.set(connection, response, "", 0)

    def _is_secure(self, connection: HTTPConnection) -> bool:
        return self._always_secure or connection.scope["scheme"] in ("https", "wss")

    def _name(self, connection: HTTPConnection) -> str:
        return self._installation.cookie_name(self._purpose, secure=self._is_secure(connection))
