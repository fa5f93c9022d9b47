"""The whole way: the real Claude Code, `board connect`, a real daemon, and what its API then says."""

import os
import signal

import pytest

from tests.real_agents.checks import NELL, expect_row, timeline, usage_by_model
from tests.real_agents.claude import MODEL
from tests.real_agents.model import Reply
from tests.support import eventually

CHIP = MODEL.removeprefix("claude-")


@pytest.fixture(autouse=True)
def connected(claude, board):
    claude.connect(board.url, board.home)


@pytest.mark.parametrize("daemon_is_down", [False, True], ids=["daemon up", "daemon down"])
def test_a_labelled_run_with_a_subagent(claude, model, board, daemon_is_down):
    cart = str(claude.project / "cart.py")
    errand = {"description": "Survey", "prompt": "Survey the code", "subagent_type": "Explore", "model": "haiku"}
    model.script["Fix the cart"] = [
        Reply("Looking.", [("Read", {"file_path": cart})]),
        Reply(calls=[("Edit", {"file_path": cart, "old_string": "1", "new_string": "2"})]),
        Reply(calls=[("Bash", {"command": "echo checked"})]),
        Reply(calls=[("Agent", errand | {"run_in_background": False})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("Read", {"file_path": cart})]), Reply("One file.")]

    if daemon_is_down:
        board.stop()
    run = claude.headless("Fix the cart", **NELL)
    assert (run.stdout, run.stderr) == ("Fixed.\n", "")
    if daemon_is_down:
        board.start()

    # No transcript holds the name and task, so with the daemon down they can only have come through the spool.
    expect_row(board, run.session, label="Nell · #45", chip=CHIP, status="ended", parent=None)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    [subagent] = board.rows().keys() - {run.session}
    [its_model] = model.usage_by_model().keys() - {MODEL}
    expect_row(board, subagent, parent=run.session, agentName="Explore", chip=its_model.removeprefix("claude-"))
    assert timeline(board, run.session) == [
        ("prompt", None),
        ("read", "Read"),
        ("edit", "Edit"),
        ("command", "Bash"),
        ("subagent", "Agent"),
    ]
    assert [step for step in timeline(board, subagent) if step[0] != "prompt"] == [("read", "Read")]


def test_a_bare_headless_run_is_an_agents(claude, model, board):
    model.script["Greet"] = [Reply("Hello.")]
    run = claude.headless("Greet")
    expect_row(board, run.session, label="Agent", chip=CHIP, status="ended")


def test_a_run_that_the_persons_session_starts_is_not_the_persons(claude, model, board):
    model.script["Delegate"] = [Reply(calls=[("Bash", {"command": "claude -p Greet"})]), Reply("Delegated.")]
    model.script["Greet"] = [Reply("Hello.")]
    terminal = claude.terminal()
    terminal.submit("Delegate")
    terminal.wait_for("Delegated.")
    expect_row(board, terminal.session, label=f"You · {terminal.session[:8]}", status="idle")
    [inner] = board.rows().keys() - {terminal.session}
    expect_row(board, inner, label="Agent", status="ended")


def test_a_persons_session_waits_works_rests_and_is_killed(claude, model, board):
    model.script["Make a file"] = [Reply(calls=[("Bash", {"command": "touch made"})]), Reply("Made it.", delay=3)]
    terminal = claude.terminal()
    terminal.submit("Make a file")
    terminal.wait_for("Do you want to proceed?")
    expect_row(board, terminal.session, label=f"You · {terminal.session[:8]}", chip=CHIP, status="waiting")

    terminal.press("Enter")
    expect_row(board, terminal.session, status="working")
    terminal.wait_for("Made it.")
    expect_row(board, terminal.session, status="idle")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, terminal.session) == [("prompt", None), ("command", "Bash")]

    os.kill(terminal.pid, signal.SIGKILL)
    expect_row(board, terminal.session, status="ended")
    assert list(board.rows()) == [terminal.session]
