"""The connection to the registry, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection as SqliteConnection
from sqlite3 import OperationalError as SqliteBusy
from typing import Self

from sqlalchemy import Engine, create_engine, event, exc, func, make_url, select, text
from sqlalchemy.orm import Session
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random

from audition.errors import Blocked, Unavailable
from audition.registry import schema
from audition.registry.tables import Instance

LOCK_WAIT_SECONDS = 30
# When a machine vanishes, its connections are not closed: each side must stop waiting by itself.
SILENCE_SECONDS = 60
_ADVISORY_LOCK = int.from_bytes(b"audition")


class Registry:
    """Rows that leave a transaction are snapshots: readable, and tied to nothing."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @classmethod
    def open(cls, location: str) -> Self:
        """Connect, and bring an older schema up to date in one transaction."""
        registry = cls(_create_engine(location))
        with registry.reading() as session:
            current = schema.is_current(session.connection())
        if not current:
            with registry.writing() as session:
                schema.upgrade(session.connection())
        return registry

    @cached_property
    def instance_id(self) -> str:
        with self.reading() as session:
            return session.scalars(select(Instance.id)).one()

    def reading(self) -> AbstractContextManager[Session]:
        return self._transaction()

    @contextmanager
    def appending(self) -> Iterator[Session]:
        """For frequent writes that constraints alone keep right. They overlap on PostgreSQL."""
        with self._transaction() as session:
            if self.engine.name == "sqlite":
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                patience = f"idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s'"
                session.execute(text(f"SET LOCAL {patience}"))
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One writer at a time, so whatever it reads still holds when it commits.

        Lifecycle changes are rare and short, and this makes each of them a compare-and-set.
        Never call the cluster or the store from inside.
        """
        with self.appending() as session:
            if self.engine.name == "postgresql":
                session.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield session

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                yield session
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            raise _not_answering(error) from error
        except exc.DatabaseError as error:
            if error.connection_invalidated:
                raise _not_answering(error) from error
            if type(error) is not exc.DatabaseError:
                raise  # a subclass is about the statement, and not the database
            raise Blocked(
                f"The registry cannot be read: {error.orig}.", "Restore it as docs/runbook.md says."
            ) from error


def _not_answering(error: exc.SQLAlchemyError) -> Unavailable:
    reason = str(getattr(error, "orig", error)).partition("\n")[0]
    return Unavailable(
        f"The registry is not answering: {reason}.",
        "Check the database that AUDITION_DATABASE_URL names.",
    )


def _create_engine(location: str) -> Engine:
    unusable = Blocked(
        "AUDITION_DATABASE_URL names neither PostgreSQL nor an SQLite file.",
        "Write it as postgresql://user:password@host/database or sqlite:////path/registry.db, "
        "with any @ or : in the password percent-encoded.",
    )
    try:
        url = make_url(location)
    except (exc.ArgumentError, ValueError):
        raise unusable from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={
                "connect_timeout": 10,
                "keepalives_idle": 10,
                "keepalives_interval": 10,
                "tcp_user_timeout": 1000 * SILENCE_SECONDS,
            },
        )
    if url.get_backend_name() != "sqlite" or not url.database:
        raise unusable
    Path(url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": LOCK_WAIT_SECONDS})
    event.listen(engine, "connect", _configure_sqlite)
    return engine


# Switching a new file to WAL fails at once, without waiting, if another process has it open.
@retry(
    retry=retry_if_exception_type(SqliteBusy),
    wait=wait_random(0, 0.1),
    stop=stop_after_delay(5),
    reraise=True,
)
def _configure_sqlite(connection: SqliteConnection, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
