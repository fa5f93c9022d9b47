"""The whole way: the real Pi, `board connect`, a real daemon, and what its API then says."""

from contextlib import closing

import psutil
import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import NELL, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.model import Reply
from tests.real_agents.pi import MODEL, Pi
from tests.support import eventually

EDIT = {"path": "cart.py", "edits": [{"oldText": "1", "newText": "2"}]}


class FailingHandler(ChatHandler):
    def do_POST(self):
        if getattr(self.server.model, "is_down", False):
            self.request_body()
            self.send_error(503)
        else:
            super().do_POST()


@pytest.fixture
def api():
    return FailingHandler


@pytest.fixture
def pi(user_home, project, model):
    with closing(Pi(user_home, project, model.url)) as pi:
        yield pi


def bash(command):
    return Reply(calls=[("bash", {"command": command})])


@pytest.mark.parametrize("how", ["connected", "not connected", "spool only"])
def test_a_labelled_run_with_a_subagent_and_its_fork(pi, model, board, how):
    model.script["Fix the cart"] = [
        Reply("Looking.", [("bash", {"command": "exit 3"}), ("edit", EDIT)]),
        Reply(calls=[("subagent", {"agent": "finder", "task": "Survey the code"})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("read", {"path": "cart.py"})]), Reply("One file.")]
    if how != "not connected":
        pi.connect(board.url, board.home)
    if how == "spool only":
        board.stop()
    session = pi.headless("Fix the cart", *["--no-session"] * (how == "spool only"), **NELL)
    if how == "spool only":
        board.start()

    label, status = (f"Session · {session[:8]}", "idle") if how == "not connected" else ("Nell · #45", "ended")
    expect_row(board, session, label=label, status=status, chip=MODEL, project="shop", outcome="done", files=1)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [
        ("prompt", None),
        ("command", "bash"),
        ("edit", "edit"),
        ("subagent", "subagent"),
    ]
    assert [event["ok"] for event in board.events(session) if "tool" in event] == [False, True, True]
    assert [event["kind"] for event in board.events(session)].count("idle") == 1
    [subagent] = board.rows().keys() - {session}
    name = None if how == "spool only" else "finder"
    expect_row(board, subagent, parent=session, agentName=name, status="ended", outcome="done")
    assert timeline(board, subagent) == [("prompt", None), ("read", "read")]

    if how == "connected":
        fork = pi.headless("--fork", session, "Say more")
        expect_row(board, fork, label="Agent", status="ended", parent=None)
        eventually(lambda: usage_by_model(board), model.usage_by_model())
        assert board.rows().keys() == {session, subagent, fork}


def test_a_persons_session_waits_is_interrupted_fails_and_is_killed(pi, model, board):
    model.script["Make a file"] = [bash("touch made; sleep 2"), bash("touch more"), Reply("Made.")]
    model.script["Take a nap"] = [bash("sleep 60")]
    model.script["Take another"] = [bash("sleep 9")]
    pi.connect(board.url, board.home)
    terminal = pi.terminal()
    terminal.submit("Make a file")
    terminal.wait_for("Allow touch?")
    session = session_asked(board, "Make a file")
    expect_row(board, session, label=f"You · {session[:8]}", status="waiting", waitingFor='asks "Allow touch?"')
    terminal.press("Enter")
    expect_row(board, session, status="working")
    expect_row(board, session, status="waiting")
    terminal.press("Escape")
    expect_row(board, session, status="idle", outcome="done")

    terminal.submit("Take a nap")
    expect_row(board, session, status="working", running="sleep 60")
    terminal.press("Escape")
    expect_row(board, session, status="idle", outcome="interrupted")

    terminal.submit("/nudge")
    expect_row(board, session, status="idle", outcome="done")
    model.is_down = True
    terminal.submit("Try the API")
    eventually(lambda: [warning["kind"] for warning in board.row(session)["warnings"]], ["heldUp"])
    expect_row(board, session, status="idle", outcome="failed")
    model.is_down = False
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    terminal.submit("/compact")
    expect_row(board, session, status="idle", outcome="failed", lastSummary="Compacted the conversation")

    terminal.submit("Take another")
    expect_row(board, session, status="working", running="sleep 9")
    psutil.Process(terminal.pid).kill()
    expect_row(board, session, status="ended", outcome="died")
    events = board.events(session)
    prompts = [event["summary"] for event in events if event["kind"] == "prompt"]
    assert prompts == ["Make a file", "Take a nap", "Try the API", "Take another"]
    outcomes = [event["facts"].get("outcome") for event in events if event["kind"] == "command"]
    assert outcomes[:3] == ["done", "denied", "interrupted"]


def test_neither_a_resumed_nor_a_nested_session_is_yours(pi, model, board):
    first = pi.headless("Greet")
    pi.connect(board.url, board.home)
    pi.terminal(f"--session {first}").submit("Greet again")
    pi.terminal(PI_CODING_AGENT="true").submit("Greet inside")
    expect_row(board, session_asked(board, "Greet inside"), label="Agent", outcome="done")
    assert session_asked(board, "Greet again") == first
    eventually(lambda: "Session resumed" in [event["summary"] for event in board.events(first)])
    expect_row(board, first, label=f"Session · {first[:8]}", status="idle")
