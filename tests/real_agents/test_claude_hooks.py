"""What the real Claude Code and the installed hook send, seen at a server that only records."""

import shutil
import sys
from collections import Counter

import pytest

from board.system.home import Home
from tests.install.connect.receiver import Receiver, spooled
from tests.real_agents.model import Reply
from tests.support import eventually

ONE_TOOL_RUN = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop", "SessionEnd"]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "the board's home")


@pytest.fixture
def receiver(claude, home, model):
    model.script["Greet"] = [Reply(calls=[("Bash", {"command": "echo hello"})]), Reply("Greeted.")]
    with Receiver() as receiver:
        claude.connect(receiver.url, home.root)
        yield receiver


def events(deliveries):
    return [each.payload["hook_event_name"] for each in sorted(deliveries, key=lambda each: each.facts["at"])]


def test_both_scopes_deliver_each_event_once(claude, receiver, home):
    claude.connect(receiver.url, home.root, "--scope", "project")
    run = claude.headless("Greet")
    assert (run.stdout, run.stderr) == ("Greeted.\n", "")
    assert Counter(events(receiver.deliveries)) == Counter(ONE_TOOL_RUN)


@pytest.mark.parametrize("variables", [{"BOARD_PORT": "0"}, {}], ids=["down", "silent"])
def test_a_headless_run_is_spooled_to_its_last_event(claude, receiver, home, variables):
    receiver.status = None
    run = claude.headless("Greet", **variables)
    assert (run.stdout, run.stderr) == ("Greeted.\n", "")
    assert Counter(events(spooled(home))) == Counter(ONE_TOOL_RUN)


def test_a_permission_request_is_timed_after_its_call(claude, receiver, model):
    model.script["Touch"] = [Reply(calls=[("Bash", {"command": f"touch {number}"})]) for number in range(8)]
    claude.headless("Touch")
    pair = ["PreToolUse", "PermissionRequest"]
    assert [event for event in events(receiver.deliveries) if event in pair] == pair * 8


def test_the_terminal_shows_nothing_when_the_boards_home_has_gone(claude, receiver, home):
    shutil.rmtree(home.root)
    terminal = claude.terminal()
    terminal.submit("Greet")
    terminal.wait_for("Greeted.")
    terminal.wait_for("for shortcuts")  # the turn is over
    assert "hook" not in terminal.screen().replace(str(claude.project), "").lower()
    assert receiver.deliveries == []


def test_each_event_names_its_own_agent_also_in_a_run_inside_another(claude, receiver, model):
    model.script["Delegate"] = [Reply(calls=[("Bash", {"command": "claude -p Greet"})]), Reply("Delegated.")]
    terminal = claude.terminal()
    terminal.submit("Delegate")
    terminal.wait_for("Delegated.")
    eventually(lambda: events(receiver.deliveries).count("Stop"), 2)
    outer = [each.facts for each in receiver.deliveries if each.payload["session_id"] == terminal.session]
    inner = [each.facts for each in receiver.deliveries if each.payload["session_id"] != terminal.session]
    assert {(facts["entrypoint"], int(facts["pid"]), facts["pane"], facts.get("nested")) for facts in outer} == {
        ("cli", terminal.pid, terminal.pane, None)
    }
    [(entrypoint, pid)] = {(facts["entrypoint"], int(facts["pid"])) for facts in inner}
    assert entrypoint == "sdk-cli"
    assert pid != terminal.pid
    if sys.platform == "linux":
        assert {facts["tty"] for facts in outer} == {terminal.tty}
        assert {facts["nested"] for facts in inner} == {"1"}
