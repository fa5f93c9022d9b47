from contextlib import closing

import pytest

from tests.support import Daemon
from tests.terminal.panes import Tmux


@pytest.fixture(scope="module")
def replying_board(tmp_path_factory):
    """One daemon for a module's tests, each of which has sessions and a tmux server of its own."""
    with closing(Daemon(tmp_path_factory.mktemp("user"))) as daemon:
        (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n")
        yield daemon.start("--no-follow")
    assert "Traceback" not in daemon.output(), daemon.output()


@pytest.fixture
def tmux():
    with closing(Tmux()) as tmux:
        yield tmux
