"""The hook as release ac096da installed it, and the spool files that it wrote, work with today's daemon.

The fixtures were made by that release's `board connect`, hook and Python client. In them, `/BOARD_HOME` stands for the
board's home and `http://BOARD_URL` for its address.
"""

import json
import shutil
import subprocess
import sys

import pytest

from board.install.connect.hook_copy import HookCopy
from board.system.home import Home
from tests.support import FIXTURES, eventually
from tests.web.access.agent import Agent, printed

RELEASE = FIXTURES / "releases/ac096da"
SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
PROMPT_EVENTS = {"claude": "UserPromptSubmit", "codex": "UserPromptSubmit", "gemini": "BeforeAgent"}


def install_old_hook(daemon):
    def restore(fixture, path):
        path.parent.mkdir(exist_ok=True)
        text = (RELEASE / fixture).read_text(encoding="utf-8")
        text = text.replace("/BOARD_HOME", str(daemon.home)).replace("http://BOARD_URL", daemon.url)
        path.write_text(text, encoding="utf-8")

    restore("hook.py.txt", daemon.home / "hooks/hook.py")
    (daemon.home / "hooks/python").unlink(missing_ok=True)
    (daemon.home / "hooks/python").symlink_to(sys.executable)
    for cli, path in SETTINGS.items():
        restore(f"{cli}-settings.json", daemon.user_home / path)


@pytest.fixture
def connected(daemon, tmp_path):
    """A board that is not started yet, with the old hook, and with no agent CLI on its PATH."""
    daemon.env["PATH"] = str(tmp_path)
    install_old_hook(daemon)
    return daemon


def prompt(daemon, cli, text):
    """Runs the command that the release wrote into the CLI's settings."""
    event = PROMPT_EVENTS[cli]
    [group] = json.loads((daemon.user_home / SETTINGS[cli]).read_text())["hooks"][event]
    payload = json.dumps({"session_id": "s", "hook_event_name": event, "prompt": text, "turn_id": text})
    environment = {"BOARD_AGENT_NAME": "Nell", "BOARD_TASK": "45-cart.md"}
    subprocess.run(group["hooks"][0]["command"], shell=True, input=payload, text=True, env=environment, check=True)


def prompts(daemon, session):
    return [event["summary"] for event in daemon.events(session) if event["kind"] == "prompt"]


@pytest.mark.parametrize("cli", SETTINGS)
def test_it_delivers_through_the_spool_and_live(connected, cli):
    prompt(connected, cli, "while down")
    assert len(list(connected.home.glob("spool/*.hook"))) == 1
    connected.start("--require-token")  # so the hook has to find its token in the daemon's key file
    connected.http.headers.update(connected.owner())
    assert prompts(connected, "s") == ["while down"]

    # Without a usable spool, only a live delivery can arrive.
    shutil.rmtree(connected.home / "spool")
    (connected.home / "spool").touch()
    # On a busy machine the hook may give up before the daemon answers, so the prompt is repeated.
    eventually(lambda: prompt(connected, cli, "live") or "live" in prompts(connected, "s"))
    assert (connected.row("s")["label"], connected.row("s")["source"]) == ("Nell · #45", cli)


def test_it_passes_on_the_owners_answer(board):
    agent = Agent(board, "s")
    install_old_hook(board)
    hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": "make"}})
    eventually(lambda: len(board.get("/api/approvals")["approvals"]), 1)
    [question] = board.get("/api/approvals")["approvals"]
    board.http.post(f"/api/approvals/{question['id']}", json={"decision": "allow"}, headers=board.owner())
    assert printed(hook)["behavior"] == "allow"


def test_its_spool_files_deliver(daemon):
    shutil.copytree(RELEASE / "spool", daemon.home / "spool")
    daemon.start()
    for cli in SETTINGS:
        assert (prompts(daemon, f"{cli}-1"), daemon.row(f"{cli}-1")["label"]) == (["Fix the cart"], "Nell · #45")
    assert [event["summary"] for event in daemon.events("python-1")] == ["Session started", "cart.py", "Session ended"]
    assert daemon.row("python-1")["label"] == "Reed"
    assert list(daemon.home.glob("spool/0*")) == []


def test_doctor_accepts_it_and_connect_replaces_it_without_touching_the_settings(connected):
    def about_the_hook():
        findings = json.loads(connected.cli("doctor", "--json").stdout)["findings"]
        return [(finding["level"], finding["mend"]) for finding in findings if "hook.py" in finding["text"]]

    assert about_the_hook() == [("note", f"Run `board connect {cli}`.") for cli in SETTINGS]
    for cli in SETTINGS:
        assert "already connected" in connected.cli("connect", cli).stdout
    assert (about_the_hook(), HookCopy(Home(connected.home)).condition()) == ([], "current")
