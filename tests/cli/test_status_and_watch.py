"""`board status` and `board ls --watch`, the latter in a real tmux."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import BOARD, eventually

UNKNOWN = dict.fromkeys(("waiting", "working", "unseen", "costToday"))


def test_status_gives_the_counts_or_says_why_it_cannot(daemon):
    def status(*flags, **env):
        done = daemon.cli("status", *flags, env=env)
        return done.returncode, json.loads(done.stdout) if "--json" in flags else done.stdout.strip()

    assert (status(), status("--json")) == ((1, "board down"), (1, UNKNOWN))
    daemon.start("--require-token")
    daemon.http.headers.update(daemon.owner())
    assert status("--json", BOARD_URL="") == (0, {"waiting": 0, "working": 0, "unseen": 0, "costToday": 0})
    daemon.post("a", "#(touch x) %H", kind="wait", usage={"input": 9, "model": "homemade"})
    assert status("--json") == (0, {"waiting": 1, "working": 0, "unseen": 0, "costToday": None})
    assert status() == (0, "1 waiting, 0 working, 0 unseen, cost today unknown")
    daemon.post("b", usage={"input": 9, "cost": 1.5})
    assert status(f"--home={daemon.home}") == (0, "1 waiting, 1 working, 0 unseen, $1.50+ today")
    by_name = daemon.url.replace("127.0.0.1", "localhost")
    assert status("--home", "elsewhere", BOARD_URL=by_name) == (1, "board needs a token")

    imports = daemon.cli("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "board.cli.status_bar" in imports and not re.search(r"\| +(click|json|socket|http)$", imports, re.M)
    daemon.process.send_signal(signal.SIGSTOP)
    assert status() == (1, "board not answering")


@pytest.fixture
def tmux(board):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short

        def call(*arguments):
            command = ["tmux", "-u", "-f", "/dev/null", "-S", str(Path(folder, "s")), *arguments]
            return subprocess.run(command, env=board.env, capture_output=True, text=True).stdout

        yield call
        call("kill-server")


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_watch_follows_the_board_through_a_resize_and_a_restart(board, tmux):
    def shows(pattern):
        eventually(lambda: bool(re.search(pattern, screen := tmux("capture-pane", "-p"), re.S)) or screen)

    board.post("busy", "editing cart.py", name="Rook", title="[red]Cart[/red] \x1b]2;forged\x07\x1b[2J")
    watch = shlex.join([*BOARD, "ls", "--watch"])
    tmux("new-session", "-d", "-x", "100", "-y", "20", f"trap : INT; {watch}; echo left $?; stty -a; read line")
    shows(r"Working \(1\).*Rook +\[red\]Cart\[/red\] +editing cart.py")
    board.post("asks", "wants to run rm -rf build", kind="wait", name="Nell")
    shows(r"1 waiting, 1 working.*Needs you \(1\)\nwaiting +\d+s +Nell\s+wants to run rm -rf build.*Working")
    assert "forged" not in tmux("display", "-p", "#{pane_title}")

    board.send([{"session": f"s{number}", "kind": "edit", "summary": "漢字" * 50} for number in range(30)])
    tmux("resize-window", "-x", "44", "-y", "9")
    shows(r"^1 waiting, 31 working.*Nell +wants to run.*and \d+ more\n$")
    board.stop(signal.SIGKILL)
    shows(r"^STALE since .*: the board is down.*Nell")
    board.start().post("asks", "removed it")
    shows(r"^0 waiting, 32 working")

    tmux("resize-window", "-x", "100", "-y", "30", ";", "send-keys", "C-c")
    shows(r"left 0.* icanon .* echo ")
    assert tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
