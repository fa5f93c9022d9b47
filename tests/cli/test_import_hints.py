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


@pytest.mark.parametrize("name", ["sessions.db", "*.messages.json"])
def test_the_folder_that_the_hint_names_gives_clines_sessions(daemon, name):
    file = min(FIXTURES.glob(f"cline/*/home/**/{name}"))
    folder = daemon.cli("import", str(file)).stderr.partition(" add ")[2].partition(" to [follow]")[0]
    (daemon.home / "config.toml").write_text(f'[follow]\nfolders = ["{folder}"]\n')
    assert any(row["title"] and not row["parent"] for row in daemon.start().rows().values())
