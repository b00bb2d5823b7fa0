"""`labrun downgrade`, and the upgrade with which other commands begin."""

from labrun_orchestrator.cli.terminal import DataDir, Yes, confirm, connect, moment, say
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.factory import Services
from labrun_orchestrator.labs.hosts import SILENT_FOR
from labrun_orchestrator.maintenance import upgrades


def upgrade(services: Services) -> None:
    if copy := upgrades.upgrade(services.database, services.settings.data_dir):
        say(f"The database has been upgraded. `labrun downgrade` goes back to its copy in {copy}.")
        for host in services.hosts.running():
            say(f"The earlier labrun may still run on {host.name}. Upgrade it there too.")


def downgrade(yes: Yes = False, data_dir: DataDir = None) -> None:
    """Put back the database from before the last upgrade, for the earlier labrun."""
    services = connect(data_dir)
    copy = upgrades.copy_before(services.database, services.settings.data_dir)
    if running := services.hosts.running():
        raise SetupError(
            f"labrun is still running on {running[0].name}. Stop every web process and worker, "
            f"and try again. One that was killed counts as running for {SILENT_FOR} seconds."
        )
    confirm(
        f"This undoes every change to accounts, work and courses since "
        f"{moment(copy.stat().st_mtime)}. Learners' files stay as they are.",
        yes,
    )
    kept = upgrades.downgrade(services.database, services.settings.data_dir, copy)
    say(f"The database is as it was before the upgrade. What it held until now is in {kept}.")
    say("Start the earlier labrun now. This one would upgrade it again.")
