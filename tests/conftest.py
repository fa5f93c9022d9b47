import gc
import os
import shutil
import sys

import pytest

pytest.register_assert_rewrite("tests.support", "tests.receivers.driven.driving")

from tests import fork_server  # noqa: E402
from tests.inprocess import Engine  # noqa: E402
from tests.postgres import SKIPPED, database_url, postgres, sql  # noqa: E402, F401
from tests.stores import store, team  # noqa: E402, F401
from tests.support import Daemon  # noqa: E402

KEPT_VARIABLES = ("PATH", "TMPDIR", "SYSTEMROOT", "PYTEST_CURRENT_TEST")


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """A scratch HOME and a clean environment, so that no test can reach a real agent's folder."""
    home = tmp_path / "user"
    home.mkdir()
    for name in list(os.environ):
        if name not in KEPT_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("LANG", "C.UTF-8")
    # A command that is given no address must not find the developer's own daemon. Nothing can listen on port 0.
    monkeypatch.setenv("BOARD_URL", "http://127.0.0.1:0")
    yield home
    # A courier outlives its sender, and ends once it has nothing left to carry.
    for records in list(tmp_path.glob("**/spool/boards")):
        shutil.rmtree(records.parent, ignore_errors=True)


@pytest.fixture(scope="session")
def fork_server_address():
    with fork_server.running() as address:
        yield address


@pytest.fixture(autouse=True)
def forked_processes(request):
    """A fork of a process with so many libraries is safe only on Linux."""
    is_fresh = request.config.getoption("--fresh-processes") or request.node.get_closest_marker("fresh_processes")
    if is_fresh or sys.platform != "linux":
        yield
    else:
        with fork_server.forking_at(request.getfixturevalue("fork_server_address")):
            yield


@pytest.fixture
def daemon(user_home):
    """A board that is not started yet."""
    daemon = Daemon(user_home)
    yield daemon
    daemon.close()
    assert "Traceback" not in daemon.output(), daemon.output()


@pytest.fixture
def board(daemon):
    return daemon.start()


@pytest.fixture
def engine(tmp_path):
    engine = Engine(tmp_path / "board")
    yield engine
    engine.close()


@pytest.fixture
def other_engine(tmp_path):
    engine = Engine(tmp_path / "other board")
    yield engine
    engine.close()


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the tests in tests/soak at full length")
    parser.addoption("--require-postgres", action="store_true", help="fail the tests that would skip for lack of it")
    parser.addoption("--fresh-processes", action="store_true", help="start a new Python for each command and daemon")


def pytest_configure(config):
    config.addinivalue_line("markers", "fresh_processes: starts its commands, daemons and workers as a user would")
    gc.set_threshold(50_000)  # at the default, each process would walk its modules and tests again and again


def pytest_collection_finish():
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    if any(SKIPPED in str(report.longrepr) for report in terminalreporter.stats.get("skipped", ())):
        terminalreporter.write_line(SKIPPED, yellow=True, bold=True)


@pytest.fixture
def length(request):
    """Chooses between a test's quick and long form."""
    return lambda quick, long: long if request.config.getoption("--soak") else quick
