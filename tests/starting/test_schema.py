from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.storage import schema
from sqlalchemy import text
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
    database = empty.core().database
    with pytest.raises(SetupError, match="labrun migrate"):
        schema.require_current(database)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(empty.labrun, ["migrate"] * 3))
    with database.write() as session:
        command.check(schema.config(session.connection()))
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    for program in ("migrate", "web"):
        assert "newer labrun" in empty.labrun(program, check=False).stderr
