"""`labrun host ...`"""

import base64
import json
import os
from typing import Annotated

import typer

from labrun_orchestrator import installation
from labrun_orchestrator.cli.processes import exec_package
from labrun_orchestrator.cli.terminal import DataDir, connect, say, table
from labrun_orchestrator.errors import NotFound, SetupError
from labrun_orchestrator.labs.hosts import is_alive
from labrun_orchestrator.settings import MB, load_settings

app = typer.Typer(help="Manage the machines that run labs.", no_args_is_help=True)

# What must be alike on all hosts, since a learner is told these limits whichever host they are on.
_SHARED_SETTINGS = {
    *("lab_memory_mb", "lab_cpus", "lab_processes", "home_mb", "run_seconds", "idle_seconds"),
    *("protected_seconds", "lab_age_seconds", "stored_output_mb", "keep_runs_days"),
    *("time_zone", "private_sources", "environment_mb", "domain", "public_url"),
}


@app.command("list")
def list_hosts(data_dir: DataDir = None) -> None:
    """Show the hosts, and what their operators should mend."""
    hosts = connect(data_dir).hosts.all()
    table(
        ("Host", "Id", "State", "Labs", "Capacity", "Queue", "Free disk MB"),
        (
            (
                *(host.name, host.id),
                "down" if not is_alive(host) else "draining" if host.draining else "up",
                *(host.report.get(key) for key in ("labs", "capacity", "queued")),
                host.report.get("disk_free", 0) // MB,
            )
            for host in hosts
        ),
    )
    for host in hosts:
        for warning in host.report.get("warnings", []):
            say(f"{host.name}: {warning['message'] % warning['values']}")


@app.command()
def drain(
    host: str,
    undo: Annotated[bool, typer.Option("--undo", help="Take new learners again.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Send no new learners to a host. Those whose homes it has still go there."""
    try:
        connect(data_dir).operator_actions.drain(host, not undo)
    except NotFound:
        raise SetupError(f"No single host is called {host}. See `labrun host list`.") from None


@app.command()
def token(
    address: Annotated[str, typer.Argument(help="This machine, as other hosts reach it.")],
    database_port: int = 5432,
    redis_port: int = 6379,
    data_dir: DataDir = None,
) -> None:
    """Print the token with which another host joins. It holds every secret of the platform."""
    services = connect(data_dir)
    if services.database.is_sqlite:
        raise SetupError("Several hosts need PostgreSQL. Use Compose, or set LABRUN_DATABASE_URL.")
    database = services.installation.database_url.set(
        "postgresql", host=address, port=database_port
    )
    folder = services.settings.data_dir
    invitation = {
        "files": {name: (folder / name).read_text() for name in installation.SHARED_FILES},
        "settings": services.settings.model_dump(include=_SHARED_SETTINGS, exclude_none=True)
        | {
            "database_url": database.render_as_string(hide_password=False),
            "redis_url": f"redis://{address}:{redis_port}",
        },
    }
    services.operator_actions.record("host.token", address)
    say(base64.urlsafe_b64encode(json.dumps(invitation).encode()).decode())


@app.command()
def join(
    token: Annotated[str, typer.Argument(envvar="LABRUN_JOIN", help="From `labrun host token`.")],
    data_dir: DataDir = None,
) -> None:
    """Run this machine's worker as part of another machine's installation."""
    folder = load_settings(data_dir=data_dir).data_dir
    try:
        invitation = json.loads(base64.urlsafe_b64decode(token))
        files = {name: invitation["files"][name] for name in installation.SHARED_FILES}
    except ValueError, KeyError, TypeError:
        raise SetupError(
            "That token is not whole. Copy it again from `labrun host token`."
        ) from None
    if (
        installation.exists(folder)
        and (folder / "installation").read_text() != files["installation"]
    ):
        raise SetupError(f"{folder} belongs to another installation. Name another --data-dir.")
    installation.create(folder)
    for name, content in files.items():
        installation.write_private(folder / name, content)
    os.environ.update({f"LABRUN_{k.upper()}": str(v) for k, v in invitation["settings"].items()})
    exec_package("labrun_worker", folder)
