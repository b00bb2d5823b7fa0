"""Short transactions on PostgreSQL or SQLite. None is ever held across a call to Docker."""

import contextlib
import select
import threading
from collections.abc import Iterator
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, Row, Select, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DisconnectionError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.storage.tables import Option, Table

DATABASE_AWAY = (OperationalError, InterfaceError, PoolTimeout)

_POOL: dict[str, Any] = {
    "pool_size": 6,
    "max_overflow": 0,
    "pool_use_lifo": True,
    "hide_parameters": True,
}


class Database:
    """The connection pools, and the kinds of transaction on them."""

    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.drivername == "sqlite"
        self._one_writer: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        self._writer: Engine
        if self.is_sqlite:
            # SQLite's own waiting sleeps and retries. Within a process, a lock is quicker.
            self._one_writer = threading.Lock()
            self._reader = create_engine(url, connect_args={"timeout": 30}, **_POOL)
            event.listen(self._reader, "connect", _prepare_sqlite)
            event.listen(self._reader, "begin", _begin_sqlite)
            self._writer = self._reader.execution_options(immediate=True)
        else:
            self._reader = _postgresql(url, isolation_level="AUTOCOMMIT")
            self._writer = _postgresql(url)

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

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
    def one_statement(self) -> Iterator[Connection]:
        """Gives a connection for one write, whose lack of a transaction saves two round trips."""
        with self._one_writer, (self._writer if self.is_sqlite else self._reader).begin() as opened:
            yield opened

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All tables as they were at one moment."""
        with (self._reader if self.is_sqlite else self._writer).connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextlib.contextmanager
    def altering(self) -> Iterator[Connection]:
        """A transaction that changes the schema.

        SQLite alters a table by dropping it, and with foreign keys on, that would delete every row
        that refers to it. So they are off meanwhile, and checked before the commit.
        """
        with self._one_writer, self._writer.connect() as connection:
            if self.is_sqlite:
                connection.detach()  # Nobody else may get a connection without foreign keys.
                connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
            with connection.begin():
                yield connection
                if self.is_sqlite and (
                    broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()
                ):
                    raise SetupError(
                        f"The database was left as it was: rows of `{broken.table}` refer to rows "
                        f"of `{broken.parent}` that are missing. Restore it from a backup."
                    )

    def compact(self) -> None:
        """Frees the disk space of what has been dropped, which neither kind does unasked."""
        statements = [f"VACUUM FULL {', '.join(Table.metadata.tables)}"]
        if self.is_sqlite:
            statements = ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"]
        with self._one_writer, self._reader.connect() as connection:
            for statement in statements:
                connection.execution_options(no_transaction=True).exec_driver_sql(statement)

    def scalar[T](self, query: Select[T], values: dict[str, Any] | None = None) -> T | None:
        """Runs one query in a session of its own, as do `scalars` and `rows`."""
        with self.read() as session:
            return session.scalar(query, values)

    def scalars[T](self, query: Select[T]) -> list[T]:
        with self.read() as session:
            return list(session.scalars(query))

    def rows[*Ts](self, query: Select[*Ts], values: dict[str, Any] | None = None) -> list[Row[*Ts]]:
        with self.read() as session:
            return list(session.execute(query, values))

    def change(self, statement: Executable) -> int:
        """One UPDATE or DELETE. The number of rows that it met tells whether a claim was won."""
        with self.one_statement() as connection:
            return connection.execute(statement).rowcount

    def upsert(self, table: type[Table]) -> postgresql.Insert | sqlite.Insert:
        return (sqlite.insert if self.is_sqlite else postgresql.insert)(table)

    def option(self, name: str) -> dict[str, Any]:
        with self.read() as session:
            option = session.get(Option, name)
            return option.value if option else {}

    def set_option(self, name: str, value: dict[str, Any]) -> None:
        insert = self.upsert(Option).values(name=name, value=value)
        self.change(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def _postgresql(url: URL, **options: Any) -> Engine:
    timeouts = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 30_000}
    engine = create_engine(url, connect_args=timeouts, **_POOL, **options)
    event.listen(engine, "checkout", _refuse_if_closed)
    return engine


def _refuse_if_closed(connection: Any, *_: object) -> None:
    """Discards a pooled connection that the server has closed.

    An idle connection has something to read only if the server has hung up on it.

    That finds those from before a restart, as `pool_pre_ping` would, without its round trip.
    """
    (poll := select.poll()).register(connection.fileno(), select.POLLIN)
    if poll.poll(0):
        raise DisconnectionError


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens the transactions.
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    if not options.get("no_transaction"):
        # A read that later turns into a write would fail at once, whatever the timeout.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("immediate") else "BEGIN")
