"""The single processes and steps, for Compose or a service manager."""

import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from labrun_orchestrator import installation
from labrun_orchestrator.cli.courses import load_folders
from labrun_orchestrator.cli.terminal import DataDir
from labrun_orchestrator.cli.upgrades import downgrade, upgrade
from labrun_orchestrator.courses import folders
from labrun_orchestrator.factory import Services
from labrun_orchestrator.settings import load_settings

app = typer.Typer()
_PANEL = "Parts, for Compose or a service manager"


@app.command(rich_help_panel=_PANEL)
def init(data_dir: DataDir = None) -> None:
    """Generate the installation's id and secrets, where they are missing."""
    installation.create(load_settings(data_dir=data_dir).data_dir)


@app.command(rich_help_panel=_PANEL)
def migrate(
    folder_name: Annotated[str | None, typer.Option(hidden=True)] = None, data_dir: DataDir = None
) -> None:
    """Bring the database up to date, and load LABRUN_COURSES or else the samples."""
    services = Services(load_settings(data_dir=data_dir))
    upgrade(services)
    # In Compose, the folder is mounted under another name than the operator gave it.
    courses = folders.courses_in(
        services.settings.courses or folders.SAMPLES, folder_name and Path(folder_name).name
    )
    load_folders(services, courses)


app.command(rich_help_panel=_PANEL)(downgrade)


@app.command(rich_help_panel=_PANEL)
def web(data_dir: DataDir = None) -> None:
    """Serve the pages and the API."""
    exec_package("labrun_web", data_dir)


@app.command(rich_help_panel=_PANEL)
def worker(data_dir: DataDir = None) -> None:
    """Run this host's labs."""
    exec_package("labrun_worker", data_dir)


def exec_package(package: str, data_dir: Path | None) -> NoReturn:
    if data_dir:
        os.environ["LABRUN_DATA_DIR"] = str(data_dir)
    os.execv(sys.executable, [sys.executable, "-P", "-m", package])
