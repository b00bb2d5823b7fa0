"""A whole installation as child processes of this one, with a Redis container of its own."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from labrun_orchestrator import installation
from labrun_orchestrator.cli.terminal import progress
from labrun_orchestrator.cli.upgrades import upgrade
from labrun_orchestrator.engine import specifications
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.errors import EngineError, EngineRefused
from labrun_orchestrator.engine.image import ensure_image, has_image, pull
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.startup import LIFELINE

_START_SECONDS = 180


class Local:
    """The child processes of one installation."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self._lifeline, _ = os.pipe()  # The other end stays open for as long as we live.
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, package: str) -> None:
        given = self.services.settings.model_dump(exclude_none=True) | {"log_format": "plain"}
        environment = {key: value for key, value in os.environ.items() if key[:7] != "LABRUN_"}
        environment |= {f"LABRUN_{name.upper()}": str(value) for name, value in given.items()}
        environment[LIFELINE] = str(self._lifeline)
        self._children[package] = subprocess.Popen(
            [sys.executable, "-P", "-m", package],
            env=environment,
            stdin=subprocess.DEVNULL,
            pass_fds=[self._lifeline],
        )

    def wait_until_ready(self, *, web: bool) -> None:
        began = time.time()
        while not (self._worker_ready(began) and (not web or _answers(self.services.settings))):
            self.exit_if_child_exited()
            if time.time() - began > _START_SECONDS:
                raise SetupError("The worker did not get ready. Check that Docker is responsive.")
            time.sleep(0.1)

    def exit_if_child_exited(self) -> None:
        if any(child.poll() is not None for child in self._children.values()):
            sys.exit(1)  # It has said why.

    def restart_exited(self) -> None:
        for package, child in list(self._children.items()):
            if child.poll() is not None:
                self.start(package)

    def stop(self) -> None:
        for child in self._children.values():
            child.terminate()
        for child in self._children.values():
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.kill()

    def _worker_ready(self, since: float) -> bool:
        return any(host.ready and host.task_at > since for host in self.services.hosts.all())


@contextlib.contextmanager
def running(settings: Settings) -> Iterator[Local]:
    """Runs an installation until the block is left, also by a signal. Files and homes stay."""
    installation.create(settings.data_dir)
    with exclusively(settings.data_dir):
        identity = installation.load(settings)
        engine = Engine(identity)
        with progress("Building the lab image, once") as show:
            ensure_image(engine, settings, show)
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, _leave)
        with contextlib.ExitStack() as undo:
            undo.callback(_remove_containers, engine)
            if settings.redis_url is None:
                _start_redis(engine, settings.data_dir, identity.redis_password)
            local = Local(Services(settings))
            upgrade(local.services)
            undo.callback(local.services.labs.stop_all)
            undo.callback(local.stop)
            yield local


@contextlib.contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"labrun is already running on {folder}. Stop it, or name another --data-dir."
            ) from None
        yield


def _leave(*_: object) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)  # A second Ctrl-C must not cut the tidying short.
    raise KeyboardInterrupt


def _remove_containers(engine: Engine) -> None:
    with contextlib.suppress(EngineError):
        engine.remove_everything(volumes=False)


def _start_redis(engine: Engine, folder: Path, password: str) -> None:
    # A fixed port, unlike one that Docker picks, is the same after a restart of the engine.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    redis = specifications.redis(password, port)
    if not has_image(engine, redis["Image"]):
        with progress("Fetching Redis, once"):
            pull(engine, redis["Image"])
    try:
        engine.remove(engine.name("redis"))
        engine.start(engine.name("redis"), "redis", redis)
    except EngineRefused as error:
        raise SetupError(
            f"Redis could not be started: {error}. "
            "Check Docker, or name a server of your own in LABRUN_REDIS_URL."
        ) from None
    (folder / installation.REDIS_ADDRESS).write_text(f"127.0.0.1:{port}")


def _answers(settings: Settings) -> bool:
    try:
        socket.create_connection((settings.bind, settings.port), timeout=1).close()
    except OSError:
        return False
    return True
