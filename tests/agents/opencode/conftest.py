from contextlib import closing

import pytest

from board.agents.opencode.spec import SPEC
from tests.agents.opencode.writing import Database
from tests.receivers.snapshot.following import Following


@pytest.fixture
def database(user_home):
    with closing(Database(user_home / ".local/share/opencode/opencode.db")) as database:
        yield database


@pytest.fixture
def following(engine):
    with closing(Following(SPEC, engine)) as following:
        yield following
