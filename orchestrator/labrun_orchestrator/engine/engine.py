"""The Docker engine, and this installation's things in it."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound

from labrun_orchestrator.engine.credentials import Credentials
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.installation import Installation

INSTALLATION_LABEL = "labrun.installation"
ROLE_LABEL = "labrun.role"
HOST_LABEL = "labrun.host"

EngineError = (DockerException, OSError)
"""What a call raises when the engine refuses it or is away."""


def is_refusal(error: BaseException) -> bool:
    """Whether the engine has answered, as opposed to being away."""
    if isinstance(error, APIError):
        return error.status_code not in (502, 503, 504)  # From whatever stands in front of it.
    return isinstance(error, DockerException)


class Engine:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self.socket = _find_socket()
        try:
            self.client = docker.DockerClient(
                f"unix://{self.socket}", version="auto", timeout=120, max_pool_size=16
            )
        except DockerException as error:
            if "Permission denied" in str(error):
                remedy = "Add your user to the group `docker`, and sign in again."
            else:
                remedy = "Install and start Docker, or point DOCKER_HOST at its socket."
            raise SetupError(f"Docker cannot be reached at {self.socket}. {remedy}") from None
        self.api = self.client.api
        self.api.trust_env = False  # Looking for proxy settings costs each call a millisecond.
        self.api._auth_configs = Credentials(self.api._auth_configs)  # type: ignore[attr-defined]

    def name(self, *parts: str) -> str:
        return "-".join(("labrun", self._installation.id, *parts))

    def labels(self, role: str) -> dict[str, str]:
        return {
            INSTALLATION_LABEL: self._installation.id,
            HOST_LABEL: self._installation.host_id,
            ROLE_LABEL: role,
        }

    def volume(self, role: str) -> str:
        """Makes this host's volume for a role if need be, and gives its path on the host."""
        path: str = self.api.create_volume(self.name(role), labels=self.labels(role))["Mountpoint"]
        return path

    def start(self, name: str, role: str, specification: dict[str, Any]) -> None:
        self.api.create_container_from_config(specification | {"Labels": self.labels(role)}, name)
        self.api.start(name)

    def is_running(self, name: str) -> bool:
        try:
            return bool(self.api.inspect_container(name)["State"]["Running"])
        except NotFound:
            return False

    def pause(self, name: str) -> bool:
        """False where it is not running."""
        try:
            self.api.pause(name)
        except APIError as error:
            if error.is_server_error() and self.is_running(name):
                raise
            return False
        return True

    def resume(self, name: str) -> None:
        with contextlib.suppress(NotFound):
            if self.api.inspect_container(name)["State"]["Paused"]:
                self.api.unpause(name)

    def remove(self, name: str) -> None:
        """Returns once the container is gone, and with it the mount of its home."""
        with contextlib.suppress(NotFound):
            try:
                self.api.remove_container(name, v=True, force=True)
            except APIError as error:
                if error.status_code != 409:
                    raise
                try:
                    self.api.wait(name, condition="removed", timeout=20)  # It is on its way out.
                except APIError:
                    raise
                except OSError:  # The wait has timed out, so the refusal stands.
                    raise error from None

    def containers(self, role: str) -> list[str]:
        labels = [f"{key}={value}" for key, value in self.labels(role).items()]
        found = self.api.containers(all=True, filters={"label": labels})
        return [container["Names"][0].lstrip("/") for container in found if container["Names"]]

    def remove_everything(self, *, volumes: bool) -> None:
        ours: dict[str, Any] = {"label": f"{INSTALLATION_LABEL}={self._installation.id}"}
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(
                    self.remove, [c["Id"] for c in self.api.containers(all=True, filters=ours)]
                )
            )
        if volumes:
            for volume in self.api.volumes(filters=ours)["Volumes"] or []:
                self.api.remove_volume(volume["Name"])
            with contextlib.suppress(NotFound):
                self.api.remove_image(self.name("lab"))  # The operator's extension, if any.


def _find_socket() -> str:
    address = os.environ.get("DOCKER_HOST")
    if not address:
        context = ContextAPI.get_current_context()
        address = (context and context.Host) or "unix:///var/run/docker.sock"
    scheme, _, path = address.partition("://")
    if scheme not in ("unix", "http+unix"):
        raise SetupError(
            f"labrun needs Docker's local socket, not {address}. Run it on the engine's machine."
        )
    return "/" + path.lstrip("/")
