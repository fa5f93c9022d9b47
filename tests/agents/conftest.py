from contextlib import closing

import pytest

from tests.agents.claude import Claude
from tests.agents.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def claude(user_home, tmp_path, model):
    """The real CLI, not yet connected, in a small project."""
    project = tmp_path / "shop"
    project.mkdir()
    (project / "cart.py").write_text("total = 1\n")
    with closing(Claude(user_home, project, model.url)) as claude:
        claude.run("git", "init", "-q")
        yield claude
