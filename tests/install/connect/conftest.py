import shutil

import pytest
from click.testing import CliRunner

from board.cli.connect import connect, disconnect


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch, user_home):
    """A PATH with no agent CLI on it, and a project folder as the working folder."""
    folder = tmp_path / "bin"
    folder.mkdir()
    if git := shutil.which("git"):
        (folder / "git").symlink_to(git)
    monkeypatch.setenv("PATH", str(folder))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return folder


@pytest.fixture
def install_claude(programs):
    def install(version="2.1.358"):
        (programs / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
        (programs / "claude").chmod(0o755)

    return install


@pytest.fixture
def settings(user_home):
    (user_home / ".claude").mkdir()
    return user_home / ".claude/settings.json"


@pytest.fixture
def command():
    def invoke(name, *arguments, exit_code=0):
        chosen = {"connect": connect, "disconnect": disconnect}[name]
        result = CliRunner().invoke(chosen, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke
