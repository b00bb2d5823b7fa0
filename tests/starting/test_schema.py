import io
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.migration import MigrationContext
from alembic.operations import Operations
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.maintenance import upgrades
from labrun_orchestrator.storage import schema
from labrun_orchestrator.storage.tables import Account, LabEvent, Work
from labrun_orchestrator.transitions import create_lab
from sqlalchemy import Text, delete, select, text
from support.places import eventually
from support.servers import Installation, Server


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        (installation := Installation(tmp_path)).labrun("init")
    else:
        (installation := Server(tmp_path)).start_stores()
    yield installation
    installation.__exit__()


def test_migrations_take_turns_match_the_tables_and_refuse_a_newer_schema(empty):
    database = empty.services().database
    with pytest.raises(SetupError, match="labrun migrate"):
        schema.require_current(database)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(empty.labrun, ["migrate"] * 3))
    with database.write() as session:
        command.check(schema.config(session.connection()))
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    for program in ("migrate", "web"):
        assert "newer labrun" in empty.labrun(program, check=False).stderr


def test_rebuilding_a_table_keeps_the_rows_that_refer_to_it(empty):
    schema.migrate(database := empty.services().database)
    with database.write() as session:
        session.add(Account(id="ann", email="ann@school.example"))
        session.flush()
        session.add(Work(account_id="ann", lesson="a/b", key="c", kind="edit", text="mine"))
    with database.altering() as connection:
        operations = Operations(MigrationContext.configure(connection))
        with operations.batch_alter_table("accounts") as accounts:
            accounts.alter_column("email", existing_type=Text, nullable=True)
    with database.read() as session:
        assert session.scalars(select(Work.text)).all() == ["mine"]

    database.change(delete(Account))
    with database.read() as session:
        assert session.scalars(select(Work)).all() == [], "foreign keys act again afterwards"


def test_nothing_is_migrated_where_no_copy_can_be_kept(empty):
    with (database := empty.services().database).altering() as connection:
        schema.upgrade(connection, "0001")
    (empty.settings["data_dir"] / "database-copies").touch()
    for program in (["migrate"], ["admin", "create", "ann@school.example", "--password-stdin"]):
        assert "no copy of it" in empty.labrun(*program, stdin="a password\n", check=False).stderr
    with database.read() as session:
        assert schema.revision(session.connection()) == "0001"


@pytest.mark.parametrize("empty", ["postgresql"], indirect=True)
def test_the_copy_waits_for_what_the_earlier_release_is_writing(empty):
    with (database := empty.services().database).altering() as connection:
        schema.upgrade(connection, "0001")
    waiting = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with ThreadPoolExecutor() as pool:
        with database.write() as earlier:
            earlier.execute(text("INSERT INTO options VALUES ('late', '{}')"))
            upgrading = pool.submit(upgrades.upgrade, database, empty.settings["data_dir"])
            eventually(lambda: upgrading.done() or earlier.scalar(waiting))
            earlier.execute(text("UPDATE accounts SET disabled = false"))  # As if for a deadlock.
            time.sleep(1)
        with closing(sqlite3.connect(upgrading.result())) as copy:
            assert copy.execute("SELECT name FROM options").fetchall() == [("late",)]


def test_a_spare_lab_with_a_log_does_not_stand_in_a_copys_way(empty):
    schema.migrate((services := empty.services()).database)
    with services.database.write() as session:
        session.add(LabEvent(lab_id=create_lab(session, None, None).id, kind="failed"))
    assert services.backups.write(io.BytesIO(), print) == []
