"""Commands when something around them goes wrong: another port, a closed pipe, a suspended daemon, another system."""

import json
import os
import signal
import subprocess
import sys

import pytest

from board.cli.main import COMMANDS
from tests.support import BOARD


def test_connect_uses_this_homes_daemon_and_doctor_notices_a_hook_that_misses_it(daemon):
    del daemon.env["BOARD_URL"]
    early = daemon.cli("connect", "claude").stdout
    assert [
        words for words in (":26071", "No board is running", "--approvals", "board open") if words not in early
    ] == []
    doctor = daemon.start().cli("doctor")
    assert doctor.returncode == 1
    assert f"posts to http://127.0.0.1:26071, but this home's board is at {daemon.url}" in doctor.stdout
    again = daemon.cli("connect", "claude").stdout
    assert (f"posts to {daemon.url}" in again, "No board is running" in again) == (True, False)
    assert daemon.cli("doctor").returncode == 0


def test_output_into_a_closed_pipe_ends_quietly(board):
    board.post("s", "cart", detail="cart\n" * 9000, usage={"input": 5})
    for words in ("ls", "show s", "export s", "search cart", "usage", "tail s", "doctor", "connect claude --dry-run"):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run(
            [*BOARD, *words.split()], env=board.env, stdout=writing, stderr=subprocess.PIPE, text=True, timeout=60
        )
        os.close(writing)
        assert (words, done.stderr) == (words, "")


def test_a_suspended_daemon_is_named_and_not_waited_for(board):
    board.process.send_signal(signal.SIGSTOP)
    try:
        for words in (["ls"], ["post", "-s", "s"]):
            done = board.cli(*words)
            assert (done.returncode, f"kill -CONT {board.process.pid}" in done.stderr) == (1, True)
    finally:
        board.process.send_signal(signal.SIGCONT)


def test_an_export_holds_no_character_that_a_terminal_obeys(board):
    text = "a\x9b31m \x7f \u202eb é \x1b[2J"
    board.post("s", detail=text, title="t\x9b")
    printed = board.cli("export", "s", "--format", "jsonl").stdout
    assert printed.replace("\n", "").isprintable()
    assert json.loads(printed.splitlines()[1])["detail"] == text


def test_on_windows_every_command_points_to_wsl(daemon):
    as_windows = "import sys; from board.cli.main import main; sys.platform = 'win32'; main()"
    for words in ([], ["ls"], ["--help"]):
        done = subprocess.run(
            [sys.executable, "-c", as_windows, *words], env=daemon.env, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, "WSL" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.fresh_processes
def test_each_module_of_commands_loads_with_no_other_before_it(daemon):
    """A circle of imports can hide from the other tests, whose forks have every module already."""
    for command in {module: command for command, module in COMMANDS.items()}.values():
        done = daemon.cli(command, "--help")
        assert (done.returncode, done.stderr, f"Usage: board {command}" in done.stdout) == (0, "", True)
