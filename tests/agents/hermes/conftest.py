from contextlib import closing

import pytest

from tests.agents.hermes.stores import Following, HermesHome


@pytest.fixture
def hermes(user_home):
    with closing(HermesHome(user_home / ".hermes")) as home:
        yield home


@pytest.fixture
def following(engine):
    with closing(Following(engine)) as following:
        yield following
