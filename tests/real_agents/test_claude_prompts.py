"""What a person types into the real Claude Code's terminal shows once, and nothing else shows as theirs."""

import pytest

from tests.real_agents.model import Reply
from tests.support import eventually


@pytest.mark.parametrize("has_hooks", [False, True], ids=["transcript alone", "with hooks"])
def test_a_prompt_typed_mid_turn_a_rewind_and_a_goal(claude, model, board, has_hooks):
    if has_hooks:
        claude.connect(board.url, board.home)
    long_output = {"command": "echo {1..9000} wombat"}
    model.script["Build it"] = [Reply(calls=[("Bash", long_output)], delay=4), Reply("Built.")]
    model.script["and for arm"] = [Reply("Built.")]
    model.script["Drop the table"] = [Reply("Dropped.")]
    terminal = claude.terminal()

    def said():
        events = board.events(terminal.session)
        return [event["summary"] for event in events if event["kind"] == "prompt" or event["id"].startswith("rewind")]

    terminal.submit("Build it")
    terminal.submit("and for arm")
    eventually(lambda: "Built." in (screen := terminal.screen()) or "Do you want to" in screen, seconds=40)
    terminal.press("Enter")
    terminal.wait_for("Built.")
    terminal.submit("Drop the table")
    terminal.wait_for("Dropped.")
    terminal.submit("/rewind")
    terminal.wait_for("(current)")
    for key in ("Up", "Enter", "Enter"):
        terminal.press(key)
    eventually(lambda: "Rewind" not in (screen := terminal.screen()) or screen)
    terminal.press("C-u")
    terminal.submit("/goal All is built")
    expected = ["Build it", "and for arm", "Drop the table", "Went back to an earlier point", "/goal All is built"]
    eventually(said, expected)
    [call] = [event for event in board.events(terminal.session) if "cmd" in event and event["kind"] != "wait"]
    assert call["detail"].rstrip().endswith("9000 wombat")
