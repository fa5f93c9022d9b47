import shutil
import signal
import subprocess

from board.system.assets import asset_folder
from board.system.home import Home
from board.system.lock import running_keys
from tests.support import BOARD, bearer, eventually


def identities(rows):
    return {session: (row["label"], row["chip"]) for session, row in rows.items()}


def test_the_demo_plays_the_sample_live_and_leaves_nothing(daemon, engine, tmp_path):
    shutil.copytree(asset_folder("sessions"), engine.home.sessions, dirs_exist_ok=True)
    stored = engine.restart().rows()
    assert {"Nell", "Agent", "Review", "You", "Session"} <= {row["label"].split()[0] for row in stored.values()}
    assert not [warning for row in stored.values() for warning in row["warnings"] if warning["kind"] == "damage"]

    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [*BOARD, "demo", "--no-open", "--port", str(daemon.port)]
    with subprocess.Popen(command, env=daemon.env | {"TMPDIR": str(scratch)}, stdout=subprocess.PIPE) as demo:
        try:
            assert daemon.url.encode() in demo.stdout.readline()
            eventually(lambda: identities(daemon.rows()), identities(stored))
            rows = daemon.rows().values()
            assert {row["status"] for row in rows} == {"waiting", "working", "idle", "quiet", "ended"}
            warned = {warning["kind"] for row in rows for warning in row["warnings"]}
            assert warned == {"failing", "silent", "overlap", "context", "budget"}
            report = daemon.http.get("/api/report?since=2d&format=md").text
            for shown in ("Failed", "Question left open", "Commit 4be19a2", "/pull/128", "## WEB-212"):
                assert shown in report
            eventually(lambda: sum(row["count"] for row in daemon.rows().values()) > sum(row["count"] for row in rows))
            [home] = scratch.iterdir()
            eventually(lambda: len(daemon.get("/api/approvals")["approvals"]), 1)
            [asked] = daemon.get("/api/approvals")["approvals"]
            owner = bearer(running_keys(Home(home))[1].commands)
            daemon.http.post(f"/api/approvals/{asked['id']}", json={"decision": "allow"}, headers=owner)
            eventually(lambda: daemon.row(asked["session"])["status"], "idle")
            assert "nothing ran" in daemon.events(asked["session"])[-2]["summary"]
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert list(scratch.iterdir()) == list(daemon.sessions.iterdir()) == []
