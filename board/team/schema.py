"""Makes and migrates the schema `board`. A change to it is a new file in `migrations/`, and a higher VERSION."""

from importlib.resources import files

import psycopg

from board.team.connecting import Connection, Lock, SetupError, reason_of

VERSION = 1
VERSION_QUERY = "SELECT coalesce(max(version), 0) FROM board.migrations"
OLDEST_POSTGRESQL = 15


def prepare(connection: Connection, *, may_create: bool = True) -> None:
    """Only reads, unless the schema is missing or old. Raises SetupError."""
    _check_server(connection)
    try:
        if not ((version := _version(connection)) or may_create):
            raise SetupError("the team's database has lost its tables: restore a backup, or run `board team token`")
        if version < VERSION:
            _migrate(connection)
    except psycopg.errors.InsufficientPrivilege as error:
        raise SetupError(
            f"the database's user may not make or read the board's tables ({reason_of(error)}): "
            "make it the owner of the database, or of a schema named board"
        ) from None
    except psycopg.errors.DuplicateTable as error:
        raise SetupError(f"the schema board holds another program's tables ({reason_of(error)})") from None


def _check_server(connection: Connection) -> None:
    if (major := connection.info.server_version // 10_000) < OLDEST_POSTGRESQL:
        raise SetupError(f"a team's board needs PostgreSQL {OLDEST_POSTGRESQL} or later, and this is {major}")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise SetupError(
            f"the database's encoding is {encoding}, and a team's board needs UTF8: "
            "make one with `createdb --encoding UTF8 --template template0 NAME`"
        )


def _version(connection: Connection) -> int:
    if not connection.execute("SELECT FROM pg_tables WHERE (schemaname, tablename) = ('board', 'migrations')").rowcount:
        return 0
    [(version,)] = connection.execute(VERSION_QUERY)
    if version > VERSION:
        raise SetupError(
            f"the database has version {version} of the schema, and this board knows {VERSION}: upgrade it"
        )
    return int(version)


def _migrate(connection: Connection) -> None:
    """One transaction, so a server that is killed leaves nothing half made. Other servers wait for the lock."""
    with connection.transaction():
        connection.execute("SET LOCAL statement_timeout = 0")
        connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", [Lock.SCHEMA])
        # `IF NOT EXISTS` would need the right to make schemas, even where an admin has made this one.
        if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'board'").rowcount:
            connection.execute("CREATE SCHEMA board")
        if (version := _version(connection)) == 0:
            connection.execute("CREATE TABLE board.migrations (version integer PRIMARY KEY, made timestamptz NOT NULL)")
        for step in range(version + 1, VERSION + 1):
            connection.execute(files("board.team").joinpath(f"migrations/{step}.sql").read_bytes())
            connection.execute("INSERT INTO migrations VALUES (%s, now())", [step])
