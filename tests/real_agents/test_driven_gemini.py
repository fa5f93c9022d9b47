"""The real `gemini --acp` is driven, with its hooks connected and its transcript followed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.real_agents.checks import driving, expect_row, usage_by_model
from tests.real_agents.gemini import MODEL, Gemini
from tests.real_agents.gemini_model import GenerateHandler
from tests.real_agents.model import Reply
from tests.receivers.driven.driving import answer, kinds, question_on, text_of
from tests.support import eventually


@pytest.fixture
def api():
    return GenerateHandler


@pytest.fixture
def gemini(user_home, project, model):
    with closing(Gemini("gemini", user_home, project, model.url)) as gemini:
        yield gemini


def test_two_turns_a_permission_request_a_cancel_and_a_restart(gemini, model, daemon):
    edit = {"file_path": "cart.py", "instruction": "Raise it", "old_string": "1", "new_string": "2"}
    model.script["Read the cart"] = [Reply(calls=[("read_file", {"file_path": "cart.py"})]), Reply("It is 1.")]
    model.script["Fix the cart"] = [Reply(calls=[("replace", edit)]), Reply("Fixed.")]
    model.script["Clean up"] = [Reply(calls=[("run_shell_command", {"command": "rm cart.py"})])]
    model.script["Thank you"] = [Reply("Welcome.")]
    board, app = driving(daemon, gemini)
    gemini.connect(board.url, board.home)
    session = app.create(agent="gemini", meta={"name": "Nell", "cwd": str(gemini.project)})
    assert text_of(app.turn(session, "Read the cart")) == "It is 1."

    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Fix the cart")
        question = question_on(board)
        assert question["change"] == ["total = 1\n", "total = 2\n"]
        answer(board, question, "allow")
        assert text_of(turn.result()) == "Fixed."

        turn = pool.submit(app.turn, session, "Clean up")
        assert "rm cart.py" in question_on(board)["summary"]
        board.http.post(f"/ui/s/{session}/stop", headers=board.owner()).raise_for_status()
        assert turn.result()["stop_reason"] == "cancelled"
    assert (gemini.project / "cart.py").read_text() == "total = 2\n"
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    before = kinds(board, session)
    assert before.count("prompt") == 3

    board.stop()
    shutil.rmtree(board.home / "cache")
    board.start()
    assert text_of(app.turn(session, "Thank you")) == "Welcome."
    assert kinds(board, session) == [*before, "prompt", "message", "idle"]
    app.call("DELETE", f"/sessions/{session}")
    eventually(lambda: usage_by_model(board), model.usage_by_model())
    expect_row(board, session, label="Nell", chip=MODEL, status="ended")
    board.restart()  # which also takes in what its last hooks left in the spool
    assert list(board.rows()) == [session]


def test_deny_holds_when_its_settings_approve_edits(gemini, model, daemon, user_home):
    settings = user_home / ".gemini/settings.json"
    given = json.loads(settings.read_text())
    given.setdefault("general", {})["defaultApprovalMode"] = "auto_edit"
    settings.write_text(json.dumps(given))
    model.script["Add tax"] = [Reply(calls=[("write_file", {"file_path": "tax.py", "content": "7"})]), Reply("No.")]
    board, app = driving(daemon, gemini, more='[agents.gemini]\npermissions = "deny"\n')
    session = app.create(agent="gemini", meta={"cwd": str(gemini.project)})
    app.turn(session, "Add tax")
    assert not (gemini.project / "tax.py").exists()
    assert any(event["summary"].startswith("Denied by config.toml") for event in board.events(session))


def test_a_failed_command_is_not_called_a_success(gemini, model, daemon):
    model.script["Look"] = [
        Reply(calls=[("run_shell_command", {"command": "sh -c 'echo hi; exit 3'"})]),
        Reply("Gone."),
    ]
    board, app = driving(daemon, gemini, more='[agents.gemini]\npermissions = "allow"\n')
    session = app.create(agent="gemini", meta={"cwd": str(gemini.project)})
    app.turn(session, "Look")
    [call] = (event for event in board.events(session) if "tool" in event)
    assert (call["detail"], call.get("ok")) == ("hi", None)  # Gemini CLI reports it as completed, with no exit status
