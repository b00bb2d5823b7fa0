"""The Docker engine, and this installation's things in it."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound

from labrun_orchestrator.engine.credentials import Credentials
from labrun_orchestrator.engine.errors import translated
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.installation import Installation

INSTALLATION_LABEL = "labrun.installation"
ROLE_LABEL = "labrun.role"
HOST_LABEL = "labrun.host"


class Engine:
    """A connection to Docker. Only this package uses its `api` and `client`."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self.socket = find_socket()
        try:
            self.client = docker.DockerClient(
                f"unix://{self.socket}", version="auto", timeout=120, max_pool_size=16
            )
        except DockerException:
            if os.path.exists(self.socket) and not os.access(self.socket, os.W_OK):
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

    @translated()
    def info(self) -> dict[str, Any]:
        return dict(self.api.info())

    @translated()
    def image_id(self, image: str) -> str:
        return str(self.api.inspect_image(image)["Id"])

    def output(self, name: str, *, follow: bool = True) -> Iterator[str]:
        """Gives what a container logs: until it ends, or else so far."""
        with translated():
            for chunk in self.api.logs(name, stream=True, follow=follow):
                yield chunk.decode(errors="replace")

    @translated()
    def exit_code(self, name: str) -> int:
        """Waits for a container's end."""
        return int(self.api.wait(name)["StatusCode"])

    @translated()
    def volume(self, role: str) -> str:
        """Makes this host's volume for a role if need be, and gives its path on the host."""
        path: str = self.api.create_volume(self.name(role), labels=self.labels(role))["Mountpoint"]
        return path

    @translated()
    def start(self, name: str, role: str, specification: dict[str, Any]) -> None:
        self.api.create_container_from_config(specification | {"Labels": self.labels(role)}, name)
        self.api.start(name)

    @translated()
    def is_running(self, name: str) -> bool:
        try:
            return bool(self.api.inspect_container(name)["State"]["Running"])
        except NotFound:
            return False

    @translated()
    def set_cpu_shares(self, name: str, shares: int) -> None:
        self.api.update_container(name, cpu_shares=shares)

    @translated()
    def pause(self, name: str) -> bool:
        """Pauses a container, or gives False where it is not running."""
        try:
            self.api.pause(name)
        except APIError as error:
            if error.is_server_error() and self.is_running(name):
                raise
            return False
        return True

    @translated()
    def resume(self, name: str) -> None:
        with contextlib.suppress(NotFound):
            if self.api.inspect_container(name)["State"]["Paused"]:
                self.api.unpause(name)

    @translated()
    def remove(self, name: str) -> None:
        """Removes a container. Returns once it is gone, and with it the mount of its home."""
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

    @translated()
    def containers(self, role: str) -> list[str]:
        labels = [f"{key}={value}" for key, value in self.labels(role).items()]
        found = self.api.containers(all=True, filters={"label": labels})
        return [container["Names"][0].lstrip("/") for container in found if container["Names"]]

    @translated()
    def remove_everything(self, *, volumes: bool) -> None:
        ours: dict[str, Any] = {"label": f"{INSTALLATION_LABEL}={self._installation.id}"}
        with ThreadPoolExecutor(8) as pool:
            found = self.api.containers(all=True, filters=ours)
            list(pool.map(self.remove, [container["Id"] for container in found]))
        if volumes:
            for volume in self.api.volumes(filters=ours)["Volumes"] or []:
                self.api.remove_volume(volume["Name"])
            with contextlib.suppress(NotFound):
                self.api.remove_image(self.name("lab"))  # The operator's extension, if any.


def find_socket() -> str:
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
