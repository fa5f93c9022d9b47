"""`board connect --status-line`: the owner's own status line, the settings file, and what the board gets."""

import json
import os
import subprocess
import time

import pytest

from board.install.connect.health import connections
from board.system.home import Home
from tests.support import eventually

OWN = r"""cat; echo "it's é $0" >&2; wait; exit 3 # a comment"""
WITH_OWN = '{\r\n\t"statusLine": {"type": "command", "command": %s, "padding": 2}\r\n}' % json.dumps(OWN)  # noqa: UP031


def run_status_line(settings, payload):
    command = json.loads(settings.read_text())["statusLine"]["command"]
    done = subprocess.run(["/bin/sh", "-c", command], input=payload, capture_output=True, env={"PATH": os.defpath})
    return done.stdout, done.stderr, done.returncode


def findings():
    return [(one.level, one.text) for each in connections(Home.locate()) for one in each.findings]


@pytest.mark.parametrize("original", [None, "{ }", WITH_OWN])
def test_connecting_is_idempotent_and_disconnecting_restores_every_byte(command, settings, original):
    if original:
        settings.write_bytes(original.encode())
    command("connect", "claude", "--status-line")
    connected = settings.read_bytes()
    assert "already sends" in command("connect", "claude", "--status-line")
    command("connect", "claude")
    command("disconnect", "--dry-run")
    assert settings.read_bytes() == connected
    assert [level for level, _ in findings()] == ["ok"]
    command("disconnect")
    assert (settings.read_bytes().decode() if settings.exists() else None) == original


def test_the_owners_status_line_works_as_before_with_no_board(command, settings, user_home):
    settings.write_text(WITH_OWN)
    payload = b'{"session_id": "s", "name": "%s \\n $(id)"}\n\n'
    before = run_status_line(settings, payload)
    command("connect", "claude", "--status-line")
    assert run_status_line(settings, payload) == before
    assert (before[0], before[2], json.loads(settings.read_text())["statusLine"]["padding"]) == (payload, 3, 2)
    (user_home / ".agent-board/hooks/python").unlink()
    assert run_status_line(settings, payload) == before
    assert list((user_home / ".agent-board/spool").iterdir()) == []
    command("connect", "claude", "--no-status-line")
    assert json.loads(settings.read_text())["statusLine"]["command"] == OWN


def test_what_cannot_be_wrapped_is_refused_and_a_stray_wrapper_is_reported(command, settings, tmp_path):
    assert "for Claude Code alone" in command("connect", "codex", "--status-line", exit_code=1)
    assert "your user settings" in command("connect", "claude", "--status-line", "--scope", "project", exit_code=1)
    settings.write_text('{"statusLine": "date"}')
    assert '"statusLine" is not of the form' in command("connect", "claude", "--status-line", exit_code=1)
    settings.write_text(WITH_OWN)
    command("connect", "claude", "--status-line", "--home", tmp_path / "elsewhere")
    assert any(level == "problem" and "The status line does not run" in text for level, text in findings())
    command("connect", "claude")
    assert [level for level, _ in findings()] == ["ok"]


def test_the_board_stores_only_changes_and_the_session_stays_as_it_was(command, settings, daemon, monkeypatch):
    def payload(session, percent):
        limits = {"five_hour": {"used_percentage": percent, "resets_at": resets_at}}
        window = {"model": {"id": "claude-opus-4-6[1m]"}, "context_window": {"context_window_size": 1_000_000}}
        return {"session_id": session, "rate_limits": limits, **window}

    def send(given):
        return daemon.http.post("/hooks/claude/status-line", json=given).status_code

    def stored():
        return [path.read_bytes() for path in (daemon.sessions / "s.jsonl", daemon.home / "state/limits.jsonl")]

    def percents():
        return [limit["usedPercent"] for limit in daemon.get("/api/limits")["limits"]]

    resets_at = int(time.time()) + 3600
    (daemon.home / "config.toml").write_text("[budget]\nmonth = 1000")
    daemon.start("--no-follow")
    monkeypatch.setenv("BOARD_URL", daemon.url)
    command("connect", "claude", "--status-line")
    usage = {"input": 90_000, "model": "claude-opus-4-6"}
    daemon.post("s", kind="idle", id="1", source="claude", usage=usage, ts=time.time() - 60)
    before = daemon.row("s")
    assert run_status_line(settings, json.dumps(payload("s", 42)).encode()) == (b"", b"", 0)
    eventually(lambda: daemon.row("s"), before | {"context": {"used": 90_000, "window": 1_000_000}})
    assert (percents(), send(payload("busy", 56.99999999999999))) == ([42], 204)
    files = stored()
    assert {send(payload("s", 42)) for _ in range(20)} == {204}
    daemon.restart()
    assert (send(payload("s", 42)), percents(), stored(), list(daemon.rows())) == (204, [57], files, ["s"])
    assert [send([]) // 100, send({}) // 100] == [4, 4]
    shown = daemon.cli("usage").stdout
    assert "claude: 57% of the 5h limit used, resets " in shown
    assert " of a budget of $1,000.00." in shown
