"""Real sender processes, and a real daemon, against sinks on loopback."""

import asyncio
import json
import os
import sys

import psutil
import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook

from board.cli.main import main
from board.notify import targets
from board.notify.messages import Message
from board.notify.sender import desktop_command
from board.system.config import ConfigError, load_config
from board.system.notify_settings import Notify
from tests.support import eventually, files_holding

SECRET = "whsec_c2VjcmV0IHNpZ25pbmcga2V5IG9mIHRoZSB0ZXN0"
HIDDEN = "private-part"


def tables(*lines):
    return "".join(f"[[notify]]\nafter_seconds = 0\n{line}\n" for line in lines)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (tables(""), "exactly one of"),
        (tables(f'url = "ntfy://{HIDDEN}"\ndesktop = true'), "exactly one of"),
        (tables("desktop = true", f'url = "ntfy.sh/{HIDDEN}"'), r"Apprise URL.*notify\[1\]"),
        (tables(f'webhook = "ftp://host/{HIDDEN}"'), "https://host/path"),
        (tables(f'webhook = "https://host:{HIDDEN}/"'), "https://host/path"),
        (tables(f'webhook = "https://host/"\nsecret = "{HIDDEN}"'), "base64"),
        (tables(f'desktop = true\nsecret = "{SECRET}"'), "only a webhook"),
        (tables(f'command = "curl {HIDDEN}"'), r"array.*notify\[0\].command"),
        (tables("command = []"), "a program"),
        (tables('desktop = true\non = ["blocked"]'), "blocked"),
        (f'[notify]\nurl = "ntfy://{HIDDEN}"', "double brackets"),
    ],
)
def test_a_bad_setting_is_named_and_never_quoted(tmp_path, text, said):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=said) as refusal:
        load_config(tmp_path / "config.toml")
    assert HIDDEN not in str(refusal.value)


def test_the_test_command_says_how_each_target_went(tmp_path, sink, monkeypatch):
    desktop = tmp_path / ("osascript" if sys.platform == "darwin" else "notify-send")
    desktop.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/shown\n')
    desktop.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    outcomes = {
        f'url = "json://{sink.address}/ok/{HIDDEN}"': "sent    Target 1 (json)",
        f'url = "json://{sink.address}/redirect/{HIDDEN}"': "307, and redirects are not followed",
        f'webhook = "http://{sink.address}/redirect/{HIDDEN}"': "307, and redirects are not followed",
        f'url = "nosuch://{HIDDEN}"': "Apprise does not take this URL",
        f'command = ["sh", "-c", "echo {HIDDEN} >&2; exit 3"]': "failed  Target 5 (command): it exited with status 3.",
        f'command = ["{HIDDEN}"]': "not found",
        "desktop = true": "sent    Target 7 (desktop)",
    }
    (tmp_path / "config.toml").write_text(tables(*outcomes))
    result = CliRunner().invoke(main, ["notify", "test", "--home", str(tmp_path)])
    assert result.exit_code == 1 and HIDDEN not in result.output
    for line, outcome in zip(result.output.splitlines(), outcomes.values(), strict=True):
        assert outcome in line
    assert sink.got("/ok")[0]["title"] == "Test" and sink.got("/elsewhere") == []
    assert "-- Test The board's" in (tmp_path / "shown").read_text()


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path, monkeypatch):
    pid_file = tmp_path / "pid"
    [target] = targets.targets_of([Notify(command=("sh", "-c", f"sleep 600 & echo $! > {pid_file}; wait"))])
    monkeypatch.setattr(targets, "TIMEOUT_SECONDS", 0.01)

    async def send_and_wait_for_the_child():
        async with targets.sending_to(target) as send:
            with pytest.raises(targets.NotSent, match="did not answer"):
                await send(Message("id", "test", "Test", "", ""))
            eventually(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))

    asyncio.run(send_and_wait_for_the_child())
    eventually(lambda: is_gone(int(pid_file.read_text())))


def test_an_agents_words_reach_the_desktop_only_as_an_escaped_last_argument():
    words = r'-u critical" & do shell script "x <a href="y">\074b'
    assert desktop_command("osascript", "Failed", words)[-3:] == ["--", "Failed", words]
    assert not any("shell" in word for word in desktop_command("osascript", "Failed", words)[:-1])
    escaped = r'-u critical" &amp; do shell script "x &lt;a href="y"&gt;\\074b'
    assert desktop_command("notify-send", "Failed", words)[-3:] == ["--", "Failed", escaped]


