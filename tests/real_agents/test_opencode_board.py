"""The whole way: the real OpenCode, with and without the board's plugin, a real daemon, and what its API then says."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import NELL, driving, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.model import Reply
from tests.real_agents.opencode import MODEL, OpenCode
from tests.receivers.driven.driving import answer, kinds, question_on, text_of
from tests.support import eventually


def bash(command):
    return "bash", {"command": command, "description": "Runs it"}


@pytest.fixture
def api():
    return ChatHandler


@pytest.fixture
def opencode(request, user_home, project, model):
    with closing(OpenCode(getattr(request, "param", "opencode"), user_home, project, model.url)) as opencode:
        yield opencode


def expect_status(board, session, **expected):
    """Prints how long after its cause the board showed the status, which `-s` shows."""
    expect_row(board, session, **expected)
    print(expected["status"], f"after {time.time() - board.events(session)[-1]['ts']:.2f} s")


def test_a_persons_session_works_waits_is_done_and_is_killed(opencode, model, board):
    opencode.connect(board.url, board.home)
    model.script["Make a file"] = [Reply("Making it.", [bash("touch made; sleep 2")], delay=1), Reply("Made.")]
    model.script["Make another"] = [Reply(calls=[bash("touch other")])]
    model.script["Rest"] = [Reply(calls=[bash("sleep 5")])]
    terminal = opencode.terminal()
    terminal.submit("Make a file")
    session = session_asked(board, "Make a file")
    expect_status(board, session, status="working", label=f"You · {session[:8]}", chip=MODEL, project="shop")
    terminal.wait_for("Allow once")
    expect_status(board, session, status="waiting", waitingFor="wants to run touch made; sleep 2")
    terminal.press("Enter")
    expect_row(board, session, status="working")
    expect_status(board, session, status="idle", outcome="done")
    facts = board.events(session)[0]["facts"]
    assert (facts["process"]["pid"], facts["tty"], facts["pane"]) == (terminal.pid, terminal.tty, terminal.pane)

    terminal.submit("Make another")
    terminal.wait_for("Allow once")
    terminal.press("Escape")
    expect_row(board, session, status="idle", outcome="interrupted")
    eventually(lambda: usage_by_model(board), model.usage_by_model())

    terminal.submit("Rest")
    eventually(lambda: timeline(board, session), [("prompt", None), ("command", "bash")] * 3)
    psutil.Process(terminal.pid).kill()
    expect_row(board, session, status="ended", outcome="died")
    assert list(board.rows()) == [session]


def test_a_labelled_run_with_a_subagent_while_the_board_is_down(opencode, model, board):
    opencode.connect(board.url, board.home)
    edit = {"filePath": "cart.py", "oldString": "1", "newString": "2"}
    task = {"description": "Survey", "prompt": "Survey the code", "subagent_type": "general"}
    model.script["Fix the cart"] = [
        Reply("Looking.", [bash("false"), ("edit", edit)]),
        Reply(calls=[("task", task)]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("read", {"filePath": "cart.py"})]), Reply("One file.")]
    board.stop()
    session = opencode.headless("Fix the cart", **NELL)
    board.start()

    expect_row(board, session, label="Nell · #45", status="ended", outcome="done", source="opencode", files=1)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("command", "bash"), ("edit", "edit"), ("subagent", "task")]
    assert [event["ok"] for event in board.events(session) if "tool" in event] == [False, True, True]
    assert [event["detail"] for event in board.events(session) if event["kind"] == "prompt"] == ["Fix the cart"]
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, agentName="general", status="ended", outcome="done")


@pytest.mark.parametrize("opencode", ["opencode", "opencode-old"], indirect=True)
def test_it_is_followed_live_with_no_plugin(opencode, model, board):
    model.script["Greet me"] = [Reply("Looking.", [("read", {"filePath": "cart.py"})], delay=2), Reply("Hello.")]
    terminal = opencode.terminal()
    terminal.submit("Greet me")
    session = session_asked(board, "Greet me")
    expect_status(board, session, status="working", label=f"You · {session[:8]}")
    terminal.wait_for("Hello.")
    expect_status(board, session, status="idle", outcome="done")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("read", "read")]


def test_a_driven_session_asks_although_its_settings_allow_the_command(opencode, model, daemon):
    model.script["Make a folder"] = [Reply(calls=[bash("mkdir made; false")]), Reply("Made.")]
    board, app = driving(daemon, opencode)
    opencode.connect(board.url, board.home)
    session = app.create(agent="opencode", meta={"name": "Nell", "cwd": str(opencode.project)})
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Make a folder")
        eventually(lambda: board.row(session)["status"], "waiting", seconds=60)
        question = question_on(board)
        assert (question["command"], (opencode.project / "made").exists()) == ("mkdir made; false", False)
        answer(board, question, "allow")
        assert text_of(turn.result()).strip() == "Made."
    assert (opencode.project / "made").exists()
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert list(board.rows()) == [session]
    assert kinds(board, session).count("prompt") == 1
    [call] = [event for event in board.events(session) if event["kind"] == "command"]
    assert (call["ok"], call["facts"]["exitCode"]) == (False, 1)


def test_deny_denies_commands_edits_and_subagents(opencode, model, daemon):
    task = {"description": "Help", "prompt": "Help out", "subagent_type": "general"}
    model.script["Delegate"] = [Reply(calls=[("task", task)]), Reply("I cannot.")]
    model.script["Help out"] = [Reply(calls=[bash("mkdir made")])]
    model.script["Make things"] = [Reply(calls=[bash("mkdir made"), ("write", {"filePath": "new", "content": "x"})])]
    board, app = driving(daemon, opencode, more='[agents.opencode]\npermissions = "deny"\n')
    session = app.create(agent="opencode", meta={"cwd": str(opencode.project)})
    assert text_of(app.turn(session, "Delegate")).strip() == "I cannot."
    app.turn(session, "Make things")
    assert not model.script["Make things"]
    assert {path.name for path in opencode.project.iterdir()} == {".git", "cart.py"}
    assert list(board.rows()) == [session]
