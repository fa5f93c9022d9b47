from contextlib import closing

import pytest

from tests.notify.sinks import Sink


@pytest.fixture
def sink():
    with closing(Sink()) as sink:
        yield sink
