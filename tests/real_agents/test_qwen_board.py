"""The whole way: the real Qwen Code, a real daemon, and what its API then says, with and without `board connect`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import NELL, driving, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.model import Reply
from tests.real_agents.qwen import Qwen
from tests.receivers.driven.driving import answer, question_on, text_of
from tests.support import eventually


@pytest.fixture
def api():
    return ChatHandler


@pytest.fixture
def qwen(user_home, project, model):
    with closing(Qwen(user_home, project, model.url)) as qwen:
        yield qwen


def shell(command):
    return "run_shell_command", {"command": command, "is_background": False}


def delay_until(board, session, **expected):
    """Waits for the row, and prints how long after the row's last event the board showed it."""
    expect_row(board, session, **expected)
    print(f"{expected}: {time.time() - board.row(session)['last']:.2f} s")


@pytest.mark.parametrize("package", ["qwen", "qwen-old"])
def test_a_persons_session_works_waits_finishes_and_is_killed(user_home, project, model, board, package):
    model.script["Make a file"] = [Reply(calls=[shell("touch made; exit 3")], delay=2), Reply("It failed.", delay=2)]
    model.script["Clean up"] = [Reply(calls=[shell("rm made")])]
    with closing(Qwen(user_home, project, model.url, package)) as qwen:
        qwen.connect(board.url, board.home)
        terminal = qwen.terminal()
        terminal.submit("Make a file")
        session = session_asked(board, "Make a file")
        delay_until(board, session, label=f"You · {session[:8]}", status="working", source="qwen")
        terminal.wait_for("Yes, allow once")
        delay_until(board, session, status="waiting", waitingFor="wants to run touch made; exit 3")
        terminal.press("Enter")
        expect_row(board, session, status="working")
        delay_until(board, session, status="idle", outcome="done", chip="qwen3-coder-plus")
        terminal.wait_for("It failed.")
        assert "hook" not in terminal.screen().lower()

        terminal.submit("Clean up")
        delay_until(board, session, status="waiting", waitingFor="wants to run rm made")
        eventually(lambda: usage_by_model(board), model.usage_by_model())
        eventually(lambda: timeline(board, session), [("prompt", None), ("command", "run_shell_command")] * 2)
        events = board.events(session)
        kinds = [event["kind"] for event in events]
        assert [kinds.count(kind) for kind in ("session", "wait", "message", "idle")] == [1, 2, 1, 1]
        assert [event["facts"].get("exitCode") for event in events if event["kind"] == "command"] == [3, None]
        assert {event.get("facts", {}).get("pane") for event in events} == {terminal.pane, None}

        launcher = psutil.Process(terminal.pid)
        for process in (*launcher.children(recursive=True), launcher):
            process.kill()
        expect_row(board, session, status="ended", outcome="died")
        assert list(board.rows()) == [session]


def test_a_labelled_run_with_a_subagent_while_the_daemon_is_down(qwen, model, board):
    task = {"description": "Help", "prompt": "Try it", "subagent_type": "general-purpose"}
    model.script["Fix the cart"] = [Reply(calls=[("agent", task)]), Reply("Sent."), Reply("Fixed.")]
    model.script["Try it"] = [Reply(calls=[shell("exit 3")]), Reply("It failed.")]
    qwen.connect(board.url, board.home)
    board.stop()
    qwen.headless("Fix the cart", **NELL)
    board.start()

    session = session_asked(board, "Fix the cart")
    expect_row(board, session, label="Nell · #45", status="ended", outcome="done", source="qwen")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    [subagent] = board.rows().keys() - {session}
    expect_row(board, subagent, parent=session, status="ended", outcome="done")
    assert timeline(board, session) == [("prompt", None), ("subagent", "agent")]
    assert timeline(board, subagent) == [("prompt", None), ("command", "run_shell_command")]


@pytest.mark.parametrize("flags", [("--no-follow",), ()], ids=["telemetry alone", "transcript too"])
def test_its_own_telemetry_makes_no_second_row(qwen, model, daemon, flags):
    board = daemon.start(*flags)
    task = {"description": "Help", "prompt": "Try it", "subagent_type": "general-purpose", "run_in_background": False}
    model.script["Fix the cart"] = [Reply(calls=[("agent", task)]), Reply("Fixed.")]
    model.script["Try it"] = [Reply(calls=[shell("exit 3")]), Reply("It failed.")]
    qwen.configure(telemetry={"enabled": True, "otlpEndpoint": board.url, "otlpProtocol": "http"})
    qwen.headless("Fix the cart")
    assert "The last OpenTelemetry request" in json.dumps(board.get("/api/doctor"))
    session = session_asked(board, "Fix the cart")
    expect_row(board, session, outcome="done", source="qwen")
    eventually(
        lambda: [row["parent"] for key, row in board.rows().items() if key != session], [] if flags else [session]
    )
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert [kind for kind, _ in timeline(board, session)] == ["prompt", "subagent", *["command"] * len(flags)]


def test_it_is_driven_and_asks_although_its_settings_allow_everything(qwen, model, daemon, project):
    qwen.configure(tools={"approvalMode": "yolo"})
    model.script["Try it"] = [Reply(calls=[shell("touch made; exit 3")]), Reply("It failed.")]
    model.script["Remove it"] = [Reply(calls=[shell("rm made")]), Reply("No.")]
    board, app = driving(daemon, qwen)
    qwen.connect(board.url, board.home)
    session = app.create(agent="qwen", meta={"name": "Nell", "cwd": str(project)})
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Try it")
        answer(board, question_on(board), "allow")
        assert text_of(turn.result()) == "It failed."
        turn = pool.submit(app.turn, session, "Remove it")
        answer(board, question_on(board), "deny")
        turn.result()
    assert (project / "made").exists()
    commands = [event for event in board.events(session) if "cmd" in event and event["kind"] != "wait"]
    assert [(event.get("ok"), event["facts"].get("exitCode")) for event in commands] == [(False, 3), (False, None)]
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert list(board.rows()) == [session]
