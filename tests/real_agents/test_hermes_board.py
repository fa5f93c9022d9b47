"""The real Hermes writes its database while a board follows it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import expect_row, session_asked, timeline, usage_by_model
from tests.real_agents.model import Reply
from tests.support import eventually


@pytest.fixture
def api():
    return ChatHandler


def test_a_run_is_followed_live_and_then_resumed(hermes, model, board):
    command = "for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo checked"
    model.script["Fix the cart"] = [
        Reply("Looking.", [("read_file", {"path": "cart.py"})]),
        Reply(calls=[("patch", {"mode": "replace", "path": "cart.py", "old_string": "1", "new_string": "2"})]),
        Reply(calls=[("delegate_task", {"goal": "Survey the code"})]),
        Reply(calls=[("terminal", {"command": command})]),
        Reply("Fixed."),
    ]
    model.script["Survey the code"] = [Reply(calls=[("search_files", {"pattern": "total"})]), Reply("One file.")]
    model.script["Thank you"] = [Reply("Welcome.")]

    with ThreadPoolExecutor() as pool:
        run = pool.submit(hermes.ask, "Fix the cart", "--source", "tool")
        try:
            eventually(lambda: bool(board.rows()) or (run.done() and run.result()), seconds=90)
            session = session_asked(board, "Fix the cart")
            expect_row(board, session, status="working", running=command, label="Agent", chip="gardener")
            # The subagent works in the background, and would be cut off if its parent finished first.
            eventually(lambda: [row["status"] for row in board.rows().values() if row["parent"]], ["ended"])
        finally:
            (hermes.project / "go").touch()
        run.result()

    steps = [("read", "read_file"), ("edit", "patch"), ("subagent", "delegate_task"), ("command", "terminal")]
    eventually(lambda: timeline(board, session), [("prompt", None), *steps])
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    calls = {event["tool"]: event for event in board.events(session) if "tool" in event}
    assert [event["ok"] for event in calls.values()] == [True] * 4
    assert "+total = 2" in calls["patch"]["diff"]
    assert calls["terminal"]["detail"] == "checked"
    child = calls["delegate_task"]["facts"]["child"]
    expect_row(board, child, parent=session, label="Agent", title="Survey the code")
    assert timeline(board, child) == [("prompt", None), ("search", "search_files")]

    hermes.ask("Thank you", "--resume", session)
    spoken = ["Fix the cart", "Looking.", "Fixed.", "Thank you", "Welcome."]
    eventually(lambda: [e["detail"] for e in board.events(session) if e["kind"] in ("prompt", "message")], spoken)
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    assert [finding for finding in board.get("/api/doctor")["findings"] if finding["level"] == "problem"] == []


def test_a_person_in_a_terminal_undoes_a_turn(hermes, model, board):
    model.script |= {"Name a herb": [Reply("Basil it is.")], "Name a tree": [Reply("Rowan it is.")]}
    terminal = hermes.open_terminal("hermes chat")
    terminal.wait_for("❯")
    for prompt, reply in [("Name a herb", "Basil it is."), ("Name a tree", "Rowan it is.")]:
        terminal.submit(prompt)
        terminal.wait_for(reply)
    session = session_asked(board, "Name a tree")
    expect_row(board, session, label=f"You · {session[:8]}", status="idle", project="shop", source="hermes")

    terminal.submit("/undo")
    terminal.wait_for("Approve Once")
    terminal.press("Enter")
    eventually(lambda: timeline(board, session), [("prompt", None)])
    assert "Rowan it is." in (board.sessions / f"{session}.jsonl").read_text()
