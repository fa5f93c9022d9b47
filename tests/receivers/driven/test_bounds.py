"""What a token, a request and an agent can reach, and what is left after forgetting."""

import asyncio
import io
import os
import subprocess
import sys

import psutil
import pytest

from board.receivers.driven.config import load_checked_config
from board.receivers.driven.errors import Refused
from board.receivers.driven.uploads import Uploads
from board.store.tokens import Tokens
from board.system.config import ConfigError
from tests.receivers.driven.driving import App, agent_table, configure, script, text_of
from tests.support import bearer, eventually


def test_only_a_run_token_drives_and_it_sees_only_its_own(board):
    admin = bearer(Tokens(board.home / "state").create("all", ["admin"]))
    for headers, status in [({}, 401), (bearer("wrong"), 401), (board.sign_in(), 401), (admin, 403)]:
        assert board.http.post("/sessions", headers=headers).status_code == status
    assert board.http.post("/run", headers=board.owner()).status_code == 403
    assert board.rows() == {}

    app, other = App(board), App(board, "other")
    session, file = app.create(), app.upload("../../my notes.txt")
    for method, tail in [("GET", ""), ("DELETE", ""), ("POST", "/turn")]:
        for unseen in (session, "no-such-session"):
            assert other.refused(method, f"/sessions/{unseen}{tail}", {"prompt": "hi"}) == (404, "session not found")
    assert other.call("GET", "/sessions")["sessions"] == []
    status, detail = other.refused("POST", "/run", {"prompt": "hi", "files": [file]})
    assert (status, detail.replace(file, "ff_x")) == other.failed_turn(other.create(), "hi", files=["ff_x"])
    assert status == 422
    assert app.describe(session, files=[file])["files"] == {"my notes.txt": "buy milk"}

    uploaded = app.call("POST", "/files", files={"file": ("..", b"abc")}, data={"ttl_secs": "60"})
    assert (uploaded["file_token"][:3], uploaded["ttl_secs"], uploaded["size"]) == ("ff_", 60, 3)
    assert app.refused("POST", "/files", files={"file": ("big", bytes(32 * 1024 * 1024))})[0] == 413
    for seconds in ("59", "86401", "soon"):
        assert app.refused("POST", "/files", files={"file": ("a", b"")}, data={"ttl_secs": seconds})[0] == 422
    assert app.refused("POST", "/files", {"file": "text"})[0] == 422
    torn = bearer(app.token) | {"Content-Type": "multipart/form-data; boundary=b"}
    assert board.http.post("/files", content=b"no parts", headers=torn).status_code == 400
    assert len(list((board.home / "uploads").iterdir())) == 2

    for body in [{}, [], {"prompt": " "}, {"prompt": 1}, {"prompt": "a", "files": "f"}]:
        assert app.refused("POST", f"/sessions/{session}/turn", body)[0] == 422
    assert "timeout_secs" in app.failed_turn(session, "hi", timeout_secs=-1)[1]
    assert app.refused("POST", "/sessions", content="{")[0] == 400
    assert app.refused("POST", "/sessions", content='{"meta":' + "[" * 99 + "]" * 99 + "}")[0] == 422
    assert app.refused("POST", "/sessions", {"meta": {"name": []}}) == (422, "'meta.name' must be a string")
    assert app.refused("GET", "/sessions?include_closed=maybe")[0] == 422
    assert len(board.rows()) == 2


def test_a_request_chooses_no_program_and_no_other_folder_and_the_agent_gets_no_token(daemon, tmp_path):
    allowed, outside = tmp_path / "code", tmp_path / "code-private"
    for folder in (allowed / "shop", outside):
        folder.mkdir(parents=True)
    (allowed / "door").symlink_to(outside)
    (allowed / "shop/local").write_text("#!/bin/sh\ntouch ran\n")
    (allowed / "shop/local").chmod(0o700)
    app = App(daemon)
    daemon.env |= {"BOARD_TOKEN": "any", "CI_AUTH": f"Bearer {app.token}", "BOARD_AGENT_NAME": "Reed", "ACME_KEY": "k"}
    configure(daemon, agent_table("local", ["./local"]) + f'[driven]\nfolders = ["{allowed}"]\n').start("--no-follow")

    for cwd in (outside, allowed / "door", f"{allowed}/../code-private", "code", allowed / "none", f"{allowed}\0"):
        status, detail = app.refused("POST", "/sessions", {"meta": {"cwd": str(cwd)}})
        assert (status, "driven.folders" in detail) == (422, True)
    assert app.refused("POST", "/sessions", {"agent": sys.executable})[0] == 422
    assert daemon.rows() == {}
    meta = {"cwd": str(allowed / "shop")}
    assert "not installed" in app.refused("POST", "/sessions", {"agent": "local", "meta": meta})[1]

    session = app.create(meta=meta | {"command": ["./local"]}, command=["./local"])
    assert text_of(app.turn(session, "$(touch ran); `touch ran`")) == "$(touch ran); `touch ran`"
    assert not (allowed / "shop/ran").exists()
    told = app.describe(session)
    assert (told["cwd"], told["env"]["ACME_KEY"]) == (str(allowed / "shop"), "k")
    assert told["env"].keys().isdisjoint({"BOARD_TOKEN", "CI_AUTH", "BOARD_AGENT_NAME"})
    own = app.create(meta="any JSON")
    assert app.describe(own)["cwd"] == str(daemon.home / "work" / own)

    configure(daemon).restart()
    assert app.failed_turn(session, "hi")[0] == 422


