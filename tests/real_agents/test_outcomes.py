"""How the real Claude Code's turns end, as its row says."""

import os
import signal

from tests.real_agents.checks import expect_row
from tests.real_agents.model import Reply


def test_a_turn_is_done_then_interrupted_then_dies_and_stays_so_when_resumed(claude, model, board):
    claude.connect(board.url, board.home)
    model.script["Greet"] = [Reply("Hello.")]
    model.script["Make one"] = [Reply(calls=[("Bash", {"command": "touch one"})])]
    model.script["Make two"] = [Reply(calls=[("Bash", {"command": "touch two"})])]
    terminal = claude.terminal()
    session = terminal.session
    expect_row(board, session, status="idle", outcome=None)

    terminal.submit("Greet")
    expect_row(board, session, status="idle", outcome="done")

    terminal.submit("Make one")
    terminal.wait_for("Do you want to proceed?")
    terminal.press("Escape")
    expect_row(board, session, status="idle", outcome="interrupted")

    terminal.submit("Make two")
    terminal.wait_for("Do you want to proceed?")
    expect_row(board, session, status="waiting", outcome=None)
    os.kill(terminal.pid, signal.SIGKILL)
    expect_row(board, session, status="ended", outcome="died")

    claude.open_terminal(f"claude --resume {session}").wait_for("for shortcuts")
    expect_row(board, session, status="idle", outcome="died")


def test_a_headless_run_is_done(claude, model, board):
    claude.connect(board.url, board.home)
    model.script["Greet"] = [Reply("Hello.")]
    expect_row(board, claude.headless("Greet").session, status="ended", outcome="done")
