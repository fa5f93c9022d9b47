"""Connecting an agent whose hooks are files of the board's own."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from board.agents.shared.hook_files import HookFiles
from board.install.connect.agent_cli import CLIS, FilesCli
from board.install.connect.health import connections
from board.system.home import Home
from tests.support import eventually

NODE = shutil.which("node")


def executables(calls):
    return {event: f"#!/bin/sh\n{calls.shell(event)}\n" for event in ("Start", "Stop")}


@pytest.fixture
def describe(monkeypatch, user_home):
    """Puts an invented agent in the place of a known one, since the commands' choices of name are fixed."""

    def describe(contents=executables, **more):
        hooks = HookFiles(lambda: user_home / ".acme/agent", "hooks", contents, executable=True, **more)
        monkeypatch.setitem(CLIS, "gemini", FilesCli("gemini", "Acme", hooks))
        return user_home / ".acme/agent/hooks"

    return describe


def findings():
    return [finding.text for each in connections(Home.locate()) for finding in each.findings]


def spooled():
    files = [path.read_text().split("\n", 1) for path in sorted(Home.locate().spool.glob("[0-9]*.hook"))]
    return [(dict(parse_qsl(header.split(" ")[2])), json.loads(payload)) for header, payload in files]


@pytest.mark.parametrize("existing", ["", ".acme", ".acme/agent/hooks"])
def test_an_upgrade_renews_the_files_and_disconnect_removes_only_what_connect_made(
    describe, command, user_home, existing
):
    folder = describe()
    (user_home / existing).mkdir(parents=True, exist_ok=True)
    before = sorted(user_home.glob(".acme/**"))
    assert "+#!/bin/sh" in command("connect", "gemini", "--dry-run")
    assert sorted(user_home.glob(".acme/**")) == before
    command("connect", "gemini")
    assert "already connected" in command("connect", "gemini")
    assert findings() == []

    describe(lambda calls: {"Stop": f"#!/bin/sh\n\n{calls.shell('Stop')}\n", "End": calls.shell("End")})
    assert len(findings()) == 3
    command("connect", "gemini")
    assert (sorted(path.name for path in folder.iterdir()), findings()) == (["End", "Stop"], [])

    command("disconnect", "gemini", "--dry-run")
    assert (folder / "End").exists()
    command("disconnect")
    assert sorted(user_home.glob(".acme/**")) == before
    assert not list(folder.glob("*"))


def test_a_file_of_the_users_is_left_and_named(describe, command):
    folder = describe()
    folder.mkdir(parents=True)
    (folder / "Start").write_text("mine")
    assert f"{folder}/Start is not the board's" in command("connect", "gemini")
    edited = (folder / "Stop").read_text() + "# mine\n"
    (folder / "Stop").write_text(edited)
    assert [text.split(",")[0] for text in findings()] == [
        f"{folder}/Start is not the board's",
        f"{folder}/Stop was edited",
    ]
    assert "move that away" in command("connect", "gemini", exit_code=1)
    assert f"{folder}/Stop was edited" in command("disconnect", "gemini")
    assert [(folder / name).read_text() for name in ("Start", "Stop")] == ["mine", edited]


def test_scopes(describe, command):
    describe()
    assert "no hooks from a project" in command("connect", "gemini", "--scope", "project", exit_code=1)
    describe(project_folder=".acme")
    command("connect", "gemini", "--scope", "project")
    assert Path(".acme/hooks/Stop").is_file()
    assert "each event twice" in command("connect", "gemini", exit_code=1)
    command("disconnect", "gemini")
    assert not Path(".acme").exists()


@pytest.fixture
def board_is_down(monkeypatch):
    """The port is held and not listened on, so the hook is refused and spools."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("BOARD_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        yield


def test_an_executable_reports_its_event_and_its_parent(describe, command, board_is_down):
    folder = describe()
    command("connect", "gemini")
    done = subprocess.run([folder / "Stop"], input=b'{"a": 1}', capture_output=True, timeout=20)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    [(context, payload)] = spooled()
    assert (context["event"], context["pid"], payload) == ("Stop", str(os.getpid()), {"a": 1})


@pytest.mark.skipif(not NODE, reason="needs Node")
@pytest.mark.parametrize("ending", ["", "process.exit(0);"])
def test_a_plugins_payloads_arrive_in_order_after_the_agent_has_gone(describe, command, board_is_down, ending):
    script = "const loop = {}; loop.loop = loop; sendToBoard(loop);"
    script += f"for (let n = 0; n < 30; n++) sendToBoard({{n, pid: process.pid, text: 'é\\n'}}); {ending}"
    plugin = describe(lambda calls: {"board.mjs": calls.javascript + script}) / "board.mjs"
    command("connect", "gemini")

    def run():
        done = subprocess.run([NODE, plugin], capture_output=True, timeout=9)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    run()
    eventually(lambda: len(spooled()) == 30)
    assert [payload["n"] for _, payload in spooled()] == list(range(30))
    assert all(context["pid"] == str(payload["pid"]) and payload["text"] == "é\n" for context, payload in spooled())
    shutil.rmtree(Home.locate().root / "hooks")
    run()