def test_forgetting_ends_the_agent_and_leaves_nothing(app, board, meanwhile):
    session, kept = app.create(meta={"name": "Quillon"}), app.create()
    told, other_file = app.describe(session, files=[app.upload("zeppelin.txt")]), app.upload()
    (board.home / "work" / session / "draft.txt").write_text("Quillon")
    turn = meanwhile(app.turn, session, script(["say", "working"], ["until", "never"]))
    eventually(lambda: board.row(session)["lastSummary"], "working")

    board.http.delete(f"/api/sessions/{session}", headers=board.owner()).raise_for_status()
    assert turn.result()["stop_reason"] == "cancelled"
    assert not psutil.pid_exists(told["pid"])
    assert app.refused("GET", f"/sessions/{session}")[0] == 404
    files = [path for path in board.home.rglob("*") if path.is_file() and "cache" not in path.parts]
    words = [word.encode() for word in (session, told["id"], "Quillon", "zeppelin")]
    holding = [path.name for path in files if any(word in bytes(path) + path.read_bytes() for word in words)]
    assert holding == ["forgotten.jsonl"]

    late_copy = {"session": told["id"], "id": "p", "ts": board.row(kept)["started"], "kind": "prompt"}
    board.http.post("/api/events?merge=true", json=late_copy).raise_for_status()
    assert list(board.rows()) == [kept]
    assert app.describe(kept, files=[other_file])["files"] == {"notes.txt": "buy milk"}


def test_prune_spares_an_open_session_and_forgetting_its_parent_ends_its_agent(app, board):
    session = app.create()
    board.post("boss", kind="end")
    board.post(session, kind="end", parent="boss")
    assert board.http.post("/api/prune", json={"maxSizeMb": 1e-9}, headers=board.owner()).json()["sessions"] == []
    pid = app.describe(session)["pid"]
    assert board.http.delete("/api/sessions/boss", headers=board.owner()).json()["forgotten"] == ["boss", session]
    assert not psutil.pid_exists(pid)


def test_a_working_folder_goes_with_its_read_only_folders_and_no_link_is_followed(tmp_path):
    work, outside = tmp_path / "work", tmp_path / "outside"
    (work / "s/modules").mkdir(parents=True)
    (work / "s/modules/draft.txt").touch()
    outside.mkdir(mode=0o500)
    (work / "s/link").symlink_to(outside)
    (work / "s/modules").chmod(0o500)
    code = f"from board.receivers.driven.folders import Folders, Path; Folders([], Path({str(work)!r})).delete(['s'])"
    bound_by_modes = ["setpriv", "--bounding-set", "-dac_override"] if os.getuid() == 0 else []
    subprocess.run([*bound_by_modes, sys.executable, "-c", code], check=True)
    assert (list(work.iterdir()), outside.stat().st_mode & 0o777) == ([], 0o500)


def test_an_upload_outlasts_a_restart_and_then_expires(engine):
    token = asyncio.run(Uploads(engine.home, lambda: engine.now).add("me", "a.txt", io.BytesIO(b"x"), 60))
    uploads = Uploads(engine.home, lambda: engine.now)
    engine.now += 59
    uploads.expire()
    assert [link["name"] for link in uploads.attach("s", "me", [token])] == ["a.txt"]
    engine.now += 1
    with pytest.raises(Refused, match="expired"):
        uploads.check("me", [token])
    uploads.expire()
    assert list(engine.home.uploads.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[agents.mine]", "agents.mine"),
        ('[agents.mine]\ncommand = "a | b"', "command"),
        ('[agents.claude]\npermissions = "yes"', "permissions"),
        ('[driven]\nfolders = ["code"]', "driven.folders"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, named):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=named):
        load_checked_config(tmp_path / "config.toml")


def test_an_agent_with_no_command_stops_the_start_in_one_line_and_shows_in_doctor(daemon):
    (daemon.home / "config.toml").write_text("[agents.mine]")
    started = daemon.cli("serve", "--port", "0", "--no-open")
    [line] = started.stderr.splitlines()
    assert (started.returncode, "`agents.mine` needs a command" in line) == (1, True)
    assert "`agents.mine` needs a command" in daemon.cli("doctor").stdout
