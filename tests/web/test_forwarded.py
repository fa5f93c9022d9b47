"""Two real daemons, one of which forwards to the other."""

import contextlib
import time

from tests.support import Daemon, bearer, eventually


def test_a_build_box_shows_on_a_laptop(daemon, tmp_path):
    (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n")
    laptop, query = daemon.start("--no-follow"), {"home": "a" * 32}
    token, reader = (
        laptop.cli("token", "create", name, "--scope", scope).stdout.split()[0]
        for name, scope in (("maria", "post"), ("viewer", "read"))
    )
    for headers, status in (({}, 401), (laptop.owner(), 401), (laptop.sign_in(), 401), (bearer(reader), 403)):
        reply = laptop.http.get("/api/forward", params=query, headers=headers)
        assert (reply.status_code, "board token create" in reply.text) == (status, True)
    assert laptop.http.post("/api/forward", content=b"[]", headers=bearer(token)).status_code == 422

    with contextlib.closing(Daemon(tmp_path / "box")) as box:
        box.start("--no-follow").post("s", "Mend the cart", kind="prompt", source="claude", cwd=str(tmp_path))
        box.post("s", "Deploy?", kind="wait")
        assert box.cli("forward", laptop.url, "--share", "all", env={"BOARD_TOKEN": token}).returncode == 0
        eventually(lambda: [row["status"] for row in laptop.rows(owner="maria").values()], ["waiting"])
        [(key, row)] = laptop.rows().items()
        pages = {path: laptop.http.get(path).text for path in ("/", f"/s/{key}", "/history", "/usage", "/report")}
        assert f"on {row['host']}" in pages["/"] and "maria · s" in pages["/history"] and "by=owner" in pages["/report"]
        assert not any(mark in page for page in pages.values() for mark in ("You · ", 'id="resume"'))
        for method, action in (("POST", "jump"), ("GET", "screen")):
            reply = laptop.http.request(method, f"/api/sessions/{key}/{action}", headers=laptop.owner())
            assert (reply.status_code, "another machine" in reply.text) == (409, True)

        assert laptop.http.post("/api/events?merge=true", json={"session": key, "kind": "end"}).status_code == 422
        laptop.http.post("/hooks/claude", json={"session_id": key, "hook_event_name": "SessionEnd"})
        named = {"session.id": key, "gen_ai.conversation.id": key, "gen_ai.operation.name": "chat"}
        span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": str(time.time_ns())}
        span["attributes"] = [{"key": name, "value": {"stringValue": value}} for name, value in named.items()]
        traces = {"resourceSpans": [{"scopeSpans": [{"spans": [span | {"endTimeUnixNano": str(time.time_ns())}]}]}]}
        assert laptop.http.post("/v1/traces", json=traces).status_code == 200
        export = laptop.http.get(f"/api/sessions/{key}/export?format=jsonl").content
        assert laptop.http.post("/api/import", content=export).json()["accepted"] == 2
        assert laptop.http.delete(f"/api/sessions/copy-{key[4:]}", headers=laptop.owner()).status_code == 200
        assert (laptop.row(key), len(laptop.events(key))) == (row, 2)

        marked = laptop.http.patch(f"/api/sessions/{key}", json={"title": "Mine", "addTags": ["ci"]}).json()
        assert (marked["title"], marked["tags"], list(laptop.rows(tag="ci"))) == ("Mine", ["ci"], [key])
        laptop.http.post("/ui/dismiss", json=[key])
        assert 'id="group-dismissed"' in laptop.http.get("/").text
        box.post("s", "Deployed", kind="report")
        eventually(lambda: 'id="group-done"' in laptop.http.get("/").text)
        laptop.http.post("/ui/seen", json=[key])
        assert 'id="group-done"' not in laptop.http.get("/").text
