"""A home with no daemon of its own posts to a board that goes away and comes back."""

import json
import signal
import subprocess
from contextlib import closing

import pytest

from board.client import Client, courier
from board.client.destination import Destination
from board.client.spooling import spool_events, spool_hook
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home
from tests.client.test_client import program, summaries
from tests.support import Daemon, eventually


@pytest.fixture
def second(tmp_path):
    with closing(Daemon(tmp_path / "second")) as second:
        HookCopy(Home(second.home)).install("http://127.0.0.1:0")
        yield second


def prompt(second, text, **variables):
    payload = {"session_id": "hooked", "hook_event_name": "UserPromptSubmit", "prompt": text}
    command = HookCopy(Home(second.home)).command("claude")
    subprocess.run(command, shell=True, input=json.dumps(payload), text=True, env=second.env | variables, check=True)


def waiting(second):
    return list(second.home.glob("spool/0*"))


def logged(board, session):
    """The summaries in order of arrival. The API would sort them by time."""
    return [json.loads(line)["summary"] for line in (board.sessions / f"{session}.jsonl").read_text().splitlines()]


def test_nothing_is_lost_doubled_or_taken_by_another_board(daemon, second):
    token = daemon.cli("token", "create", "laptop", "--scope", "post").stdout.strip()
    daemon.http.headers["Authorization"] = (
        "Bearer " + daemon.cli("token", "create", "me", "--scope", "read").stdout.strip()
    )
    remote = {"BOARD_URL": daemon.url, "BOARD_TOKEN": token}

    def work(text):
        prompt(second, text, **remote)
        source = (
            f"import _socket; _socket.gethostname = lambda: 'laptop'; Client().session('s').event('edit', {text!r})"
        )
        done = program(second, source, **remote)
        assert (done.returncode, done.stderr) == (0, "")

    daemon.start("--require-token")
    work("one")
    eventually(lambda: waiting(second), [])
    daemon.stop()
    work("two")
    work("two")
    work("three")
    assert not any(token.encode() in path.read_bytes() for path in second.home.rglob("*") if path.is_file())
    copies = {path: path.read_bytes() for path in waiting(second)}
    assert second.start().rows() == {}
    assert daemon.url in second.cli("doctor").stdout
    second.stop()

    daemon.start()
    eventually(lambda: waiting(second), [])  # though every sender has long exited
    for path, content in copies.items():  # as if the replies had been lost
        path.write_bytes(content)
    work("four")
    eventually(lambda: waiting(second), [])
    texts = ["one", "two", "two", "three", "four"]
    assert logged(daemon, "hooked") == texts
    assert logged(daemon, "s") == [summary for text in texts for summary in ("Session started", text)]
    assert (daemon.row("s")["host"], daemon.row("s")["status"]) == ("laptop", "working")


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_forwarded_port_with_no_token_is_known_by_its_answer(daemon, second, is_slow):
    prompt(second, "before it ever answered", BOARD_URL=daemon.url)
    prompt(second, "for another address")
    daemon.start()
    if is_slow:
        daemon.process.send_signal(signal.SIGSTOP)
    prompt(second, "answered", BOARD_URL=daemon.url)
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: summaries(daemon, "hooked"), ["before it ever answered", "answered"])
    daemon.stop()
    prompt(second, "forward is down", BOARD_URL=daemon.url)

    # This home's own board takes over the same port.
    second.port, second.http.base_url, second.env["BOARD_URL"] = daemon.port, daemon.url, daemon.url
    second.start().stop()
    prompt(second, "own board is down")
    second.start()
    with Client(daemon.url, home=second.home) as client:
        client.session("s")
    assert summaries(second, "hooked") == ["for another address", "own board is down"]
    assert [path.suffix for path in waiting(second)] == [".away"]


def test_what_a_board_will_never_take_is_set_aside_and_old_files_are_read(board, second):
    to = Destination(str(second.home), board.url, "")
    spool_hook(to, 1, "nonesuch", "at=1", b"{}")
    spool_events(to, 2, [b'{"session": "s", "summary": "%d", "duration": %d}' % (n, n) for n in (1, -1, 2)])
    courier.forward(to)
    assert summaries(board, "s") == ["1", "2"]
    assert [path.suffix for path in waiting(second)] == [".refused", ".refused"]

    payload = {"session_id": "old", "hook_event_name": "UserPromptSubmit", "prompt": "no address"}
    (second.home / "old").write_text("1 claude at=1700000000.5\n" + json.dumps(payload))
    (second.home / "old").rename(board.home / "spool/00001700000000500000-7.hook")
    eventually(lambda: summaries(board, "old"), ["no address"])
