"""`board token`, `board open`, `--require-token` and `--host`, as their user meets them."""

import json
import socket
import subprocess
import time

import pytest

from board.engine.access import LINK_SECONDS, NOBODY, SIGN_IN_SECONDS, Access
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home
from board.web.posting import remote_host
from tests.install.connect.receiver import Receiver
from tests.support import bearer


def make(board, name, scope):
    made = board.cli("token", "create", name, "--scope", scope)
    assert (made.returncode, made.stderr, len(made.stdout.split())) == (0, "", 1)
    return made.stdout.strip()


def test_a_token_is_kept_hashed_and_its_revocation_ends_its_stream(daemon):
    poster = make(daemon, "ci", "post")
    board = daemon.start("--require-token")
    reader = make(board, "wall", "read")
    assert not any(poster.encode() in file.read_bytes() for file in board.home.rglob("*") if file.is_file())
    listed = json.loads(board.cli("token", "list", "--json").stdout)["tokens"]
    assert [(token["name"], token["scopes"]) for token in listed] == [("ci", ["post"]), ("wall", ["read"])]

    def post(summary):
        event = {"session": "s", "summary": summary}
        assert board.http.post("/api/events", json=event, headers=bearer(poster)).status_code == 200

    with board.stream("/api/stream?session=s", bearer(reader)) as frames:
        post("before")
        assert next(frames)[2]["summary"] == "before"
        assert board.cli("token", "revoke", "wall").returncode == 0
        post("after")
        assert list(frames) == []

    for arguments, cause in {
        ("create", "ci", "--scope", "read"): "already",
        ("create", "a b", "--scope", "read"): "letters",
        ("create", "Owner", "--scope", "read"): "the board's own",
        ("revoke", "wall"): "no token is named",
    }.items():
        refused = board.cli("token", *arguments)
        assert (refused.returncode, refused.stdout, cause in refused.stderr) == (1, "", True)


def test_the_owners_commands_and_hook_need_no_token_and_give_none_away(daemon):
    board = daemon.start("--require-token")
    assert board.cli("post", "-s", "mine", "hello").returncode == 0
    copy = HookCopy(Home(board.home))
    copy.install(board.url)
    copy.script.write_text(copy.script.read_text().replace("PATIENCE = 0.11", "PATIENCE = 9"))
    board.home.joinpath("spool").rmdir()
    board.home.joinpath("spool").touch()  # so that only a delivery can bring the event in
    payload = json.dumps({"session_id": "hooked", "hook_event_name": "UserPromptSubmit", "prompt": "hi"})
    subprocess.run(copy.command("claude"), shell=True, input=payload, text=True, env=board.env, check=True)
    board.home.joinpath("spool").unlink()
    listing = board.cli("ls", "--json", env={"BOARD_URL": f"http://localhost:{board.port}"}).stdout
    assert '"mine"' in listing and '"hooked"' in listing

    old_key = board.owner()
    with Receiver() as stranger:
        board.cli("post", "-s", "mine", "hello", env={"BOARD_URL": stranger.url})
        board.stop(9)
        for note in ("daemon.keys", "daemon.json"):
            (board.home / note).write_text((board.home / note).read_text().replace(board.url, stranger.url))
        board.cli("post", "-s", "mine", "hello", env={"BOARD_URL": stranger.url})
    assert [delivery.headers["Authorization"] for delivery in stranger.deliveries] == [None, None]
    assert board.start().http.get("/api/sessions", headers=old_key).status_code == 401


def test_a_link_signs_in_once_and_a_restart_leaves_it_all_but_acting(daemon):
    board = daemon.start("--require-token")
    address, _, code = board.cli("open").stdout.strip().partition("#")
    assert address == f"{board.url}/sign-in"
    reply = board.http.post("/ui/sign-in", json={"code": code})
    assert {"httponly", "samesite=lax"} <= set(reply.headers["set-cookie"].lower().split("; "))
    assert board.http.post("/ui/sign-in", json={"code": code}).status_code == 401
    key = bearer(reply.json()["key"])

    def statuses():
        return [
            board.http.get("/api/sessions").status_code,
            board.http.post("/ui/seen", json=[], headers=key).status_code,
            board.http.post("/ui/sign-in-links", headers=key).status_code,
        ]

    assert statuses() == [200, 200, 200]
    board.restart()
    assert statuses() == [200, 200, 401]
    board.cli("token", "revoke", "browser")
    assert statuses() == [401, 401, 401]


def test_links_and_sign_ins_expire(engine, monkeypatch):
    access, now = Access(engine.home), time.time()
    late, made = access.new_link_code(), access.sign_in(access.new_link_code(), with_cookie=True)
    monkeypatch.setattr(time, "time", lambda: now + LINK_SECONDS + 2)
    assert access.sign_in(late, with_cookie=True) is None
    assert access.bearer(made.key, NOBODY) and access.cookie(made.cookie)
    monkeypatch.setattr(time, "time", lambda: now + SIGN_IN_SECONDS + 2)
    assert (access.bearer(made.key, NOBODY), access.cookie(made.cookie)) == (None, None)


def test_beyond_loopback_a_token_is_needed_and_rows_name_the_host(daemon):
    (daemon.home / "config.toml").write_text('server.allowed_hosts = ["board.example.test"]')
    admin = bearer(make(daemon, "all", "admin"))
    board = daemon.start("--host", "0.0.0.0")
    assert board.http.get("/api/sessions").status_code == 401
    hosts = {"192.0.2.7:80": 200, socket.gethostname(): 200, "board.example.test": 200, "other.test": 403}
    assert {host: board.http.get("/", headers=admin | {"Host": host}).status_code for host in hosts} == hosts
    behind_tls = {"Host": "board.example.test", "Origin": "https://board.example.test", "X-Forwarded-Proto": "https"}
    reply = board.http.post("/ui/sign-in", json={"code": board.sign_in_link().partition("#")[2]}, headers=behind_tls)
    assert "; secure" in reply.headers["set-cookie"].lower()

    def send(host, *events):
        return board.http.post("/api/events", json=events, headers=admin | {"Board-Host": host}).json()["duplicates"]

    first = {"session": "far", "id": "a", "summary": "one"}
    assert send("build%207", first, first, first | {"summary": "two"}, {"session": "far"}) == 1
    assert send("renamed", first) == 1
    assert board.cli("post", "-s", "near", "hello").returncode == 0
    rows = board.http.get("/api/sessions", headers=admin).json()["sessions"]
    assert {row["id"]: row["host"] for row in rows} == {"far": "build 7", "near": None}


@pytest.mark.parametrize(
    ("client", "server", "host"),
    [("192.0.2.7", "192.0.2.1", "192.0.2.7"), ("192.0.2.1", "192.0.2.1", None), ("127.0.0.1", "127.0.0.2", None)],
)
def test_a_sender_with_no_name_is_known_by_its_address(client, server, host):
    assert remote_host({"headers": [], "client": (client, 1), "server": (server, 2)}) == host
