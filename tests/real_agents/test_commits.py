"""Real CLIs make real commits. The board finds those, and none that were only listed, echoed or copied by a fork."""

import json
import re
from contextlib import closing

import pytest

from tests.real_agents.checks import expect_row
from tests.real_agents.codex import Codex
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.support import eventually

URL = "https://github.com/acme/shop/pull/7"
GH = f"""#!/bin/sh
case "$*" in
*again*) printf 'a pull request for branch "x" into branch "main" already exists:\\n{URL}1\\n' >&2; exit 1;;
"pr create"*) echo {URL};;
*) echo {URL}2;;
esac
"""
COMMANDS = [
    "git add cart.py && git commit -m \"$(cat <<'EOF'\nAdd the cart\n\nWith a body.\nEOF\n)\" && git push",
    "git commit --allow-empty -m Draft",
    "git commit --allow-empty --amend -m 'Round the tax'",
    "git log --oneline; echo 'git commit'; echo '[main abcdef1] Never made'",
    "./gh pr edit --title x",
    "./gh pr create --title again || true",
    "./gh pr create --fill",
]
ANSWER = Reply("It is committed. Shall I merge it?")


@pytest.fixture(autouse=True)
def git_and_gh(project, user_home):
    (user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.test\n")
    (project / "gh").write_text(GH)
    (project / "gh").chmod(0o755)


def listed(board, session):
    markdown = board.http.get(f"/api/sessions/{session}/export").text
    return re.findall(r"^- (`[0-9a-f]+` .*|<http.*)$", markdown, re.MULTILINE)


def check(board, driver, session):
    expect_row(board, session, status="ended", question="Shall I merge it?")
    commits = driver.run("git", "log", "--reverse", "--format=`%h` %s").stdout.splitlines()
    assert len(commits) == 2
    eventually(lambda: listed(board, session), [*commits, f"<{URL}>"])
    whole = driver.run("git", "rev-parse", "HEAD").stdout.strip()
    assert board.http.get("/api/search", params={"q": whole}).json()["hits"][0]["session"] == session


def test_claude(claude, model, board):
    claude.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": ["Bash"]}}))
    claude.connect(board.url, board.home)
    model.script = {"Ship it": [*(Reply(calls=[("Bash", {"command": command})]) for command in COMMANDS), ANSWER]}
    session = claude.headless("Ship it").session
    check(board, claude, session)

    model.script = {"Not yet": [Reply("Fine.")]}
    forked = claude.run("claude", "-p", "Not yet", "--resume", session, "--fork-session", "--output-format", "json")
    fork = json.loads(forked.stdout)["session_id"]
    eventually(lambda: "Round the tax" in board.http.get(f"/api/sessions/{fork}/export").text)
    expect_row(board, fork, status="ended", question=None)
    assert listed(board, fork) == []
    check(board, claude, session)


@pytest.mark.parametrize("api", [ResponsesHandler])
def test_codex(user_home, project, model, board):
    scripts = [f"text(await tools.exec_command({json.dumps({'cmd': command})}));" for command in COMMANDS]
    model.script = {"Ship it": [*(Reply(calls=[("exec", script)]) for script in scripts), ANSWER]}
    with closing(Codex("codex", "gpt-6.3-astra", user_home, project, model.url)) as codex:
        # Codex's sandbox keeps `.git` read-only unless it is named.
        config = codex.folder / "config.toml"
        config.write_text(f'sandbox_workspace_write.writable_roots = ["{project}/.git"]\n{config.read_text()}')
        codex.connect(board.url, board.home)
        codex.trust_hooks()
        check(board, codex, codex.headless("Ship it"))
