"""`server.public_url`: how it may be typed, and what it lets in."""

import pytest

from board.store.tokens import Tokens
from board.system.config import ConfigError, Server, load_config
from tests.support import bearer


@pytest.mark.parametrize(
    ("typed", "start"),
    [
        (None, "http://127.0.0.1:1"),
        (" HTTPS://Board.Example.test:443/ ", "https://board.example.test"),
        ("http://[fd00::1]:8080", "http://[fd00::1]:8080"),
        ("https://bücher.test", "https://xn--bcher-kva.test"),
    ],
)
def test_a_link_starts_with_the_public_url_or_else_the_daemons_own(typed, start):
    assert Server(public_url=typed).session_url("a/b #1", "http://127.0.0.1:1") == f"{start}/s/a%2Fb%20%231"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "must start with"),
        ("board.test:8443", "must start with"),
        ("https://", "invalid host"),
        ("https://a b.test", "invalid host"),
        ("https://board.test:99999", "invalid host or port"),
        ("https://me:hunter2@board.test", "no user name or password"),
        ("https://example.test/board", "no path"),
    ],
)
def test_an_unusable_address_is_refused_with_the_cause(tmp_path, typed, cause):
    (tmp_path / "config.toml").write_text(f'server.public_url = "{typed}"')
    with pytest.raises(ConfigError, match=f"server.public_url .*{cause}") as refusal:
        load_config(tmp_path / "config.toml")
    assert "hunter2" not in str(refusal.value)


def test_the_public_address_passes_the_guards_but_always_needs_a_credential(daemon):
    (daemon.home / "config.toml").write_text('server.public_url = "https://board.test:8443"')
    board = daemon.start("--no-follow")
    reader = bearer(Tokens(board.home / "state").create("wall", ["read"]))
    for headers, without_token, with_token in [
        ({}, 200, 200),
        ({"Host": "Board.test:8443"}, 401, 200),
        ({"Host": "board.test", "Origin": "https://board.test:8443"}, 401, 200),
        ({"Origin": "https://board.test:8443"}, 401, 200),
        ({"Host": "board.test:8443", "Origin": "https://board.test:9"}, 403, 403),
        ({"Host": "other.test", "Origin": "https://board.test:8443"}, 403, 403),
    ]:
        statuses = [board.http.get("/api/sessions", headers=headers | token).status_code for token in ({}, reader)]
        assert statuses == [without_token, with_token], headers
    posted = board.http.post("/api/events", json={"session": "s"}, headers=reader | {"Host": "board.test"})
    assert posted.status_code == 403
