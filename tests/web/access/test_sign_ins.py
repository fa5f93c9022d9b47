"""Each browser's own sign-in: remembering it, listing it and revoking it."""

import json
import time

import pytest
from click.testing import CliRunner

from board.cli.main import main
from board.engine.access import NOBODY, SIGN_IN_SECONDS, THE_OWNER, Access
from board.store.state_table import StateTable
from board.store.tokens import hash_of
from board.system.home import Home
from board.web.sign_in import device_name
from tests.support import bearer, files_holding

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Version/18.0 Safari/604.1"


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path / "board")).create()
    return home


def command(root, *arguments, **variables):
    return CliRunner().invoke(main, [*arguments, "--home", str(root)], env=variables)


def browsers(root):
    return json.loads(command(root, "token", "list", "--json").stdout)["browsers"]


def sign_in(access, maker=THE_OWNER, *, remember=False, old_key=""):
    return access.sign_in(access.new_link_code(maker, remember=remember), with_cookie=True, old_key=old_key)


def may_act(access, made):
    return (access.bearer(made.key, NOBODY) or NOBODY).may("admin")


def test_a_phone_is_remembered_across_a_kill_until_its_token_is_revoked(daemon):
    secret = command(daemon.home, "token", "create", "laptop", "--scope", "admin").stdout.strip()
    board = daemon.start("--no-follow", "--require-token")
    refused = command(board.home, "open", "--qr", BOARD_URL=board.url)
    assert (refused.exit_code, refused.stdout, "set server.public_url in" in refused.stderr) == (1, "", True)

    opened = command(board.home, "open", "--remember", BOARD_URL=board.url, BOARD_TOKEN=secret)
    assert "run commands as you" in opened.stderr
    code = {"code": opened.stdout.strip().partition("#")[2]}
    key = board.http.post("/ui/sign-in", json=code, headers={"User-Agent": IPHONE}).json()["key"]
    assert files_holding(board.home, key) == []
    [listed] = browsers(board.home)
    assert (listed["device"], listed["through"], listed["remembered"]) == ("Safari on iPhone", "laptop", True)
    assert listed["expires"] - listed["created"] == 30 * 24 * 3600
    lines = command(board.home, "token", "list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["laptop", "browser", listed["name"]]
    assert "Safari on iPhone, through laptop: acts until 20" in lines[2]

    (board.home / "config.toml").write_text('server.public_url = "https://board.test/"')
    board.restart(kill=True)
    assert board.http.get("/ui/sign-in", headers=bearer(key)).json() == {"mayAct": True}
    assert board.http.get("/ui/sign-in").json() == {"mayAct": False}
    assert board.http.post("/ui/sign-in-links?remember=1", headers=bearer(key)).status_code == 403
    *drawing, link = command(board.home, "open", "--qr", BOARD_URL=board.url).stdout.splitlines()
    assert link.startswith("https://board.test/sign-in#") and "█" in drawing[0]

    with board.stream("/ui/stream") as frames:
        assert f"{listed['name']} was signed in through it" in command(board.home, "token", "revoke", "laptop").stdout
        assert len(list(frames)) <= 1
    assert [board.http.get("/", headers=headers).status_code for headers in ({}, bearer(key))] == [401, 401]


def test_one_browser_is_revoked_alone_but_takes_along_those_that_it_signed_in(home):
    access = Access(home)
    first, other = sign_in(access), sign_in(access)
    child = sign_in(access, access.bearer(first.key, NOBODY))
    unused_code = access.new_link_code(access.bearer(child.key, NOBODY))
    names = [listed["name"] for listed in browsers(home.root)]
    assert [listed["through"] for listed in browsers(home.root)] == ["owner", "owner", names[0]]
    assert command(home.root, "token", "revoke", names[0]).exit_code == 0
    for made, is_left in ((first, False), (child, False), (other, True)):
        assert (may_act(access, made), bool(access.cookie(made.cookie))) == (is_left, is_left)
    assert access.sign_in(unused_code, with_cookie=True) is None


def test_a_remembered_sign_in_expires_and_only_the_owner_renews_it(home, monkeypatch):
    access, now = Access(home), time.time()
    made = sign_in(access, remember=True)
    monkeypatch.setattr(time, "time", lambda: now + SIGN_IN_SECONDS - 60)
    access = Access(home)
    again = sign_in(access, access.bearer(made.key, NOBODY), old_key=made.key)
    child = sign_in(access, access.bearer(again.key, NOBODY))
    assert may_act(access, again) and may_act(access, child)
    monkeypatch.setattr(time, "time", lambda: now + SIGN_IN_SECONDS + 2)
    assert [access.bearer(one.key, NOBODY) or access.cookie(one.cookie) for one in (again, child)] == [None, None]
    assert browsers(home.root) == []


def test_a_new_sign_in_replaces_the_old_one_and_keeps_a_browser_remembered(home):
    access = Access(home)
    plain = sign_in(access)
    remembered = sign_in(access, remember=True, old_key=plain.key)
    latest = sign_in(access, old_key=remembered.key)
    stranger = sign_in(access, old_key=latest.cookie)
    restarted = Access(home)
    assert [may_act(restarted, made) for made in (plain, remembered, latest, stranger)] == [False, False, True, False]
    assert [listed["remembered"] for listed in browsers(home.root)] == [True, False]


def test_a_sign_in_of_an_earlier_release_is_listed_and_revoked_with_its_cookie(home):
    stored = {"name": "browser", "created": 1, "expires": time.time() + 60}
    key, cookie = stored | {"scopes": ["read", "mark"]}, stored | {"scopes": ["read"]}
    StateTable(home.state, "tokens").update({hash_of("key"): key, hash_of("cookie"): cookie})
    [listed] = browsers(home.root)
    assert Access(home).cookie("cookie") and (listed["device"], listed["through"]) == (None, None)
    command(home.root, "token", "revoke", listed["name"])
    assert Access(home).tokens.all() == []


@pytest.mark.parametrize(
    ("user_agent", "name"),
    [
        (
            "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 Chrome/140.0 Mobile Safari/537.36",
            "Chrome on Android",
        ),
        ("Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/140.0 Safari/537.36 Edg/140.0", "Edge on Windows"),
        ("Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", "Firefox on Linux"),
        ("\x1b[2Jcurl/8", None),
    ],
)
def test_a_browser_is_named_in_the_boards_own_words(user_agent, name):
    assert device_name(user_agent) == name
