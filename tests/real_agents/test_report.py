"""A day's work by three real CLIs, in two worktrees on ticket branches, gives a report that needs no editing."""

import json
import re
import subprocess
from contextlib import closing

import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.claude import Claude
from tests.real_agents.codex import Codex
from tests.real_agents.gemini import Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply, ScriptedModel
from tests.real_agents.openai_model import ResponsesHandler
from tests.real_agents.test_codex_board import script
from tests.real_agents.test_verdicts import PYTEST
from tests.support import eventually

TESTS = "import cart\ndef test_total():\n    assert cart.total == 2\n"
ADD_TAX = "*** Begin Patch\n*** Update File: cart.py\n@@\n-total = 1\n+total = 1 * 1.19\n*** End Patch\n"
REPORT = """\
3 sessions · 1 commit · COST

## Needs follow-up

- **Tests failing, edits not committed in the session:** Add sales tax to the cart (SHOP-102)
- **Question left open:** Find out which tax rate applies to books (SHOP-102)
  - Asks: Should e-books get the reduced rate too?

## SHOP-101 · COST

- **Fix the rounding of the cart total** · done · tests passed · 1 file · COST
  - Last answer: The total was rounded down. It now rounds up, and `test_total` passes.
  - Commit SHA: Round the cart total up

## SHOP-102 · COST

- **Add sales tax to the cart** · done · tests failing · 1 file, no commit seen · COST
  - Last answer: Tax is added at 19%, but `test_total` still expects the total without it.
- **Find out which tax rate applies to books** · done · COST
  - Last answer: Printed books have the reduced rate of 7%. Should e-books get the reduced rate too?
"""


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def worktrees(project):
    (project / "test_cart.py").write_text(TESTS)
    git(project, "config", "user.name", "Shop")
    git(project, "config", "user.email", "shop@example.test")
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")
    folders = [project.parent / branch for branch in ("SHOP-101-rounding", "SHOP-102-tax")]
    for folder in folders:
        git(project, "worktree", "add", "-b", folder.name, folder)
    return folders


def claude_fixes_and_commits(board, folder):
    with ScriptedModel(MessagesHandler) as model, closing(Claude(board.user_home, folder, model.url)) as claude:
        claude.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": ["Bash", "Edit"]}}))
        claude.connect(board.url, board.home)
        path = str(folder / "cart.py")
        model.script["Fix the rounding"] = [
            Reply("Let me run the tests first.", [("Bash", {"command": PYTEST})]),
            Reply(calls=[("Read", {"file_path": path})]),
            Reply(calls=[("Edit", {"file_path": path, "old_string": "1", "new_string": "2"})]),
            Reply(calls=[("Bash", {"command": PYTEST})]),
            Reply(calls=[("Bash", {"command": "git commit -am 'Round the cart total up'"})]),
            Reply("Done!\n\n## Summary\n\nThe total was rounded **down**. It now rounds up, and `test_total` passes."),
        ]
        claude.headless("Fix the rounding of the cart total")


def codex_breaks_the_tests(board, folder):
    with (
        ScriptedModel(ResponsesHandler) as model,
        closing(Codex("codex", "gpt-6.3-astra", board.user_home, folder, model.url)) as codex,
    ):
        model.script["Add sales tax"] = [
            Reply(calls=script(("apply_patch", ADD_TAX))),
            Reply(calls=script(("exec_command", {"cmd": PYTEST, "yield_time_ms": 30000}))),
            Reply("Tax is added at 19%, but `test_total` still expects the total without it."),
        ]
        codex.headless("Add sales tax to the cart")


def gemini_asks(board, folder):
    with (
        ScriptedModel(GenerateHandler) as model,
        closing(Gemini("gemini", board.user_home, folder, model.url)) as gemini,
    ):
        gemini.connect(board.url, board.home)
        model.script["which tax rate"] = [
            Reply(calls=[("read_file", {"file_path": "cart.py"})]),
            Reply("Printed books have the reduced rate of 7%. Should e-books get the reduced rate too?"),
        ]
        gemini.headless("Find out which tax rate applies to books")


def test_a_days_work(board, worktrees):
    rounding, tax = worktrees
    claude_fixes_and_commits(board, rounding)
    codex_breaks_the_tests(board, tax)
    gemini_asks(board, tax)

    def report():
        text = board.cli("report", "--since", "1h").stdout
        return re.sub(r"≈?(?:under )?\$[0-9]+\.[0-9]{2}", "COST", text.partition("\n\n")[2])

    eventually(report, REPORT.replace("SHA", git(rounding, "rev-parse", "--short=7", "HEAD")))
    assert board.get("/api/report", since="1h")["cost"] == board.get("/api/usage", since="1h")["total"]["cost"] > 0
    print(board.cli("report").stdout)
