"""The whole way: the real Cline CLI, with and without the board's hooks, a real daemon, and what its API then says."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import NELL, driving, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.cline import MODEL, Cline
from tests.real_agents.model import Reply
from tests.receivers.driven.driving import answer, kinds, question_on, text_of
from tests.support import eventually


def commands(*lines):
    return "run_commands", {"commands": list(lines)}


@pytest.fixture
def api():
    return ChatHandler


@pytest.fixture
def cline(user_home, project, model):
    with closing(Cline(user_home, project, model.url)) as cline:
        yield cline


def expect_status(cline, board, session, **expected):
    """Prints how long after Cline last wrote its state the board showed the status, which `-s` shows."""
    expect_row(board, session, **expected)
    print(expected["status"], f"after {time.time() - cline.state_file(session).stat().st_mtime:.2f} s")


def test_it_is_followed_with_no_hooks_then_resumed_in_the_hub_with_them(cline, model, board):
    model.script["Make a file"] = [Reply("Making it.", [commands("touch made", "false")], delay=2), Reply("Made.")]
    model.script["Think"] = [Reply("Too late.", delay=600)]
    model.script["Rest"] = [Reply(calls=[commands("echo $PPID"), commands("sleep 3")])]
    terminal = cline.terminal(BOARD_AGENT_NAME="Starter of the hub")
    terminal.submit("Make a file")
    session = session_asked(board, "Make a file")
    expect_status(cline, board, session, status="working", label=f"You · {session[:8]}", chip=MODEL, project="shop")
    expect_status(cline, board, session, status="waiting", waitingFor="wants to run touch made; false")
    terminal.wait_for("Approve")
    terminal.press("y")
    expect_status(cline, board, session, status="idle", outcome="done")
    assert [event["ok"] for event in board.events(session) if event["kind"] == "command"] == [True, False]
    assert usage_by_model(board) == model.usage_by_model()

    terminal.submit("Think")
    expect_status(cline, board, session, status="working")
    terminal.press("Escape")
    expect_status(cline, board, session, status="idle", outcome="interrupted")
    cline.wait_for_hub()
    terminal.submit("/quit")
    expect_row(board, session, status="ended", outcome="interrupted")

    cline.connect(board.url, board.home)
    terminal = cline.terminal(f"--id {session}")
    terminal.wait_for("Made.")
    terminal.submit("Rest")
    expect_row(board, session, status="waiting", label=f"You · {session[:8]}")
    [program] = psutil.Process(terminal.pid).children()
    facts = terminal_facts(board, session)
    assert (facts["process"]["pid"], facts["tty"], facts["pane"]) == (program.pid, terminal.tty, terminal.pane)
    for command in ("$ echo $PPID", "$ sleep 3"):
        terminal.wait_for(command)
        terminal.press("y")
    [hub] = cline.hubs()
    eventually(lambda: any(event.get("detail") == f"{hub.pid}\n" for event in board.events(session)))
    expect_row(board, session, status="working")
    expect_row(board, session, status="idle", outcome="done")
    terminal.submit("/quit")
    expect_row(board, session, status="ended", outcome="done")
    assert list(board.rows()) == [session]


def terminal_facts(board, session):
    def found():
        return [event["facts"] for event in board.events(session) if "tty" in event.get("facts", {})]

    eventually(lambda: len(found()), 1)
    return found()[0]


def test_a_labelled_run_with_a_subagent_while_the_board_is_down(cline, model, board, user_home):
    own_hook = user_home / ".cline/hooks/TaskStart"
    own_hook.parent.mkdir()
    own_hook.write_text(f"#!/bin/sh\ntouch {user_home}/own-hook-ran\n")
    own_hook.chmod(0o755)
    cline.connect(board.url, board.home)
    edit = {"path": str(cline.project / "cart.py"), "old_text": "1", "new_text": "2"}
    model.script["Fix the cart"] = [
        Reply("Looking.", [commands("false"), ("editor", edit)]),
        Reply(calls=[("spawn_agent", {"systemPrompt": "You survey.", "task": "Survey the code"})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[commands("ls")]), Reply("One file.")]
    board.stop()
    cline.run("cline", "--act", "Fix the cart", **NELL)
    board.start()

    session = session_asked(board, "Fix the cart")
    expect_row(board, session, label="Nell · #45", status="ended", outcome="done", source="cline", files=1)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    calls = [("command", "run_commands"), ("edit", "editor"), ("subagent", "spawn_agent")]
    assert timeline(board, session) == [("prompt", None), *calls]
    assert [event["ok"] for event in board.events(session) if "tool" in event] == [False, True, True]
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, status="ended", outcome="done")
    assert (user_home / "own-hook-ran").exists()


def test_a_driven_session_asks(cline, model, daemon):
    model.script["Make a folder"] = [Reply(calls=[commands("mkdir made", "false")]), Reply("Made.")]
    board, app = driving(daemon, cline)
    cline.connect(board.url, board.home)
    session = app.create(agent="cline", meta={"name": "Nell", "cwd": str(cline.project)})
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Make a folder")
        eventually(lambda: board.row(session)["status"], "waiting", seconds=60)
        question = question_on(board)
        assert not (cline.project / "made").exists()
        answer(board, question, "allow")
        assert text_of(turn.result()).strip() == "Made."
    assert (cline.project / "made").exists()
    ran = {event["cmd"]: event["ok"] for event in board.events(session) if event["kind"] == "command"}
    assert ran == {"mkdir made": True, "false": False}
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert list(board.rows()) == [session]
    assert kinds(board, session).count("prompt") == 1


def test_deny_denies_commands_edits_and_subagents(cline, model, daemon):
    write = "editor", {"path": str(cline.project / "new"), "new_text": "x"}
    helper = "spawn_agent", {"systemPrompt": "You help.", "task": "Help out"}
    model.script["Make things"] = [Reply(calls=[commands("mkdir made"), write, helper]), Reply("I cannot.")]
    model.script["Help out"] = [Reply(calls=[commands("mkdir made")])]
    board, app = driving(daemon, cline, more='[agents.cline]\npermissions = "deny"\n')
    session = app.create(agent="cline", meta={"cwd": str(cline.project)})
    assert text_of(app.turn(session, "Make things")).strip() == "I cannot."
    assert {path.name for path in cline.project.iterdir()} == {".git", "cart.py"}
    assert list(board.rows()) == [session]
