"""Short transactions on PostgreSQL or SQLite. None is ever held across a call to Docker."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from labrun_orchestrator.storage.tables import Option, Table

DATABASE_AWAY = (OperationalError, InterfaceError, PoolTimeout)


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.drivername == "sqlite"
        self.engine = create_engine(
            url,
            pool_size=8,
            max_overflow=8,
            pool_use_lifo=True,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            connect_args={"timeout": 30} if self.is_sqlite else {"connect_timeout": 5},
        )
        self._one_writer: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        self._reader: Engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._writer = self.engine
        if self.is_sqlite:
            # SQLite's own waiting sleeps and retries. Within a process, a lock is quicker.
            self._one_writer = threading.Lock()
            self._reader = self.engine
            self._writer = self.engine.execution_options(immediate=True)
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)

    @contextlib.contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self._reader, expire_on_commit=False) as session:
            yield session

    @contextlib.contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on leaving. Rows stay readable afterwards, as plain data."""
        with (
            self._one_writer,
            Session(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All tables as they were at one moment."""
        with self.engine.connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def change(self, statement: Executable) -> int:
        """One UPDATE or DELETE. The number of rows that it met tells whether a claim was won."""
        with self.write() as session:
            return session.connection().execute(statement).rowcount

    def upsert(self, table: type[Table]) -> postgresql.Insert | sqlite.Insert:
        return (sqlite.insert if self.is_sqlite else postgresql.insert)(table)

    def option(self, name: str) -> dict[str, Any]:
        with self.read() as session:
            option = session.get(Option, name)
            return option.value if option else {}

    def set_option(self, name: str, value: dict[str, Any]) -> None:
        insert = self.upsert(Option).values(name=name, value=value)
        self.change(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens the transactions.
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _begin_sqlite(connection: Connection) -> None:
    # A read that later turns into a write would fail at once, whatever the timeout.
    immediate = connection.get_execution_options().get("immediate")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if immediate else "BEGIN")
