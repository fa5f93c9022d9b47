"""Fixtures for a team's board. Each pytest process has one PostgreSQL, and each test a database of its own."""

import itertools

import pytest

from board.team import schema
from board.team.cluster import NOT_INSTALLED, Cluster, find_programs
from board.team.connecting import checked_address, connected

QUICK = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB", "autovacuum": "off"}
SKIPPED = f"The tests of a team's board were skipped. {NOT_INSTALLED}."

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def postgres(request):
    """A test that stops or kills it must start it again."""
    if find_programs() is None:
        (pytest.fail if request.config.getoption("--require-postgres") else pytest.skip)(SKIPPED)
    with Cluster(QUICK) as cluster:
        with connected(checked_address(cluster.create_database("with_schema"))) as connection:
            schema.prepare(connection)
        yield cluster


@pytest.fixture
def database_url(postgres):
    """A database with the schema and no data."""
    name = f"test_{next(_numbers)}"
    yield postgres.create_database(name, template="with_schema")
    postgres.as_superuser(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sql(database_url):
    """A connection to that database, as `Database.run` gives one."""
    with connected(checked_address(database_url)) as connection:
        yield connection
