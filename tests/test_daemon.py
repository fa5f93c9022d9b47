import json
import resource
import signal
import socket
import subprocess
import time

import psutil
import pytest


def assert_refused_whole_then_recovers(board, fail, mend):
    board.post("old", "kept", name="Nell")
    before = board.rows(), {path.name: path.read_bytes() for path in board.sessions.iterdir()}
    batch = [{"session": "old", "model": "m"}, {"session": "new"}, *[{"session": "big", "detail": "x " * 30_000}] * 80]
    fail()
    reply = board.http.post("/api/events", json=batch)
    assert (reply.status_code, reply.json()["ok"]) == (507, False)
    assert "nothing of it was kept" in reply.json()["detail"]
    assert (board.rows(), {path.name: path.read_bytes() for path in board.sessions.iterdir()}) == before
    mend()
    assert board.send(batch)["accepted"] == 82
    counts = {session: (row["count"], row["warnings"]) for session, row in board.restart(kill=True).rows().items()}
    assert counts == {"old": (2, []), "new": (1, []), "big": (80, [])}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_write_that_fails_half_way_is_a_507(board):
    assert_refused_whole_then_recovers(board, lambda: board.limit_files(1 << 20), board.limit_files)


@pytest.mark.parametrize(("broken", "mended"), [("size=1m", "size=32m"), ("ro", "rw")])
def test_a_full_or_read_only_disk_is_a_507(daemon, broken, mended):
    def mount(*arguments):
        return subprocess.run(["mount", *arguments, daemon.sessions], capture_output=True).returncode

    if mount("-t", "tmpfs", "-o", "size=32m", "tmpfs") != 0:
        pytest.skip("needs the right to mount a small disk")
    try:
        assert_refused_whole_then_recovers(
            daemon.start(), lambda: mount("-o", f"remount,{broken}"), lambda: mount("-o", f"remount,{mended}")
        )
    finally:
        daemon.stop()
        subprocess.run(["umount", daemon.sessions], check=True)


def test_the_fsync_flag_is_taken(daemon):
    """tests/engine/test_syncing.py checks what is synced."""
    assert daemon.start("--fsync", "always").post("s", name="Nell")["accepted"] == 1
    assert daemon.restart(kill=True).row("s")["count"] == 1


def test_a_second_daemon_on_the_home_gets_one_line(board):
    result = board.cli("serve", "--port", "0")
    assert (result.returncode, result.stderr) == (
        1,
        f"Error: a board is already running on {board.home}, at {board.url}\n",
    )
    assert board.get("/healthz")["ok"]


def test_a_taken_port_gets_one_line(board, tmp_path):
    result = board.cli("--home", str(tmp_path / "other"), "--port", str(board.port))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"port {board.port} is taken" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[masking\n", "line 1"), ("[masking]\nenable = false", "`enable`"), ("masking.patterns = ['(']", "'('")],
)
def test_a_mistake_in_the_configuration_gets_one_line(daemon, text, cause):
    (daemon.home / "config.toml").write_text(text)
    result = daemon.cli("serve", "--port", "0")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "config.toml" in result.stderr
    assert cause in result.stderr


@pytest.mark.fresh_processes
def test_ctrl_c_ends_it_cleanly_with_streams_open_and_stalled(board):
    with socket.socket() as stalled, board.stream("/api/stream") as rows:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", board.port))
        stalled.sendall(b"GET /api/stream?session=s&after=0-0 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        board.send([{"session": "s", "detail": "x " * 30_000}] * 400)
        next(rows)
        time.sleep(0.5)  # lets the stalled reader's buffers fill
        process, workers = board.process, psutil.Process(board.process.pid).children(recursive=True)
        board.stop(signal.SIGINT)
    assert process.returncode == 0
    assert psutil.wait_procs(workers, timeout=10)[1] == []
    assert not (board.home / "daemon.json").exists()


def test_the_home_is_owner_only(board):
    board.post("s", name="Nell")
    private = [board.home, *board.sessions.iterdir(), *(board.home / "cache").iterdir()]
    assert [path for path in private if path.stat().st_mode & 0o077] == []
    assert json.loads((board.home / "daemon.json").read_text())["url"] == board.url
