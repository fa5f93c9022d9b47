"""Notifications reach a real ntfy server, each once."""

import time

import pytest

from tests.real_agents.model import Reply
from tests.real_agents.ntfy import TOPIC
from tests.support import eventually


def problems(board):
    return [finding["text"] for finding in board.get("/api/doctor")["findings"] if finding["level"] == "problem"]


def settle(board, ntfy, session):
    """Whatever was owed before this failure has been sent once the failure has."""
    board.post(session, "the last straw", "error")
    eventually(lambda: ntfy.times_told(session), 1, seconds=60)


def test_each_wait_reaches_ntfy_once_through_an_outage_and_kills(daemon, ntfy):
    (daemon.home / "config.toml").write_text('[server]\npublic_url = "https://board.test"\n' + ntfy.settings())
    assert daemon.cli("notify", "test").stdout == "sent    Target 1 (ntfy)\n"
    board = daemon.start()
    board.post("first", "wants to run make\r\nX-Priority: 5", "wait", name="Nell", cwd="/srv/shop", branch="main")
    eventually(lambda: ntfy.times_told("first"), 1)
    message = ntfy.messages()[-1]
    assert (message["title"], message["click"]) == ("Needs you", "https://board.test/s/first")
    assert message["message"].startswith("Nell in shop on main, since ")
    assert not message.keys() & {"priority", "icon", "content_type"}

    time.sleep(1)  # the daemon hears that ntfy has the message only after this test does
    ntfy.close()
    for session in ("second", "third", "answered"):
        board.post(session, "wants to run make", "wait")
    eventually(lambda: len(problems(board)), 1)
    assert "Target 1 (ntfy)" in problems(board)[0] and "cannot be reached" in problems(board)[0]
    board.post("answered", "make", "command")
    board.stop(9)
    ntfy.start()
    board.start()
    eventually(lambda: ntfy.messages()[-1]["title"], "2 notifications")
    time.sleep(1)
    settle(board.restart(kill=True), ntfy, "last")
    assert [ntfy.times_told(session) for session in ("first", "second", "third", "answered")] == [1, 1, 1, 0]
    assert problems(board) == [] and TOPIC not in board.output()


@pytest.mark.parametrize("hooks", [None, (), ("--approvals",)], ids=["no hooks", "hooks", "approvals"])
def test_each_real_dialog_is_told_once(daemon, ntfy, claude, model, hooks):
    (daemon.home / "config.toml").write_text(ntfy.settings() + 'on = ["waiting", "done", "failed"]\n')
    board = daemon.start()
    if hooks is not None:
        claude.connect(board.url, board.home, *hooks)
    calls = [Reply(calls=[("Bash", {"command": f"touch {name}"})]) for name in ("one", "two")]
    model.script["Make two files"] = [*calls, Reply("Both are there.")]
    terminal = claude.terminal()
    terminal.submit("Make two files")
    eventually(lambda: ntfy.times_told(terminal.session), 1, seconds=60)
    time.sleep(8)  # the CLI tells of the same dialog again after six seconds
    settle(board.restart(kill=True), ntfy, "marker")
    assert ntfy.times_told(terminal.session) == 1
    terminal.press("Enter")
    eventually(lambda: ntfy.times_told(terminal.session), 2, seconds=60)
    terminal.press("Enter")
    eventually(lambda: ntfy.times_told(terminal.session), 3, seconds=60)
    settle(board, ntfy, "last")
    told = [message for message in ntfy.messages() if terminal.session in message["message"]]
    assert [message["title"] for message in told] == ["Needs you", "Needs you", "Done"]
    assert "touch two" in told[1]["message"] and "Both are there." in told[2]["message"]
