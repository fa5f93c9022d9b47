from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.receivers.driven.driving import App, configure


@pytest.fixture
def board(daemon):
    return configure(daemon).start("--no-follow")


@pytest.fixture
def app(board):
    return App(board)


@pytest.fixture
def meanwhile():
    """Starts a call that will wait, and gives its future."""
    pool = ThreadPoolExecutor(8)
    yield pool.submit
    pool.shutdown(wait=False)
