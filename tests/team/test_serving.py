"""Two real servers on one database. Starting them is slow, so the tests share them, each with members of its own."""

import contextlib
import re
import signal
import time

import httpx2
import openapi_spec_validator
import pytest
from starlette.routing import Route

from board.team import tokens
from board.team.connecting import checked_address, connected
from board.web.scopes import required_scope
from board.web.team.app import routes
from tests.support import bearer, eventually
from tests.team.members import Member
from tests.team.servers import Server

LOCAL_ONLY = re.compile(r"data-act|aria-haspopup|retitle|(?:[Nn]eeds|for|on|Asks) you\b|board (?:open|serve|prices)")
AS_A_BROWSER = {"accept": "text/html"}


@pytest.fixture(scope="module")
def database_url(postgres):
    return postgres.create_database("served")


@pytest.fixture(scope="module")
def servers(database_url, tmp_path_factory):
    with contextlib.ExitStack() as held:
        both = [held.enter_context(contextlib.closing(Server(tmp_path_factory.mktemp(n), database_url))) for n in "ab"]
        for server in both:
            server.start()
        with connected(checked_address(database_url)) as connection:
            reader = bearer(tokens.create(connection, "reader", ["read"]))
        for server in both:
            server.http.headers.update(reader)
        yield both
        for server in both:
            assert "Traceback" not in server.output()
            assert list(server.empty_home.iterdir()) == []


