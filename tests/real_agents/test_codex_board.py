"""The whole way: the real Codex CLI, `board connect`, a real daemon, and what its API then says."""

import json
from contextlib import closing

import psutil
import pytest

from tests.real_agents.checks import NELL, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.codex import Codex
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.support import eventually

MODEL = "gpt-6.3-astra"
PATCH = "*** Begin Patch\n*** Update File: cart.py\n@@\n-total = 1\n+total = 2\n*** End Patch\n"
OUTSIDE_SANDBOX = {"sandbox_permissions": "require_escalated", "justification": "May I?"}


@pytest.fixture
def api():
    return ResponsesHandler


@pytest.fixture
def codex(user_home, project, model, board):
    with closing(Codex("codex", MODEL, user_home, project, model.url)) as codex:
        assert "Hooks need review" in codex.connect(board.url, board.home).stdout
        codex.trust_hooks()
        yield codex


def script(*calls):
    return [("exec", "\n".join(f"text(await tools.{name}({json.dumps(given)}));" for name, given in calls))]


def results(board, session):
    return [event.get("ok") for event in board.events(session) if "tool" in event and event["kind"] != "wait"]


@pytest.mark.parametrize("daemon_is_down", [False, True], ids=["daemon up", "daemon down"])
def test_a_labelled_run_with_a_subagent(codex, model, board, daemon_is_down):
    errand = {"task_name": "survey", "message": "Survey the code", "fork_turns": "all"}
    model.script["Survey the code"] = [Reply(calls=script(("exec_command", {"cmd": "ls"}))), Reply("One file.")]
    model.script["Fix the cart"] = [
        Reply("Looking.", script(("update_plan", {"plan": [{"step": "Fix it", "status": "in_progress"}]}))),
        Reply(calls=script(("exec_command", {"cmd": "false"}), ("apply_patch", PATCH))),
        Reply(calls=script(("apply_patch", PATCH))),
        Reply(calls=[("exec", 'for (const n of [1, 2]) text(await tools.exec_command({cmd: "echo " + n}));')]),
        Reply(calls=[("collaboration.spawn_agent", errand)]),
        Reply(calls=[("collaboration.wait_agent", {"timeout_ms": 20000})]),
        Reply("Fixed."),
    ]
    if daemon_is_down:
        board.stop()
    session = codex.headless("Fix the cart", **NELL)
    if daemon_is_down:
        board.start()

    expect_row(board, session, label="Nell · #45", chip=MODEL, status="ended", source="codex", project="shop")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [
        ("prompt", None),
        ("plan", "update_plan"),
        ("command", "Bash"),
        ("edit", "apply_patch"),
        ("edit", "apply_patch"),
        ("command", "Bash"),
        ("command", "Bash"),
        ("subagent", "spawn_agent"),
        ("tool", "wait_agent"),
    ]
    assert results(board, session) == [True, False, True, False, True, True, True, True]
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, title="survey", status="ended")
    assert board.row(subagent)["agentName"] not in (None, "Nell", "default")
    assert timeline(board, subagent) == [("prompt", None), ("command", "Bash")]
    doctor = board.cli("doctor").stdout
    assert "Codex CLI's hooks are connected" in doctor
    assert "trust" not in doctor
    assert "skipped" not in doctor


def test_a_persons_session_waits_is_refused_and_is_killed(codex, model, board):
    model.script["Make a file"] = [
        Reply(calls=script(("exec_command", {"cmd": "touch made"} | OUTSIDE_SANDBOX))),
        Reply(calls=script(("exec_command", {"cmd": "rm made"} | OUTSIDE_SANDBOX)), delay=3),
    ]
    terminal = codex.terminal("codex --no-daemon")
    terminal.submit("Make a file")
    terminal.wait_for("Would you like to run")
    session = session_asked(board, "Make a file")
    expect_row(board, session, label=f"You · {session[:8]}", status="waiting", waitingFor="wants to run touch made")
    terminal.press("Enter")
    expect_row(board, session, status="working")
    expect_row(board, session, waitingFor="wants to run rm made", title="Shop work")
    terminal.wait_for("$ rm made")
    terminal.press("Escape")
    expect_row(board, session, status="idle")
    eventually(lambda: results(board, session), [True, False])
    eventually(lambda: usage_by_model(board), model.usage_by_model())

    for process in psutil.Process(terminal.pid).children():
        process.kill()
    expect_row(board, session, status="ended")
    assert list(board.rows()) == [session]


def test_the_shared_daemon_puts_no_runs_name_terminal_or_process_on_another(codex, model, board):
    model.script["First"] = [Reply("One.")]
    inner = {"cmd": "codex exec Greet </dev/null", "yield_time_ms": 30000, "login": False} | OUTSIDE_SANDBOX
    model.script["Second"] = [Reply(calls=script(("exec_command", inner))), Reply("Two.")]
    model.script["Greet"] = [Reply("Hello.")]
    first = codex.terminal(**NELL)
    first.submit("First")
    first.wait_for("One.")
    second = codex.terminal()
    second.submit("Second")
    second.wait_for("Would you like to run")
    session = session_asked(board, "Second")
    expect_row(board, session, status="waiting")
    second.press("Enter")
    second.wait_for("Two.")

    expect_row(board, session, label=f"You · {session[:8]}", task=None, status="idle")
    expect_row(board, session_asked(board, "Greet"), label="Agent", task=None)
    assert not any(event.get("facts", {}).keys() & {"process", "tty", "pane"} for event in board.events(session))


def test_an_old_release_is_read_and_takes_every_hook(user_home, project, model, board):
    model.script["Fix the cart"] = [
        Reply("Looking.", [("exec_command", {"cmd": "false"}), ("apply_patch", PATCH)]),
        Reply("Fixed."),
    ]
    model.script["Go on"] = [Reply("Going on.")]
    model.script["Try again"] = [Reply("Tried.")]
    with closing(Codex("codex-old", "gpt-5.5", user_home, project, model.url)) as codex:
        codex.connect(board.url, board.home)
        session = codex.headless("Fix the cart")
        codex.run("codex", "exec", "resume", session, "Go on")
        terminal = codex.open_terminal(f"codex fork {session}")
        terminal.wait_for("7 hooks need review")
        assert "skipping" not in terminal.screen()
        terminal.submit("Try again")
        terminal.wait_for("Tried.")

        fork = session_asked(board, "Try again")
        expect_row(board, session, label="Agent", chip="gpt-5.5", status="idle")
        expect_row(board, fork, label=f"You · {fork[:8]}", parent=None, status="idle")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert board.row(fork)["usage"]["output"] == model.ledger[-1].usage["output"]
    assert timeline(board, session) == [
        ("prompt", None),
        ("command", "Bash"),
        ("edit", "apply_patch"),
        ("prompt", None),
    ]
    assert results(board, session) == [False, True]
