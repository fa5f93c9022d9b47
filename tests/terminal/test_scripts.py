"""A plain script can be the agent: it may read lines, echo nothing, work through children, or name no process."""

import shlex
import sys
import time

import pytest

from tests.support import BOARD, eventually
from tests.terminal.panes import Owner, needs_tmux, refusal

pytestmark = needs_tmux
PYTHON = f"exec {shlex.quote(sys.executable)} -S -c"
RED = r"printf '\033[31m> Go on?\033[0m '"


@pytest.fixture(scope="module")
def board(replying_board):
    return replying_board


def start(board, tmux, script, kind="wait"):
    """The script runs in a new window, in a folder where `typed` is what it has read."""
    pane, pid = open_window(tmux, "sh", "-c", script, "-i")
    eventually(lambda: "Go on?" in tmux("capture-pane", "-p", "-t", pane))
    board.post(f"script-{pid}", kind=kind, facts={"process": {"pid": int(pid), "seen": time.time()}})
    return Owner(board, f"script-{pid}", tmux.folder)


def open_window(tmux, *command):
    return tmux("new-window", "-d", "-c", str(tmux.folder), "-P", "-F", "#{pane_id} #{pane_pid}", *command).split()


@pytest.mark.parametrize(
    ("script", "kind", "ending"),
    [
        (f"stty -echo; {RED}; cat > typed; true", "wait", "\n"),
        (f"stty raw -echo; {RED}; exec cat > typed", "idle", "\r"),
        (f'{RED}; read -r line; echo "$line" > typed; read -r line', "edit", "\n"),
        (
            f"{PYTHON} \"import subprocess; subprocess.Popen('exec sleep 60', shell=True);"
            " print(input('Go on?'), file=open('typed', 'w'), flush=True); input()\"",
            "wait",
            "\n",
        ),
    ],
    ids=["its child reads a password", "raw with no echo", "counted as working", "with a helper"],
)
def test_text_and_enter_arrive(board, tmux, script, kind, ending):
    owner = start(board, tmux, script, kind)
    assert owner.keys(text="yes please", enter=True).json() == {"ok": True}
    eventually(lambda: owner.typed, f"yes please{ending}")


def test_a_script_can_hand_its_process_to_the_agent_but_not_under_a_mark(board, tmux):
    owner = start(board, tmux, f"{RED}; read -r line; exec cat > typed")
    mark = owner.screen()["mark"]
    tmux("send-keys", "-t", "work:1", "Enter")
    eventually(lambda: tmux("display", "-p", "-t", "work:1", "#{pane_current_command}"), "cat")
    assert "now runs cat" in refusal(owner.keys(mark, key="Enter"))
    assert owner.keys(key="Enter").status_code == 200


def test_a_line_that_a_working_agent_does_not_read_is_not_left_for_the_shell(board, tmux):
    owner = start(board, tmux, f"{RED}; until [ -e over ]; do sleep 0.05; done; cat > typed", "edit")
    assert "taken back" in refusal(owner.keys(text="rm -rf build", enter=True))
    (tmux.folder / "over").touch()
    tmux("send-keys", "-t", "work:1", "ls", "Enter")
    eventually(lambda: owner.typed, "ls\n")


def test_board_run_gives_its_pane_to_its_own_row_and_to_a_session_that_its_command_posts(board, tmux):
    run = ["env", f"BOARD_URL={board.url}", f"HOME={board.user_home}", *BOARD, "run", "--agent", "ran", "--"]
    pane, _ = open_window(tmux, *run, "timeout", "--foreground", "60", "sh", "-c", "cat > typed; true")
    eventually(lambda: [(row["tmux"] or {}).get("pane") for row in board.rows(agent="ran").values()], [pane])
    placeholder = Owner(board, *board.rows(agent="ran"), tmux.folder)
    assert placeholder.call("POST", "jump").json()["tmux"]["pane"] == pane
    assert placeholder.keys(text="one", enter=True).status_code == 200

    board.post("posted", kind="wait", agent="ran")
    board.post("older", kind="wait", agent="ran", ts=time.time() - 600)
    board.post("older", kind="wait")
    assert "no running process" in refusal(Owner(board, "older", tmux.folder).call("POST", "jump"))
    assert Owner(board, "posted", tmux.folder).keys(text="two", enter=True).status_code == 200
    eventually(lambda: placeholder.typed, "one\ntwo\n")
    assert board.row(placeholder.id)["status"] == "working"
    tmux("send-keys", "-t", pane, "C-d")
    eventually(lambda: board.row(placeholder.id)["outcome"], "done")
