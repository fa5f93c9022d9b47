"""The real Hermes is driven over ACP, while the board also follows its database."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.real_agents.chat_model import ChatHandler
from tests.real_agents.checks import driving, expect_row, usage_by_model
from tests.real_agents.model import Reply
from tests.receivers.driven.driving import answer, kinds, question_on, text_of
from tests.support import eventually


@pytest.fixture
def api():
    return ChatHandler


@pytest.mark.parametrize("is_followed_at_once", [True, False], ids=["followed live", "read afterwards"])
def test_two_turns_a_permission_request_a_cancel_and_a_restart(hermes, model, daemon, is_followed_at_once):
    (hermes.project / "build").mkdir()
    model.script["Read the cart"] = [Reply("Looking.", [("read_file", {"path": "cart.py"})]), Reply("It is 1.")]
    model.script["Clean up"] = [Reply(calls=[("terminal", {"command": "rm -rf ./build"})]), Reply("Cleaned.")]
    model.script["Wait a while"] = [Reply(calls=[("terminal", {"command": "touch began; sleep 60"})])]
    model.script = {"Never mind": [Reply("Fine.")]} | model.script  # Hermes repeats the cancelled prompt with it
    model.script["Thank you"] = [Reply("Welcome.")]
    board, app = driving(daemon, hermes, *(() if is_followed_at_once else ("--no-follow",)))
    meta = {"name": "Nell", "task": "45-fix-cart.md", "cwd": str(hermes.project)}
    session = app.create(agent="hermes", meta=meta)
    expect_row(board, session, label="Nell · #45", chip="gardener", project="shop")

    first = app.turn(session, "Read the cart")
    assert [event["type"] for event in first["events"]] == ["text", "tool_call", "text"]
    assert "cart.py" in first["events"][1]["name"]
    assert text_of(first).split() == ["Looking.", "It", "is", "1."]

    with ThreadPoolExecutor() as pool:
        turn = pool.submit(app.turn, session, "Clean up")
        question = question_on(board)
        assert (question["command"], board.row(session)["status"]) == ("rm -rf ./build", "waiting")
        assert (hermes.project / "build").exists()
        answer(board, question, "allow")
        assert (turn.result()["turn_index"], text_of(turn.result()).strip()) == (2, "Cleaned.")
        assert not (hermes.project / "build").exists()
        eventually(lambda: usage_by_model(board), model.usage_by_model())

        turn = pool.submit(app.turn, session, "Wait a while")
        eventually((hermes.project / "began").exists, seconds=60)
        board.http.post(f"/ui/s/{session}/stop", headers=board.owner()).raise_for_status()
        assert turn.result()["stop_reason"] == "cancelled"
    assert text_of(app.turn(session, "Never mind")).strip() == "Fine."

    def expect_one_row_and_the_true_tokens(prompts):
        eventually(lambda: usage_by_model(board), model.usage_by_model())
        assert list(board.rows()) == [session]
        assert kinds(board, session).count("prompt") == prompts
        expect_row(board, session, label="Nell · #45", chip="gardener")

    def restart_with_no_memory():
        board.stop()
        shutil.rmtree(board.home / "cache")
        (board.home / "state/hermes.jsonl").unlink(missing_ok=True)
        board.start("--fsync", "always")  # in place of --no-follow

    before = kinds(board, session)
    restart_with_no_memory()
    expect_one_row_and_the_true_tokens(prompts=4)
    assert [event["id"].partition("-")[0] for event in board.events(session) if "usage" in event] == ["hermes"]

    resumed = app.turn(session, "Thank you")
    assert (resumed["turn_index"], text_of(resumed).strip()) == (5, "Welcome.")
    assert kinds(board, session) == [*before, "prompt", "message", "idle"]
    app.call("DELETE", f"/sessions/{session}")
    restart_with_no_memory()
    expect_one_row_and_the_true_tokens(prompts=5)
    assert board.row(session)["status"] == "ended"

    board.http.delete(f"/api/sessions/{session}", headers=board.owner()).raise_for_status()
    restart_with_no_memory()
    assert board.rows() == {}