def test_a_daemon_serves_each_target_by_itself_and_across_a_kill(daemon, sink, tmp_path):
    read, pid_file = tmp_path / "read", tmp_path / "pid"
    settings = tables(
        f'webhook = "http://{sink.address}/hang/{HIDDEN}"',
        f'webhook = "http://{sink.address}/fail/{HIDDEN}"',
        f'webhook = "http://{sink.address}/ok/{HIDDEN}"\nsecret = "{SECRET}"',
        f'command = ["sh", "-c", "cat >> {read}"]',
        f'command = ["sh", "-c", "echo $$ > {pid_file}; exec sleep 600"]',
    )
    (daemon.home / "config.toml").write_text(settings)
    board = daemon.start("--no-follow")
    board.http.post("/api/events?merge=true", json={"session": "imported", "kind": "error"}).raise_for_status()
    board.post("s", "wants to run $(touch made); `touch made`", "wait")
    eventually(lambda: len(sink.got("/fail")) > 1 and all((sink.got("/hang"), sink.got("/ok"), read.exists())))
    [(_, headers, body)] = [request for request in sink.requests if request[0].startswith("/ok")]
    told = Webhook(SECRET).verify(body, headers)
    assert list(told) == ["id", "type", "text", "link", "session"]
    assert (headers["webhook-id"], told["link"], told["session"]) == (told["id"], f"{board.url}/s/s", board.row("s"))
    assert "`touch made`" in json.loads(read.read_text())["text"] and not (board.user_home / "made").exists()
    shown = [json.dumps(board.get("/api/doctor")), board.http.get("/ui/board").text, board.output()]
    assert all("Target 2 (webhook)" in text and "it answered 500" in text and HIDDEN not in text for text in shown)
    assert files_holding(board.home, HIDDEN) == [board.home / "config.toml"]

    hanging = int(pid_file.read_text())
    board.stop(9)
    eventually(lambda: is_gone(hanging))
    sink.is_mended = True
    board.start()
    board.post("last", "overloaded", "error")
    eventually(lambda: [sink.got(path)[-1]["type"] for path in ("/ok", "/fail")], ["failed", "failed"])
    assert [one["session"]["id"] for one in sink.got("/ok")] == ["s", "last"]
    assert {one["id"] for one in sink.got("/fail")[:-1]} == {told["id"]}
    assert "Target 2" not in board.http.get("/ui/board").text
    hanging = int(pid_file.read_text())
    board.stop()
    eventually(lambda: is_gone(hanging))


def test_with_no_target_the_daemon_opens_no_connection_and_imports_no_sender(daemon, tmp_path):
    """The audit hook sees Python's own sockets and look-ups, and psutil sees those of the event loop."""
    audited = tmp_path / "audited"
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, details):\n"
        "    if event == 'import' or event in ('socket.connect', 'socket.sendto', 'socket.getaddrinfo'):\n"
        "        print(event, details[0] if event == 'import' else details[:2], file=log, flush=True)\n"
        f"log = open({str(audited)!r}, 'a')\n"
        "sys.addaudithook(note)\n"
    )
    daemon.env["PYTHONPATH"] = str(tmp_path)
    board = daemon.start()
    for kind in ("wait", "error", "report"):
        board.post(kind, kind=kind, model="gpt-5", usage={"input": 10})
    assert board.http.get("/").is_success and board.get("/api/doctor")
    process = psutil.Process(board.process.pid)
    sockets = [one for each in (process, *process.children(recursive=True)) for one in each.net_connections()]
    assert {tuple(one.laddr) for one in sockets} == {("127.0.0.1", board.port)}
    board.stop()
    lines = audited.read_text().splitlines()
    assert {line for line in lines if line.startswith("socket")} == {f"socket.getaddrinfo ('127.0.0.1', {board.port})"}
    assert "import board.daemon" in lines
    assert [
        line for line in lines if line.startswith(("import board.notify", "import apprise", "import requests"))
    ] == []
