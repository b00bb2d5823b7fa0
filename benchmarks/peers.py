"""What labrun is measured beside: JupyterHub and the bare Docker SDK, on the same image layers."""

import contextlib
import io
import json
import os
import secrets
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
import httpx
from labrun_orchestrator.engine.image import own_tag
from measuring import PeerFailed
from support.places import eventually, free_port
from websockets.sync.client import ClientConnection, connect

HERE = Path(__file__).parent
PEER = HERE / ".peer"


@contextlib.contextmanager
def may_fail() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PeerFailed(repr(error)) from error


class Hub:
    def __init__(self, url: str, token: str, prefix: str, version: str) -> None:
        self.version = version
        self._headers = {"Authorization": f"token {token}"}
        self._url = url
        self._prefix = prefix
        limits = httpx.Limits(max_connections=None)
        self.api = httpx.Client(base_url=url, headers=self._headers, timeout=600, limits=limits)

    @may_fail()
    def new_user(self) -> str:
        self.api.post(f"/hub/api/users/{(name := secrets.token_hex(6))}").raise_for_status()
        return name

    @may_fail()
    def start_and_run_a_cell(self, user: str) -> None:
        self.start(user)
        with self.kernel(user) as kernel:
            run_cell(kernel)

    @may_fail()
    def start(self, user: str) -> None:
        self.api.post(f"/hub/api/users/{user}/server").raise_for_status()
        assert '"ready": true' in self.api.get(f"/hub/api/users/{user}/server/progress").text

    def ready_kernel(self, user: str) -> ClientConnection:
        """Starts a kernel, and has it run a first trivial cell."""
        run_cell(kernel := self.kernel(user))
        return kernel

    @may_fail()
    def stop(self, user: str) -> None:
        self.api.delete(f"/hub/api/users/{user}/server")
        eventually(lambda: not self.api.get(f"/hub/api/users/{user}").json()["servers"], 600)

    @may_fail()
    def kernel(self, user: str) -> ClientConnection:
        kernel = self.api.post(f"/user/{user}/api/kernels").raise_for_status().json()["id"]
        return self._socket(f"/user/{user}/api/kernels/{kernel}/channels")

    @may_fail()
    def terminal(self, user: str) -> ClientConnection:
        name = self.api.post(f"/user/{user}/api/terminals").raise_for_status().json()["name"]
        return self._socket(f"/user/{user}/terminals/websocket/{name}")

    def container(self, user: str) -> Any:
        return docker.from_env().containers.get(f"{self._prefix}-{user}")

    def _socket(self, path: str) -> ClientConnection:
        address = self._url.replace("http", "ws") + path
        return connect(address, additional_headers=self._headers, open_timeout=600, proxy=None)


@may_fail()
def run_cell(kernel: ClientConnection, source: str = "print(1)") -> None:
    """Returns at the cell's first output."""
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
    content = {"code": source, "silent": False}
    message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
    kernel.send(json.dumps(message | {"channel": "shell"}))
    while (reply := json.loads(kernel.recv(600)))["content"].get("name") != "stdout":
        assert reply["msg_type"] != "error", reply


@contextlib.contextmanager
def jupyterhub(folder: Path) -> Iterator[Hub]:
    engine, program = docker.from_env(), PEER / "bin" / "jupyterhub"
    version = subprocess.check_output([program, "--version"], text=True).strip()
    recipe = f"FROM {own_tag()}\nRUN pip install --no-cache-dir jupyterhub=={version}\n"
    recipe += "USER learner\nWORKDIR /home/learner\nENV SHELL=/bin/bash\n"
    recipe += "RUN python3 -c 'import matplotlib.pyplot'\n"  # A lab has its list of fonts too.
    network = os.environ.get("LABRUN_BUILD_NETWORK")
    image, _ = engine.images.build(
        fileobj=io.BytesIO(recipe.encode()),
        tag="labrun-benchmark-hub",
        network_mode=network,
        rm=True,
    )
    url, token, prefix = (
        f"http://127.0.0.1:{free_port()}",
        secrets.token_hex(16),
        f"hub{os.getpid()}",
    )
    variables = {
        "HUB_URL": url,
        "HUB_TOKEN": token,
        "HUB_IMAGE": image.tags[0],
        "HUB_PREFIX": prefix,
    }
    variables["PATH"] = f"{PEER / 'node_modules' / '.bin'}:{os.environ['PATH']}"
    with (folder / "hub.out").open("w") as log:
        process = subprocess.Popen(
            [program, "-f", HERE / "jupyterhub_config.py"],
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
        )
    try:
        eventually(lambda: "JupyterHub is now running" in (folder / "hub.out").read_text())
        yield Hub(url, token, prefix, version)
    finally:
        process.terminate()
        process.wait()
        for container in engine.containers.list(all=True, filters={"name": prefix}):
            container.remove(force=True)


class BareDocker:
    """Containers under a lab's limits, with the course's data, and nothing else."""

    def __init__(self, data: Path) -> None:
        self._engine = docker.from_env(max_pool_size=32, timeout=600)
        self._data = data
        self.containers: list[Any] = []

    def start(self) -> Any:
        container = self._engine.containers.run(
            own_tag(),
            ["sleep", "infinity"],
            detach=True,
            user="1000",
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit="1g",
            nano_cpus=10**9,
            pids_limit=256,
            environment={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            volumes={str(self._data): {"bind": "/data", "mode": "ro"}},
            working_dir="/data",
        )
        self.containers.append(container)
        return container

    def remove_all(self) -> None:
        while self.containers:
            self.containers.pop().remove(force=True)
