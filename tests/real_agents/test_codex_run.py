"""`board run` around the real Codex CLI, whose terminals would otherwise share a daemon and its labels."""

import shlex
from contextlib import closing

import pytest

from tests.real_agents.codex import Codex
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.support import BOARD, eventually


@pytest.fixture
def api():
    return ResponsesHandler


@pytest.mark.parametrize("has_hooks", [True, False], ids=["hooks", "transcripts only"])
def test_two_terminals_each_keep_their_label(user_home, project, model, board, has_hooks):
    with closing(Codex("codex", "gpt-6.3-astra", user_home, project, model.url)) as codex:
        codex.environment["BOARD_URL"] = board.url
        if has_hooks:
            codex.connect(board.url, board.home)
            codex.trust_hooks()
        for name in ("Nell", "Reed"):
            model.script[f"Greet {name}"] = [Reply("Hello.")]
            terminal = codex.terminal(shlex.join([*BOARD, "run", "--name", name, "--", "codex"]))
            terminal.submit(f"Greet {name}")
            terminal.wait_for("Hello.")
        expected = [("Nell", "codex"), ("Reed", "codex")]
        eventually(lambda: sorted((row["label"], row["source"]) for row in board.rows().values()), expected)
