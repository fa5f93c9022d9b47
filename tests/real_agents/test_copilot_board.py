"""The whole way: the real Copilot CLI, a real daemon, and what its API then says, with and without `board connect`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.real_agents.checks import NELL, driving, expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.copilot import MODEL, Copilot
from tests.real_agents.model import Reply
from tests.receivers.driven.driving import answer, question_on, text_of
from tests.support import BOARD, eventually


@pytest.fixture
def copilot(user_home, project, model):
    with closing(Copilot(user_home, project, model.url)) as copilot:
        yield copilot


def bash(command, **more):
    return "bash", {"command": command, "description": "Run it", **more}


def task(prompt):
    return "task", {"description": "Help", "prompt": prompt, "agent_type": "general-purpose", "name": "helper"}


def delay_until(board, session, **expected):
    """Waits for the row, and prints how long after the row's last event the board showed it."""
    expect_row(board, session, **expected)
    print(f"{expected}: {time.time() - board.row(session)['last']:.2f} s")


@pytest.mark.parametrize("is_connected", [False, True], ids=["files alone", "connected"])
def test_a_persons_session_works_waits_finishes_and_is_killed(copilot, model, board, is_connected):
    model.script["Make a file"] = [Reply(calls=[task("Touch it")], delay=2), Reply("Made.")]
    model.script["Touch it"] = [Reply(calls=[bash("touch made")]), Reply("Touched.")]
    model.script["Clean up"] = [Reply(calls=[bash("rm made")])]
    if is_connected:
        copilot.connect(board.url, board.home)
    terminal = copilot.terminal()
    terminal.submit("Make a file")
    session = session_asked(board, "Make a file")
    delay_until(board, session, label=f"You · {session[:8]}", status="working", source="copilot")
    eventually(lambda: len(board.rows()), 2)
    [subagent] = board.rows().keys() - {session}
    delay_until(board, subagent, parent=session, status="waiting", waitingFor="wants to run touch made")
    terminal.wait_for("Do you want")
    terminal.press("Enter")
    delay_until(board, session, status="idle", outcome="done", chip="sonnet-4.5")

    terminal.submit("Clean up")
    delay_until(board, session, status="waiting", waitingFor="wants to run rm made")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("subagent", "task"), ("prompt", None), ("command", "bash")]
    kinds = [event["kind"] for event in board.events(session)]
    assert [kinds.count(kind) for kind in ("session", "wait", "idle")] == [1, 1, 1]
    panes = {event.get("facts", {}).get("pane") for event in board.events(session)} - {None}
    assert panes == ({terminal.pane} if is_connected else set())

    launcher = psutil.Process(terminal.pid)
    for process in (*launcher.children(), launcher):
        process.kill()
    expect_row(board, session, status="ended", outcome="died")
    assert board.rows().keys() == {session, subagent}


def test_a_labelled_run_while_the_daemon_is_down_makes_no_row_through_claudes_hooks(copilot, model, board, project):
    model.script["Fix the cart"] = [
        Reply("Looking.", [bash("false")]),
        Reply(calls=[("edit", {"path": str(project / "cart.py"), "old_str": "1", "new_str": "2"})]),
        Reply("Fixed."),
    ]
    copilot.connect(board.url, board.home)
    copilot.run(*BOARD, "connect", "claude", "--scope", "project", "--home", str(board.home), BOARD_URL=board.url)
    board.stop()
    copilot.headless("Fix the cart", **NELL)
    assert any(" claude " in path.read_text().partition("\n")[0] for path in (board.home / "spool").glob("*.hook"))
    board.start()

    session = session_asked(board, "Fix the cart")
    expect_row(board, session, label="Nell · #45", status="ended", outcome="done", source="copilot")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert timeline(board, session) == [("prompt", None), ("command", "bash"), ("edit", "edit")]
    assert [event["ok"] for event in board.events(session) if "tool" in event] == [False, True]
    assert {event.get("source") for event in board.events(session)} == {"copilot", None}
    assert list(board.rows()) == [session]


def test_board_run_labels_one_row_and_disconnect_leaves_nothing(copilot, model, board):
    model.script["Greet"] = [Reply("Hello.")]
    copilot.connect(board.url, board.home)
    copilot.run(*BOARD, "run", "--name", "Nell", "--", "copilot", "-p", "Greet", BOARD_URL=board.url)
    session = session_asked(board, "Greet")
    expect_row(board, session, label="Nell", status="ended", outcome="done")
    eventually(lambda: list(board.rows()), [session])
    copilot.run(*BOARD, "disconnect", "copilot", "--home", str(board.home))
    assert not (copilot.folder / "hooks").exists()


def test_it_is_driven_and_asks(copilot, model, daemon, project):
    model.script["Try it"] = [Reply(calls=[bash("touch made; exit 3")]), Reply("It failed.")]
    model.script["Start it"] = [Reply(calls=[bash("touch later", mode="async")]), Reply("Started.")]
    board, app = driving(daemon, copilot)
    copilot.connect(board.url, board.home)
    session = app.create(agent="copilot", meta={"name": "Nell", "cwd": str(project)})
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Try it")
        answer(board, question_on(board), "allow")
        assert text_of(turn.result()) == "It failed."
        turn = pool.submit(app.turn, session, "Start it")
        answer(board, question_on(board), "allow")
        turn.result()
    commands = [event for event in board.events(session) if "cmd" in event and event["kind"] != "wait"]
    assert [(event.get("ok"), event["facts"].get("exitCode")) for event in commands] == [(False, 3), (None, None)]
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    expect_row(board, session, label="Nell", agentModel=MODEL)
    assert list(board.rows()) == [session]


def test_deny_holds_when_its_settings_allow_everything(copilot, model, daemon, project):
    (copilot.folder / "settings.json").write_text(json.dumps({"defaultPermissionMode": "allow-all"}))
    copilot.environment["COPILOT_ALLOW_ALL"] = "true"
    model.script["Make it"] = [Reply(calls=[bash("touch made")]), Reply("No.")]
    board, app = driving(daemon, copilot, more='[agents.copilot]\npermissions = "deny"\n')
    session = app.create(agent="copilot", meta={"cwd": str(project)})
    app.turn(session, "Make it")
    assert not (project / "made").exists()
    assert any(event["summary"].startswith("Denied by config.toml") for event in board.events(session))
