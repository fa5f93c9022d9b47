"""Every route in the real table, asked with every kind of credential."""

import re

import pytest
from starlette.routing import Mount, Route

from board.daemon import Daemon, Options
from board.store.tokens import SCOPES, Tokens
from board.system.config import Config
from board.system.home import Home
from board.web.app import routes
from board.web.scopes import all_declared, required_scope
from tests.support import bearer

OPEN_TO_ALL = {"/healthz", "/sign-in", "/ui/sign-in", "/static/base.css"}


@pytest.fixture
def table(tmp_path):
    """Each method and path, with the scope that it requires."""
    home = Home(tmp_path / "unserved")
    home.create()
    unserved = Daemon(home, Config(), Options(follow=False))
    listed = routes(unserved)
    unserved.registry.cache.close()
    return [
        (
            method,
            f"{route.path}/base.css" if isinstance(route, Mount) else re.sub(r"{.*?}", "x", route.path),
            required_scope(route),
        )
        for route in listed
        for method in getattr(route, "methods", None) or ["GET"]
        if method != "HEAD"
    ]


@pytest.mark.parametrize("flags", [(), ("--require-token",)], ids=["open", "token required"])
def test_every_route_admits_only_the_credentials_that_fit(daemon, table, flags):
    board = daemon.start("--no-follow", *flags)
    tokens = Tokens(board.home / "state")
    made = {scope: bearer(tokens.create(scope, [scope])) for scope in SCOPES}
    revoked = bearer(tokens.create("old", ["admin"]))
    tokens.revoke("old")
    signed_in = board.sign_in()
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in board.http.cookies.items())}
    board.http.cookies.clear()
    anyone = {"nothing"} if flags else {"nothing", "post", "read", "mark"}
    all_but_run = {"nothing", "mark", *SCOPES} - {"run"}
    credentials = {
        "none": ({}, anyone, 401),
        "through a proxy": ({"X-Forwarded-For": "192.0.2.1"}, {"nothing"}, 401),
        "revoked": (revoked, set(), 401),
        "cookie": (cookie, anyone | {"read"}, 401),
        "cookie as a token": (bearer(cookie["Cookie"].partition("=")[2]), anyone | {"read"}, 401),
        "admin token as a cookie": (
            {"Cookie": f"board-{board.port}={made['admin']['Authorization'][7:]}"},
            anyone,
            401,
        ),
        "sign-in": (signed_in, all_but_run, 401),
        "admin": (made["admin"], all_but_run, 403),
        **{scope: (made[scope], anyone | {scope}, 403) for scope in ("post", "read", "run")},
    }
    assert len(table) > 12
    for method, path, need in table:
        for name, (headers, admitted, refusal) in credentials.items():
            # No route can act on this body, so a request that is admitted changes nothing.
            with board.http.stream(method, path, headers=headers, content=None if method == "GET" else "{") as reply:
                # A forwarded session bears its token's name, so no other credential will do.
                if need in admitted and (path != "/api/forward" or name in ("post", "admin")):
                    assert reply.status_code not in (401, 403, 500), (method, path, name)
                else:
                    assert reply.status_code == refusal, (method, path, name)
                    reply.read()
                    assert "board token create" in reply.json()["detail"]


def test_the_table_gives_away_nothing(table):
    assert {path for _, path, need in table if need == "nothing"} == OPEN_TO_ALL
    assert [(method, path) for method, path, need in table if need == "read" and method != "GET"] == []
    assert {need for method, _, need in table if method == "DELETE"} <= {"admin", "run"}


def test_a_route_that_declares_nothing_stops_the_start():
    with pytest.raises(TypeError, match=r"/new.*does not say which scope it requires"):
        all_declared([Route("/new", print)])
    with pytest.raises(TypeError, match="/files"):
        all_declared([Mount("/files", print)])
