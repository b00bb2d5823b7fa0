"""Cookies that no script reads, and that over HTTPS no other host name can set."""

from attrs import frozen
from labrun_orchestrator.installation import Installation
from labrun_orchestrator.settings import Settings
from starlette.requests import HTTPConnection
from starlette.responses import Response


@frozen
class Cookie:
    """One of this installation's cookies."""

    _settings: Settings
    _installation: Installation
    _purpose: str

    def read(self, connection: HTTPConnection) -> str | None:
        return connection.cookies.get(self._name(connection))

    def set(
        self, connection: HTTPConnection, response: Response, value: str, seconds: int | None = None
    ) -> None:
        """Sets it. Without `seconds`, it ends with the browser."""
        secure = self._is_secure(connection)
        response.set_cookie(self._name(connection), value, seconds, secure=secure, httponly=True)

    def clear(self, connection: HTTPConnection, response: Response) -> None:
        self.set(connection, response, "", 0)

    def _is_secure(self, connection: HTTPConnection) -> bool:
        is_https = connection.scope["scheme"] in ("https", "wss")
        return is_https or self._settings.url.startswith("https:")

    def _name(self, connection: HTTPConnection) -> str:
        return self._installation.cookie_name(self._purpose, secure=self._is_secure(connection))
