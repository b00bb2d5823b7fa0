"""The two host names: the platform's, and the one that serves JupyterLab."""

import ipaddress
from urllib.parse import urlsplit

from labrun_orchestrator.settings import Settings


class HostNames:
    """The rules for which names are served, and as what."""

    def __init__(self, settings: Settings) -> None:
        self._public = urlsplit(settings.url)

    def is_ours(self, name: str) -> bool:
        """Whether it is the platform's. Any other is somebody's DNS pointing a browser at us."""
        return name in (self._public.hostname, "localhost") or _is_address(name)

    def is_labs(self, name: str) -> bool:
        return name in (f"lab.{self._public.hostname}", "lab.localhost")

    def lab_origin(self, scheme: str, host: str) -> str | None:
        """Gives JupyterLab's origin.

        A bare address has none. Nor has plain HTTP beyond localhost, where a lab's page could set
        our cookies.
        """
        name, port = split(host)
        if name in ("localhost", "127.0.0.1", "::1"):
            return f"{scheme}://lab.localhost{port}"
        if (
            name == self._public.hostname
            and self._public.scheme == "https"
            and not _is_address(name)
        ):
            return f"https://lab.{name}{port}"
        return None

    def platform_origins(self, scheme: str, lab_host: str) -> list[str]:
        """The origins that `lab_origin` leads from."""
        name, port = split(lab_host)
        if name == "lab.localhost":
            return [f"{scheme}://{each}{port}" for each in ("127.0.0.1", "localhost", "[::1]")]
        return [f"{self._public.scheme}://{self._public.hostname}{port}"]


def split(host: str) -> tuple[str, str]:
    """A Host header's name, and its `:port` if it has one."""
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname or "", f":{parts.port}" if parts.port else ""
    except ValueError:
        return "", ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
