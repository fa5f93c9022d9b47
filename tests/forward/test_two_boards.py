"""Two real daemons that forward to each other, set up by the real command."""

import contextlib
import json
import signal
import subprocess
import sys

from board.store.tokens import Tokens
from board.system.home import Home
from tests.support import Daemon, eventually, files_holding


def forward(sender, receiver, token, *options):
    return sender.cli("forward", receiver.url, *options, env={"BOARD_TOKEN": token})


def theirs(board):
    return {row["label"]: (row["status"], row["count"]) for row in board.rows().values() if row["owner"]}


def test_two_boards_copy_each_other_through_kills_and_do_not_echo(daemon, tmp_path):
    with contextlib.closing(Daemon(tmp_path / "laptop")) as laptop:
        box = daemon.start("--no-follow")
        laptop.start("--no-follow")
        box_token, laptop_token = (
            Tokens(Home(one.home).state).create(name, ["post"]) for one, name in ((laptop, "box"), (box, "ann"))
        )
        box.post("build", "Run the migration?", kind="wait")
        laptop.post("notes", "a private wish", kind="prompt")
        assert "a board cannot forward to itself" in forward(box, box, laptop_token).stderr
        assert forward(box, laptop, box_token, "--share", "all").stdout.endswith(f"{laptop.url} as box.\n")
        assert forward(laptop, box, laptop_token).returncode == 0
        eventually(
            lambda: (theirs(laptop), theirs(box)), ({"box · build": ("waiting", 1)}, {"ann · notes": ("working", 1)})
        )

        laptop.stop(signal.SIGKILL)
        box.post("build", "Migrated", kind="end")
        eventually(lambda: any("is 1 session behind" in one["text"] for one in box.get("/api/doctor")["findings"]))
        box.restart(kill=True)
        laptop.start()
        eventually(
            lambda: (theirs(laptop), theirs(box)), ({"box · build": ("ended", 2)}, {"ann · notes": ("working", 1)})
        )
        status = json.loads(box.cli("forward", "--json").stdout)
        assert (status["owner"], status["behind"], status["failure"]) == ("box", 0, None)
        assert (len(box.rows()), len(laptop.rows()), list(files_holding(box.home, "private"))) == (2, 2, [])
        assert box_token not in box.output() + json.dumps(box.get("/api/doctor"))


def test_a_board_that_does_not_forward_imports_no_sender():
    code = "import sys, board.web.app; print([one for one in ('board.forward', 'httpx2') if one in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
