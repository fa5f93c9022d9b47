"""`board import` names the agents whose stores it passes over."""

import pytest

from tests.support import FIXTURES

HOME = FIXTURES / "opencode/turns/home"


@pytest.mark.parametrize("path", [HOME, HOME / ".local/share/opencode/opencode.db"])
def test_a_database_that_is_not_imported_is_named_with_the_way_to_read_it(daemon, path):
    result = daemon.cli("import", str(path))
    assert result.returncode == 1
    [hint] = [line for line in result.stderr.splitlines() if "[follow] folders" in line]
    assert hint.startswith("OpenCode's sessions are not imported")
