"""Follows "Adding an agent" in docs/architecture.md on a copy of the project, to the letter."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^`([\w./-]+)`\n\n```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def apply_diff(path, diff):
    """The diff is one hunk with no header."""
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] in signs) for signs in (" -", " +"))
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    copy = tmp_path_factory.mktemp("project")
    for name in ("board", "static", "templates", "tests"):
        shutil.copytree(ROOT / name, copy / name)
    shutil.copy(ROOT / "pyproject.toml", copy)
    section = (ROOT / "docs/architecture.md").read_text().partition("\n## Adding an agent\n")[2].partition("\n## ")[0]
    blocks = BLOCK.findall(section)
    assert len(blocks) == section.count("```") // 2 > 0
    for name, language, text in blocks:
        if language == "diff":
            apply_diff(copy / name, text)
        else:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_text(text)
    return copy


def test_the_new_agent_passes_the_conformance_suite(project):
    command = [sys.executable, "-m", "pytest", "-v", "tests/agents/test_conformance.py", "-k", "acme"]
    result = subprocess.run(command, cwd=project, env=os.environ, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "shows_once[acme/basic] PASSED" in result.stdout


def test_a_daemon_shows_the_new_agents_row(project, daemon):
    shutil.copytree(project / "tests/fixtures/acme/basic/home", daemon.user_home, dirs_exist_ok=True)
    daemon.env["PYTHONPATH"] = str(project)
    row = daemon.start().row("a1")
    assert [row[name] for name in ("label", "source", "chip", "project")] == ["You · a1", "acme", "acme-1", "shop"]
    assert "Run the tests" in daemon.http.get("/s/a1").text
    assert "Following Acme" in daemon.cli("doctor").stdout
