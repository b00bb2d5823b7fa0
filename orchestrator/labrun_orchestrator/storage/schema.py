"""Bringing the database to this release's schema, and refusing one that is not."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, text

from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.storage.database import Database

_MIGRATION_LOCK = 0x6C616272756E


def config(connection: Connection | None = None) -> Config:
    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "labrun_migrations:")
    return settings


def revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def head() -> str | None:
    return ScriptDirectory.from_config(config()).get_current_head()


def refuse_unknown(found: str | None, holder: str) -> None:
    known = {script.revision for script in ScriptDirectory.from_config(config()).walk_revisions()}
    if found is not None and found not in known:
        raise SetupError(
            f"{holder} was written by a newer labrun (schema {found}). Upgrade labrun to use it."
        )


def lock_for_migration(connection: Connection) -> None:
    """Waits for other migrations, and refuses a schema that this release does not know."""
    if connection.dialect.name == "postgresql":  # SQLite's write transaction is a lock already.
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    refuse_unknown(revision(connection), "The database")


def upgrade(connection: Connection, to: str = "head") -> None:
    command.upgrade(config(connection), to)


def migrate(database: Database) -> None:
    """Upgrades a scratch database. An installation's goes through `upgrades`, with a copy."""
    with database.altering() as connection:
        lock_for_migration(connection)
        upgrade(connection)


def require_current(database: Database) -> None:
    with database.read() as session:
        found = revision(session.connection())
    refuse_unknown(found, "The database")
    if found != head():
        raise SetupError("The database is not ready for this labrun. Run `labrun migrate`.")
