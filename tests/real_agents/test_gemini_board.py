"""The whole way: the real Gemini CLI, `board connect`, a real daemon, and what its API then says."""

from contextlib import closing

import psutil
import pytest

from tests.real_agents.checks import NELL, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.gemini import MODEL, Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.support import eventually

EDIT = {"file_path": "cart.py", "instruction": "Raise it", "old_string": "1", "new_string": "2"}
OLD_AND_NEW = pytest.mark.parametrize("gemini", ["gemini", "gemini-old"], indirect=True)


@pytest.fixture
def api():
    return GenerateHandler


@pytest.fixture
def gemini(request, user_home, project, model, board):
    with closing(Gemini(getattr(request, "param", "gemini"), user_home, project, model.url)) as gemini:
        gemini.connect(board.url, board.home)
        yield gemini


@pytest.mark.parametrize("daemon_is_down", [False, True], ids=["daemon up", "daemon down"])
def test_a_labelled_run_with_a_subagent(gemini, model, board, daemon_is_down):
    model.script["Fix the cart"] = [
        Reply("Looking.", [("run_shell_command", {"command": "false"})]),
        Reply(calls=[("replace", EDIT)]),
        Reply(calls=[("invoke_agent", {"agent_name": "finder", "prompt": "Survey the code"})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [
        Reply(calls=[("read_file", {"file_path": "cart.py"})]),
        Reply(calls=[("complete_task", {"result": "One file."})]),
    ]
    if daemon_is_down:
        board.stop()
    session = gemini.headless("Fix the cart", **NELL)
    if daemon_is_down:
        board.start()

    expect_row(board, session, label="Nell · #45", chip=MODEL, status="ended", source="gemini", project="shop")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    steps = [("prompt", None), ("command", "run_shell_command"), ("edit", "replace"), ("subagent", "invoke_agent")]
    assert timeline(board, session) == steps
    assert [event["ok"] for event in board.events(session) if "tool" in event] == [False, True, True]
    assert [event["kind"] for event in board.events(session)].count("idle") == 1
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, agentName="finder", chip="gemini-2.5-flash", status="ended")
    assert timeline(board, subagent) == [("prompt", None), ("read", "read_file"), ("report", "complete_task")]


@OLD_AND_NEW
def test_a_bare_headless_run_is_an_agents(gemini, model, board):
    model.script["Greet"] = [Reply("Looking.", [("read_file", {"file_path": "cart.py"})]), Reply("Hello.")]
    session = gemini.headless("Greet @cart.py")
    expect_row(board, session, label="Agent", chip=MODEL, status="ended")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("read", "read_file")]


@OLD_AND_NEW
def test_a_persons_session_waits_is_refused_and_is_killed(gemini, model, board):
    model.script["Make a file"] = [
        Reply("Making it.", [("run_shell_command", {"command": "touch made"})]),
        Reply(calls=[("replace", EDIT)], delay=3),
    ]
    terminal = gemini.terminal()
    terminal.submit("Make a file")
    terminal.wait_for("Allow once")
    session = session_asked(board, "Make a file")
    expect_row(board, session, label=f"You · {session[:8]}", status="waiting", waitingFor="wants to run touch made")
    terminal.press("Enter")
    expect_row(board, session, status="working")
    expect_row(board, session, waitingFor="wants to edit cart.py")
    terminal.wait_for("Apply this change?")
    terminal.press("Escape")
    expect_row(board, session, status="idle")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("command", "run_shell_command"), ("edit", "replace")]

    launcher = psutil.Process(terminal.pid)
    for process in (*launcher.children(), launcher):
        process.kill()
    expect_row(board, session, status="ended")
    assert list(board.rows()) == [session]
