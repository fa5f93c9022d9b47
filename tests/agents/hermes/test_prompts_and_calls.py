"""Whose words a Hermes message holds, how a turn ends, and what a command did."""

import pytest

from board.agents.hermes.prompts import typed_text
from tests.agents.feeding import story
from tests.agents.hermes.stores import assistant, call, result, said, user

WORDS = "The user has provided the following instruction alongside the skill invocation: "
SKILL = '[IMPORTANT: The user has invoked the "hours" skill, indicating they want you to follow it.]\n\nThe skill.\n'
BUNDLE = '[IMPORTANT: The user has invoked the "ship" skill bundle, loading 2.]\n\nUser instruction: now\n\n'
STEERING = "\n\n[OUT-OF-BAND USER MESSAGE — delivered mid-turn]\nUse tabs\n[/OUT-OF-BAND USER MESSAGE]"


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (f"{SKILL}{WORDS}quoted\n{WORDS}book Monday\n\n[Runtime note: none]", "/hours book Monday"),
        (SKILL, "/hours"),
        (BUNDLE + '[Loaded as part of the "ship" bundle.]\nThe skill.', "/ship now"),
        ("[IMPORTANT: You are running as a scheduled cron job. Say [SILENT] if idle.]\n\nCheck CI", "Check CI"),
        ('[Note: model was just switched from a to b.]\n\n[Replying to: "[x] y"]\n\nWhy?', "Why?"),
        ("Read @a.py\n\n--- Attached Context ---\n\nprint()", "Read @a.py"),
        ("[Note: mine]\n\nWhy?", "[Note: mine]\n\nWhy?"),
    ],
)
def test_a_prompt_is_what_was_typed(stored, typed):
    assert typed_text(stored) == typed


def test_the_sources_and_marks_of_a_newer_schema(hermes, following):
    hermes.sql("ALTER TABLE messages ADD COLUMN display_kind")
    marked = [user(kind, at, display_kind=kind) for at, kind in enumerate(("hidden", "internal_notification"), 3)]
    hermes.start("mine", user("Count", 2), *marked, user(STEERING.strip(), 5, display_kind="steer"))
    for source in ("kanban", "oneshot"):
        hermes.start(source, user("Count", 2), source=source)
    board = following.catch_up()
    assert story(board.events("mine")) == ["prompt: Count", "other: internal_notification", "prompt: Use tabs"]
    assert [board.row(session)["agentId"] for session in ("mine", "kanban", "oneshot")] == [None, "kanban", "headless"]


def test_hermess_own_closing_words_say_how_the_turn_ended(hermes, following):
    hermes.start("interrupted", user("Go", 2), assistant("Operation interrupted.", 3))
    hermes.start("failed", user("Go", 2), assistant("I apologize, but I encountered repeated errors: 500", 3))
    hermes.start("done", user("Go", 2), assistant("Operation interrupted means Ctrl-C.", 3, finish_reason="stop"))
    board = following.catch_up()
    for outcome, row in board.rows().items():
        assert (row["outcome"], len(said(board.events(outcome)))) == (outcome, 2 if outcome == "done" else 1)


def test_only_an_exit_code_makes_a_command_pass(hermes, following):
    messages = [user("Go", 2)]
    for at, name in enumerate(("running", "polled", "announced"), 3):
        started = result(name, at, output="Background process started", session_id=name, exit_code=0)
        messages += [call(name, "terminal", at, command=name, background=True), started]
    steered = result("s", 9, output="no", exit_code=2)
    hermes.start(
        "s",
        *messages,
        call("p", "process", 7, action="wait", session_id="polled"),
        result("p", 7, status="exited", exit_code=0, output="3 passed"),
        user("[IMPORTANT: Background process announced exited (exit code 1).\nCommand: x\nOutput:\n1 failed]", 8),
        call("s", "terminal", 9, command="steered"),
        steered | {"content": steered["content"] + STEERING},
    )
    events = following.catch_up().events("s")
    assert {e["cmd"]: (e.get("ok"), e["facts"].get("detached"), e["detail"]) for e in events if "cmd" in e} == {
        "running": (None, True, "Background process started"),
        "polled": (True, False, "3 passed"),
        "announced": (False, False, "1 failed"),
        "steered": (False, None, "no"),
    }
    assert said(events) == ["Go", "Use tabs"]
