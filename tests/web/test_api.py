import json
import random
import socket
import time

import pytest

from tests.support import json_lines

ROW_FIELDS = (
    "id label agentId agentName agentModel task chip status running count started last lastKind lastSummary title "
    "parent source cwd branch usage cost warnings"
)


def assert_error(reply, status, *words):
    assert (reply.status_code, reply.json()["ok"]) == (status, False)
    assert all(word in reply.json()["detail"] for word in words), reply.json()


def test_one_object_an_array_or_lines_whatever_the_content_type(board):
    event = {"session": 7}
    for body, count in [(json.dumps(event), 1), (json.dumps([event] * 2), 2), (json_lines(event, event), 2), ("[]", 0)]:
        reply = board.http.post("/api/events", content=body, headers={"Content-Type": "text/plain"})
        assert reply.json() == {"ok": True, "accepted": count, "duplicates": 0}
    assert board.row("7")["count"] == 5
    assert set(ROW_FIELDS.split()) <= board.row("7").keys()


def test_bad_requests_are_refused_whole_with_their_cause(board):
    def post(body, path="/api/events"):
        return board.http.post(path, content=body if isinstance(body, bytes) else json.dumps(body))

    assert_error(post(b""), 400, "empty")
    assert_error(post(b'{"session":"s"}\n{"session'), 400, "line 2")
    assert_error(post([{"session": "s"}, {"session": "s", "ts": "soon"}]), 422, "event 2", "'ts'")
    assert_error(post("text"), 422, "object")
    assert_error(post({"session": "s", "v": 2}), 422, "version 2")
    assert_error(post(b'{"session":"s","x":' + b"[" * 10**5 + b"]" * 10**5 + b"}"), 422, "nested")
    assert_error(post([{"session": "s"}] * 10_001), 413, "10,000")
    assert_error(board.http.post("/api/events", content=iter([b" " * 2**20] * 33)), 413, "32 MiB")
    assert_error(post({"name": "Nell"}, "/api/agents"), 422, "'id'")
    assert_error(post(b"{", "/api/agents"), 400)
    assert_error(board.http.get("/api/events"), 405, "POST")
    assert_error(board.http.get("/api/nothing"), 404)
    assert_error(board.http.get("/api/sessions/s/events"), 404, "'s'")
    for query in ("limit=0", "limit=x", "cursor=x", "cursor=é", "status=busy", "since=soon"):
        assert_error(board.http.get(f"/api/sessions?{query}"), 422, query.partition("=")[0])
    assert (board.rows(), list(board.sessions.iterdir())) == ({}, [])


def test_a_body_declared_too_large_is_refused_before_it_is_sent(board):
    with socket.create_connection(("127.0.0.1", board.port), timeout=20) as connection:
        connection.sendall(b"POST /api/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_launch_record_labels_events(board):
    assert board.http.post("/api/agents", json={"id": "a", "name": "Nell", "task": 45}).json()["ok"]
    board.post("s?#% é", agent="a")
    assert board.row("s?#% é")["label"] == "Nell · #45"


def test_the_list_is_paged_latest_first_and_filtered(board):
    now = time.time()
    board.send([{"session": f"s{n:02}", "ts": 1000 + n // 2, "source": "ab"[n % 2]} for n in range(25)])
    board.post("mine", ts=now, kind="wait", agent="a1", name="Nell", model="claude-opus-4-8", cwd="D:\\src\\web-shop")

    def paged(**query):
        page = board.get("/api/sessions", limit=4, **query)
        ids = [row["id"] for row in page["sessions"]]
        return ids + (paged(**query | {"cursor": page["next"]}) if page["next"] else [])

    assert paged() == ["mine", *(f"s{n:02}" for n in range(24, -1, -1))]
    assert paged(source="b") == [f"s{n:02}" for n in range(23, 0, -2)]
    assert board.get("/api/sessions", limit=1, source="b")["total"] == 12
    assert paged(since=1011, until=1012) == ["s23", "s22"]
    for name, value in [
        *[("status", "waiting,idle"), ("agent", "a1"), ("agent", "Nell"), ("model", "opus-4-8")],
        *[("model", "claude-opus-4-8"), ("project", "web-shop"), ("since", "2020-01-01")],
    ]:
        assert paged(**{name: value}) == ["mine"]


def test_pages_are_slices_of_the_whole_timeline(board):
    rng = random.Random(3)
    board.send(
        [
            {"session": "s", "id": rng.randrange(300), "ts": rng.randrange(50), "removed": rng.random() < 0.2}
            for _ in range(500)
        ]
    )
    whole = board.events("s")
    assert whole == sorted(whole, key=lambda event: (event["ts"], event["seq"]))
    for _ in range(30):
        limit, before = rng.randint(1, 60), rng.randrange(len(whole) + 20)
        page = board.get("/api/sessions/s/events", limit=limit, before=before)
        assert (page["events"], page["count"]) == (whole[:before][-limit:], len(whole))
        target = rng.choice(whole)
        page = board.get("/api/sessions/s/events", limit=limit, around=target["seq"])
        assert target in page["events"]
        assert page["events"] == whole[page["offset"] : page["offset"] + limit]
    assert_error(board.http.get("/api/sessions/s/events?around=9999"), 404, "9999")


@pytest.mark.parametrize("path", ["/", "/api/sessions", "/api/stream", "/healthz", "/api/events", "/hooks/claude"])
def test_foreign_hosts_and_origins_are_refused(board, path):
    method = "POST" if path in ("/api/events", "/hooks/claude") else "GET"
    for headers in [
        *({"Host": host} for host in ("other.test", "localhost.other.test", "localhost:1@other.test", "localhost:x")),
        *({"Origin": origin} for origin in ("https://other.test", "null", "http://127.0.0.1:1")),
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ]:
        reply = board.http.request(method, path, headers=headers, json={"session": "s"})
        assert_error(reply, 403)
        assert "access-control-allow-origin" not in reply.headers
    assert board.rows() == {}


def test_own_and_listed_hosts_pass(daemon):
    (daemon.home / "config.toml").write_text('server.allowed_hosts = ["host.docker.internal"]')
    daemon.start()
    for headers in [
        *({"Host": host} for host in ("localhost:9999", "[::1]:1", "LOCALHOST", "host.docker.internal:26071")),
        {"Origin": daemon.url, "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ]:
        reply = daemon.http.get("/api/sessions", headers=headers)
        assert reply.status_code == 200
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_masking_can_be_extended_and_turned_off(daemon):
    text = "ACME-1234 postgres://demo:fakepass1@db.test/x"
    (daemon.home / "config.toml").write_text("masking.patterns = ['ACME-\\d+']")
    daemon.start().post("s", text)
    assert [path for path in daemon.home.rglob("*") if path.is_file() and b"fakepass1" in path.read_bytes()] == []
    (daemon.home / "config.toml").write_text("masking.enabled = false")
    daemon.restart().post("s", text)
    assert [event["summary"] for event in daemon.events("s")] == ["[masked] postgres://demo:[masked]@db.test/x", text]
