"""Checks the database's address, and opens connections. No message here repeats the address, which holds a password."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from board.queries.interface import Unreadable

Connection = psycopg.Connection[tuple[Any, ...]]

# With these, a link that goes dead is noticed within seconds. The address can give other values.
_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
    "application_name": "board",
}
# JIT compiling only slows such short queries. The timeouts release the locks of a server that hangs.
# LZ4 compresses a first copy much faster than the default method, but not every build of PostgreSQL has it.
_SET_UP = """
SET search_path = board; SET jit = off; SET default_transaction_isolation = 'read committed';
SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s';
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""
_BAD_ADDRESS = (
    "the database's address is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME. "
    "In a password, write @ as %40, / as %2F, ? as %3F and % as %25"
)


class SetupError(Exception):
    """The database cannot serve as a team's board until somebody changes it, or its address."""


class DatabaseDown(Unreadable):
    """The database does not answer, or takes no writes. Asking again later may work."""


class Lock(enum.IntEnum):
    """The first of the two numbers of an advisory lock. They are unusual, since other programs may take locks too."""

    SCHEMA = 0x626F_6101
    RETENTION = 0x626F_6102
    TOKENS = 0x626F_6103
    MEMBER = 0x626F_6104


def checked_address(url: str) -> str:
    """The connection string for a URL, or for libpq's `name=value` form. Raises SetupError."""
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(url.strip()).items()}
    except (psycopg.Error, ValueError):
        raise SetupError(_BAD_ADDRESS) from None
    # An unescaped @ or / moves a part of the password into these, and libpq's errors would then print it.
    ports_are_numbers = all(port.isdecimal() for port in given.get("port", "").split(",") if port)
    if not given or not ports_are_numbers or "@" in given.get("host", "") + given.get("dbname", ""):
        raise SetupError(_BAD_ADDRESS)
    return make_conninfo("", **(_DEFAULTS | given | {"client_encoding": "UTF8"}))


def set_up(connection: Connection) -> None:
    connection.execute(_SET_UP)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Connection]:
    """A connection of its own, which commits each statement outside `transaction()`. Raises DatabaseDown."""
    with failing_as_down(), psycopg.connect(address, autocommit=True) as connection:
        set_up(connection)
        yield connection


def copy_rows(connection: Connection, table: str, types: list[str], rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)


@contextlib.contextmanager
def failing_as_down() -> Iterator[None]:
    """A database refuses writes while it is a standby, and lacks the tables while a backup is being restored."""
    errors = psycopg.errors
    try:
        yield
    except (
        psycopg.OperationalError,
        errors.ReadOnlySqlTransaction,
        errors.IdleInTransactionSessionTimeout,
        errors.UndefinedTable,
    ) as error:
        raise DatabaseDown(f"the team's database cannot be used just now: {reason_of(error)}") from None


def reason_of(error: Exception) -> str:
    """Only the first line, since the later ones can quote a row."""
    return " ".join(str(error).partition("\n")[0].split())
