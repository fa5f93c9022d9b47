from contextlib import closing

import pytest

from board.agents.hermes.spec import SPEC
from tests.agents.hermes.stores import HermesHome
from tests.receivers.snapshot.following import Following


@pytest.fixture
def hermes(user_home):
    with closing(HermesHome(user_home / ".hermes")) as home:
        yield home


@pytest.fixture
def following(engine):
    with closing(Following(SPEC, engine)) as following:
        yield following
