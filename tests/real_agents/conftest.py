import subprocess
from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.real_agents.checks")

from tests.real_agents.anthropic_model import MessagesHandler  # noqa: E402
from tests.real_agents.claude import Claude  # noqa: E402
from tests.real_agents.hermes import Hermes  # noqa: E402
from tests.real_agents.model import ScriptedModel  # noqa: E402
from tests.real_agents.ntfy import Ntfy  # noqa: E402


@pytest.fixture
def forked_processes():
    """Replaces the fixture of this name, so that the real CLIs meet a board that started as a user's does."""


@pytest.fixture
def api():
    """The provider's API that the model speaks. The tests of another CLI override it."""
    return MessagesHandler


@pytest.fixture
def model(api):
    with ScriptedModel(api) as model:
        yield model


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "shop"
    project.mkdir()
    (project / "cart.py").write_text("total = 1\n")
    subprocess.run(["git", "init", "-q", project], check=True)
    return project


@pytest.fixture
def claude(user_home, project, model):
    """The real CLI, not yet connected, in a small project."""
    with closing(Claude(user_home, project, model.url)) as claude:
        yield claude


@pytest.fixture
def ntfy(tmp_path):
    """A real ntfy server on loopback. Put `ntfy.settings()` into the board's config.toml before the board starts."""
    with closing(Ntfy(tmp_path / "ntfy")) as ntfy:
        yield ntfy.start()


@pytest.fixture
def hermes(user_home, project, model):
    """The real Hermes, offline. Its tests override `api` with the ChatHandler."""
    with closing(Hermes(user_home, project, model.url)) as hermes:
        yield hermes
