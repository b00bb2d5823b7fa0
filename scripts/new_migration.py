"""Drafts the migration from the last schema to the tables: new_migration.py REVISION MESSAGE"""

import sys

from alembic import command
from labrun_orchestrator.storage import schema
from sqlalchemy import create_engine

with create_engine("sqlite://").begin() as connection:
    schema.upgrade(connection)
    command.revision(schema.config(connection), sys.argv[2], autogenerate=True, rev_id=sys.argv[1])
