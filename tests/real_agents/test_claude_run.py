"""`board run` around the real Claude Code, with its hooks connected and without."""

import shlex
import uuid

import pytest

from tests.real_agents.model import Reply
from tests.support import BOARD, eventually

NELL = (*BOARD, "run", "--name", "Nell", "--task", "45-fix-cart.md", "--tag", "billing", "--")

pytestmark = pytest.mark.parametrize("has_hooks", [True, False], ids=["hooks", "transcripts only"])


@pytest.fixture(autouse=True)
def prepared(claude, model, board, has_hooks):
    model.script["Greet"] = [Reply("Hello.", delay=1)]
    claude.environment["BOARD_URL"] = board.url
    if has_hooks:
        claude.connect(board.url, board.home)


def shown(board):
    return {id: (row["label"], row["chip"], row["status"]) for id, row in board.rows().items()}


@pytest.mark.parametrize("daemon_is_down", [False, True], ids=["daemon up", "daemon down"])
def test_headless(claude, board, daemon_is_down):
    session = str(uuid.uuid4())
    if daemon_is_down:
        board.stop()
    run = claude.run(*NELL, "claude", "-p", "Greet", "--session-id", session)
    assert (run.stdout, run.stderr) == ("Hello.\n", "")
    if daemon_is_down:
        board.start()
    eventually(lambda: shown(board), {session: ("Nell · #45", "opus-4-8", "ended")})
    eventually(lambda: board.row(session)["tags"], ["billing"])


def test_in_a_terminal_that_suspends_it(claude, board):
    session = str(uuid.uuid4())
    terminal = claude.open_terminal("bash --norc", PYTHON=BOARD[0], PS1="$ ")
    terminal.submit(f'"$PYTHON" -m board {shlex.join(NELL[len(BOARD) :])} claude --session-id {session}')
    terminal.wait_for("for shortcuts")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    terminal.submit('fg; echo "code=$?"')
    eventually(lambda: "for shortcuts" in terminal.screen().rpartition("fg; echo")[2])
    terminal.submit("Greet")
    terminal.wait_for("Hello.")
    eventually(lambda: shown(board), {session: ("Nell · #45", "opus-4-8", "idle")})
    terminal.submit("/exit")
    terminal.wait_for("code=0")
    eventually(lambda: shown(board), {session: ("Nell · #45", "opus-4-8", "ended")})
