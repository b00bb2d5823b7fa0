"""Runs on the connection that `labrun_orchestrator.storage.schema` has opened and locked."""

from alembic import context
from labrun_orchestrator.storage.tables import Table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