@pytest.fixture
def stranger(servers):
    """A client with no credential, which keeps its cookies."""
    with httpx2.Client(base_url=servers[0].url, timeout=30, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def member_named(servers, sql, engine):
    engine.now = time.time()
    return lambda name: Member(sql, name, engine)


def status_once_ended(stream):
    deadline = time.monotonic() + 30
    for _ in stream.iter_bytes():
        assert time.monotonic() < deadline, "the server leaves the stream open"
    return stream.status_code


def test_every_route_admits_only_the_credentials_that_fit(stranger, sql):
    made = {scope: tokens.create(sql, f"may-{scope}", [scope]) for scope in tokens.SCOPES}
    cookie = stranger.post("/sign-in", data={"token": made["admin"]}).cookies["board-team"]
    stranger.cookies.clear()
    credentials = [
        ({}, (), 401),
        ({"cookie": f"board-team={cookie}"}, ("read",), 401),
        ({"cookie": f"board-team={made['admin']}"}, (), 401),
        (bearer(made["post"]), ("post",), 403),
        (bearer(made["read"]), ("read",), 403),
        (bearer(made["admin"]), tokens.SCOPES, None),
    ]
    table = [(route, required_scope(route)) for route in routes() if isinstance(route, Route)]
    assert {route.path for route, need in table if need == "nothing"} == {"/healthz", "/sign-in", "/sign-out"}
    for route, need in table:
        method, path = min(route.methods), re.sub(r"{.*?}", "x", route.path)
        for headers, admitted, refusal in credentials if need != "nothing" else ():
            with stranger.stream(method, path, headers=headers, content=None if method == "GET" else "{") as reply:
                is_admitted = reply.status_code not in (401, 403, 500)
                assert is_admitted if need in admitted else reply.status_code == refusal, (method, path, admitted)
    assert stranger.get("/api/sessions", headers=bearer(cookie)).status_code == 401
    assert stranger.post("/api/events", json={"session": "s"}, headers=bearer(made["admin"])).status_code == 404

    description = stranger.get("/openapi.json", headers=bearer(made["read"])).json()
    openapi_spec_validator.validate(description)
    public = {route.path for route, _ in table if route.path.startswith("/api/")}
    assert description["paths"].keys() == {*public, "/healthz", "/openapi.json"}
    assert description["paths"]["/api/sessions/{id}"].keys() - {"parameters"} == {"get"}


def test_what_is_sent_to_one_server_is_read_and_streamed_from_the_other(servers, member_named, engine, sql):
    first, second = servers
    member = member_named("build-box")
    session, usage = member.id_of("s"), {"input": 7, "model": "m"}
    engine.post(kind="prompt", summary="mend the cart", origin="person", usage=usage)
    with second.stream("/api/stream") as rows, second.stream(f"/api/stream?session={session}") as events:
        first.take(member)
        row = next(row for _, _, row in rows if row["id"] == session)
        assert (row["owner"], row["status"], row["label"][:11]) == ("build-box", "working", "build-box ·")
        _, cursor, event = next(frame for frame in events if frame[0] == "event")
        assert event["summary"] == "mend the cart"

        engine.post(kind="wait", summary="wants to run make")
        second.take(member)
        with first.stream(f"/api/stream?session={session}", {"last-event-id": cursor}) as resumed:
            assert next(resumed)[2]["summary"] == "wants to run make"
        assert [event["seq"] for event in first.events(session)] == [1, 2]
        assert [hit["session"] for hit in first.get("/api/search", q="cart")["hits"]] == [session]
        assert first.get("/api/usage", by="owner", owner="build-box")["total"]["input"] == 7
        assert session in first.http.get("/api/report?since=1d").text
        assert "mend the cart" in first.http.get(f"/api/sessions/{session}/export").text
        for path in ("/", f"/s/{session}", "/history", "/search?q=cart", "/usage?by=owner", "/report?since=1d"):
            page = first.http.get(path).raise_for_status().text
            assert "build-box" in page
            assert LOCAL_ONLY.findall(page) == [], path

        sql.execute("UPDATE senders SET heard_at = now() - interval '1 minute' WHERE owner = 'build-box'")
        assert next(row for _, _, row in rows if row["status"] == "quiet")["id"] == session


def test_a_sign_in_works_on_every_server_and_ends_with_its_streams(servers, stranger, sql):
    other, secret = servers[1].url, tokens.create(sql, "viewer", ["read"])
    page = stranger.get("/history?q=a%20b", headers=AS_A_BROWSER)
    assert (page.status_code, 'name="next" value="/history?q=a%20b"' in page.text) == (401, True)
    assert stranger.post("/sign-in", data={"token": "board_0\0"}).status_code == 401
    assert stranger.post("/sign-in", data={"token": tokens.create(sql, "poster", ["post"])}).status_code == 403
    assert stranger.post("/sign-in", data={"token": "x" * 40_000}).status_code == 413
    assert not stranger.cookies

    for asked, led_to in {"/history?q=a": "/history?q=a", "//example.com": "/", "/\\example.com": "/"}.items():
        assert stranger.post("/sign-in", data={"token": f" {secret}\n", "next": asked}).headers["location"] == led_to
    assert sql.execute("SELECT FROM sign_ins JOIN tokens ON tokens.hash = token WHERE name = 'viewer'").rowcount == 1
    copied = {"cookie": f"board-team={stranger.cookies['board-team']}"}
    with stranger.stream("GET", f"{other}/ui/stream") as stream:
        stranger.post("/sign-out")
        assert status_once_ended(stream) == 200
    assert stranger.get(f"{other}/", headers=copied).status_code == 401

    stranger.post("/sign-in", data={"token": secret})
    with (
        stranger.stream("GET", f"{other}/ui/stream") as by_cookie,
        stranger.stream("GET", "/api/stream", headers=bearer(secret)) as by_token,
    ):
        tokens.revoke(sql, "viewer")
        assert (status_once_ended(by_cookie), status_once_ended(by_token)) == (200, 200)
    assert stranger.get(f"{other}/").status_code == 401


def test_a_sign_in_behind_a_tls_proxy_and_from_other_origins(stranger, sql):
    form = {"token": tokens.create(sql, "proxied", ["read"])}

    def cookie_flags(headers):
        reply = stranger.post("/sign-in", data=form, headers=headers)
        flags = reply.headers.get("set-cookie", "").split("; ")
        return reply.status_code, [flag for flag in flags if flag in ("HttpOnly", "SameSite=lax", "Secure")]

    public, secure = {"origin": "https://team.example.com"}, (303, ["HttpOnly", "SameSite=lax", "Secure"])
    assert cookie_flags({}) == (303, ["HttpOnly", "SameSite=lax"])
    assert cookie_flags(public | {"host": "team.example.com"}) == secure
    assert cookie_flags(public | {"sec-fetch-site": "same-origin"}) == secure
    assert cookie_flags({"x-forwarded-proto": "https"}) == secure
    assert cookie_flags(public) == cookie_flags({"sec-fetch-site": "same-site"}) == (403, [])


def test_an_admin_removes_a_member_and_sets_a_retention(servers, member_named, engine, sql):
    first, second = servers
    member, admin = member_named("old-box"), bearer(tokens.create(sql, "operator", ["admin"]))
    engine.post(summary="one")
    first.take(member)
    assert second.http.delete("/api/members/old-box", headers=admin).json() == {"ok": True, "removed": 1}
    assert first.rows(owner="old-box") == {}
    assert first.http.get(f"/api/forward?home={member.home}", headers=bearer(member.secret)).status_code == 401
    assert [first.http.delete(f"/api/members/{name}", headers=admin).status_code for name in ("x", "%00")] == [404] * 2

    for days in (90.5, None):
        first.http.put("/api/retention", json={"maxAgeDays": days}, headers=admin).raise_for_status()
        assert second.http.get("/api/retention", headers=admin).json() == {"maxAgeDays": days}
    for bad in ({}, {"maxAgeDays": 0}, {"maxAgeDays": "9"}, {"days": 9}):
        assert first.http.put("/api/retention", json=bad, headers=admin).status_code == 422


def test_servers_answer_503_without_their_database_and_recover(
    servers, member_named, engine, postgres, database_url, tmp_path
):
    running, member = servers[0], member_named("steady-box")
    engine.post(summary="sent after the outage")
    with contextlib.closing(Server(tmp_path / "late", database_url)) as late, running.stream("/api/stream") as rows:
        late.http.headers.update(running.http.headers)
        postgres.kill()
        try:
            late.start()
            for server in (running, late):
                for method, path in ("GET", "/api/sessions"), ("POST", "/api/forward"), ("POST", "/sign-in"):
                    reply = server.http.request(method, path)
                    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
                eventually(lambda server=server: server.http.get("/healthz").status_code, 503)
                page = server.http.get("/", headers=AS_A_BROWSER).text
                assert ("database does not answer" in page, postgres.folder.name in page) == (True, False)
                assert server.http.get("/static/base.css").status_code == 200
        finally:
            postgres.start()
        for server in (*servers, late):
            eventually(lambda server=server: server.http.get("/healthz").json()["ok"])
        late.take(member)
        row = next(row for _, _, row in rows if row["id"] in (member.id_of("s"), "*"))
        assert row["lastSummary"] == "sent after the outage"

        with late.stream("/ui/stream") as updates:
            next(updates)
            late.process.send_signal(signal.SIGINT)
            assert late.process.wait(20) == 0
        assert "Traceback" not in late.output()
        assert list(late.empty_home.iterdir()) == []


def test_the_page_of_a_session_that_shares_only_numbers_says_so(servers, engine, sql):
    engine.post(kind="prompt", detail="Fix the cart", source="claude")
    engine.post(kind="edit", file="cart.py")
    engine.post(kind="test", cmd="pytest | tail", ok=True, detail="1 failed in 0.1s")
    member = Member(sql, "counts-only", engine, share="numbers")
    servers[0].take(member)
    page = servers[1].http.get(f"/s/{member.id_of('s')}", params={"show": "failures"}).text
    assert [text for text in ("Only numbers are shared", "Failed", "1 file changed") if text not in page] == []
    assert [text for text in ("No failures", "None were run", 'id="asked"', 'id="resume"') if text in page] == []
