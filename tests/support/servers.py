"""Real installations: `labrun up` on SQLite, and separate processes on PostgreSQL."""

import contextlib
import ipaddress
import subprocess
import sys
import time
from pathlib import Path

import docker
import httpx
from labrun_orchestrator import installation
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.specifications import Priority
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.storage.tables import Lab
from sqlalchemy import update

from support.learner import PASSWORD, Learner, new_email
from support.places import BASICS, LABRUN, environment, eventually, free_port

SMALL_HOME_MB = 128


class Installation:
    def __init__(self, folder: Path, program=LABRUN, **settings):
        self.folder = folder
        self.program = program
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"data_dir": folder / "data", "port": self.port, "spare_labs": 0} | settings
        self.processes = {}
        self.docker = docker.from_env()
        self._clients = []
        self._services = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.stop()
        if self._services:
            self._services.database.close()
        self.destroy()

    def destroy(self):
        """What `labrun destroy` does to Docker. `test_installed.py` has the command itself."""
        if installation.exists(self.settings["data_dir"]):
            Engine(installation.load(Settings(**self.settings))).remove_everything(volumes=True)

    def labrun(self, *arguments, check=True, stdin="", **settings):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            env=environment(**self.settings | settings),
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def spawn(self, name, *arguments, variables=None, **settings):
        command = [self.program, *map(str, arguments)]
        if command in ([LABRUN, "web"], [LABRUN, "worker"]):  # What those turn into, sooner.
            command = [sys.executable, "-P", "-m", f"labrun_{arguments[0]}"]
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command,
                env=environment(**self.settings | settings) | (variables or {}),
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )

    def log(self):
        return "".join(file.read_text() for file in sorted(self.folder.glob("*.log")))

    def stop(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait(120)

    def is_healthy(self, url=None):
        assert all(process.poll() is None for process in self.processes.values()), self.log()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url or self.url}/api/health", trust_env=False).status_code == 200
        return False

    def visitor(self, email=None, **options):
        self._clients.append(client := Learner(self.url, email, **options))
        return client

    def learner(self):
        return self.visitor().sign_up()

    def admin(self):
        email = new_email()
        self.services().signup.create_admin(email, PASSWORD)
        return self.visitor(email).sign_in()

    def services(self):
        self._services = self._services or Services(Settings(**self.settings))
        return self._services

    @property
    def id(self):
        return (self.settings["data_dir"] / "installation").read_text()

    def containers(self, role="lab", engine=None):
        labels = [f"labrun.installation={self.id}", f"labrun.role={role}"]
        return (engine or self.docker).containers.list(
            all=True, filters={"label": labels}, ignore_removed=True
        )

    def container_of(self, learner):
        services = self.services()
        launch = services.labs.status(services.directory.get(learner.email).id).launch_id
        return self.docker.containers.get(f"labrun-{self.id}-lab-{launch}")

    def homes(self):
        """The bytes that each home's file takes on the host's disk, by its name."""
        listing = self.containers("keeper")[0].exec_run("sh -c 'du -sB1 /homes/* 2>/dev/null'")
        lines = (line.split() for line in listing.output.decode().splitlines())
        return {Path(path).name: int(size) for size, path in lines}


class Laptop(Installation):
    def __init__(self, folder, *courses, variables=None, **settings):
        super().__init__(folder, **settings)
        self.courses, self.variables = courses, variables

    def start(self):
        self.spawn("up", "up", *self.courses, variables=self.variables)
        eventually(self.is_healthy, 900)


class Server(Installation):
    def __init__(self, folder, **settings):
        self.ports = {"postgres": free_port(), "redis": free_port()}
        addresses = {
            "database_url": f"postgresql://postgres@127.0.0.1:{self.ports['postgres']}/postgres",
            "redis_url": f"redis://127.0.0.1:{self.ports['redis']}",
        }
        super().__init__(folder, **addresses | {"courses": BASICS} | settings)

    def start(self):
        self.start_stores()
        self.labrun("migrate")
        self.spawn("worker", "worker")
        self.spawn("web", "web")
        eventually(self.is_healthy, 900)

    def start_stores(self):
        installation.create(self.settings["data_dir"])
        secret = {p.name: p.read_text() for p in self.settings["data_dir"].glob("*-password")}
        postgres, redis = map(str, self.ports.values())
        self.postgres = self._run(
            "postgres:17",
            ["-c", "listen_addresses=127.0.0.1"],
            {"POSTGRES_PASSWORD": secret["database-password"], "PGPORT": postgres},
        )
        listening = ["--bind", "127.0.0.1", "--port", redis]
        self.redis = self._run(
            "redis:8", [*listening, "--save", "", "--requirepass", secret["redis-password"]]
        )
        eventually(lambda: self.postgres.exec_run("pg_isready -h 127.0.0.1").exit_code == 0)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_worker_afresh(self, **settings):
        """With other settings, and no labs."""
        services = self.services()
        self.kill("worker")
        services.labs.stop_all()
        earlier = set(self.containers())
        self.spawn("worker", "worker", **settings)
        began = time.time()
        eventually(lambda: self.is_healthy() and services.hosts.all()[0].task_at > began)
        eventually(lambda: not earlier & set(self.containers()))
        return self

    def last_used(self, learner, seconds_ago):
        this = update(Lab).filter_by(account_id=self.services().directory.get(learner.email).id)
        self.services().database.change(this.values(active_at=time.time() - seconds_ago))

    def _run(self, image, command, variables=None):
        return self.docker.containers.run(
            image,
            command,
            environment=variables,
            detach=True,
            # As in Compose, no port proxy stands between labrun and its stores.
            network_mode="host",
            cpu_shares=int(Priority.PLATFORM),
            # With the installation's label, `labrun destroy` removes it too.
            labels={"labrun.installation": self.id, "labrun.role": image.partition(":")[0]},
        )


class LaptopOnPostgres(Server):
    def __init__(self, folder, *courses, **settings):
        super().__init__(folder, **settings)
        self.courses, self.variables = courses, None

    def start(self):
        self.start_stores()
        Laptop.start(self)


class SqliteServer(Server):
    """Separate processes on SQLite. Unlike under `labrun up`, its labs outlive them."""

    def __init__(self, folder, **settings):
        super().__init__(folder, **settings)
        del self.settings["database_url"]

    def start_stores(self):
        installation.create(self.settings["data_dir"])
        password = (self.settings["data_dir"] / "redis-password").read_text()
        listening = ["--bind", "127.0.0.1", "--port", str(self.ports["redis"])]
        self.redis = self._run("redis:8", [*listening, "--save", "", "--requirepass", password])


def private_address():
    """This machine's, on Docker's bridge."""
    subnet = docker.from_env().networks.get("bridge").attrs["IPAM"]["Config"][0]["Subnet"]
    return str(next(ipaddress.ip_network(subnet).hosts()))
