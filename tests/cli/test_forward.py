"""`board forward` with the daemon down. tests/forward/test_two_boards.py runs it beside real daemons."""

import contextlib
import json

import pytest
from click.testing import CliRunner

from board.cli.main import main
from board.forward.settings import read_settings
from board.system.home import Home
from tests.forward.faulty_receiver import FaultyReceiver
from tests.inprocess import Engine
from tests.support import free_port

TOKEN = "brd_the-token"


@pytest.fixture
def home(user_home):
    engine = Engine(user_home / ".agent-board")
    engine.post("a", kind="prompt", summary="a private wish", cwd="/srv/shop")
    engine.post("b", kind="prompt", summary="another wish", cwd="/srv/blog")
    engine.checkpoint()
    engine.close()
    return Home(user_home / ".agent-board")


@pytest.fixture
def far():
    with contextlib.closing(FaultyReceiver()) as receiver:
        yield receiver


def forward(*arguments, token=TOKEN):
    result = CliRunner().invoke(main, ["forward", *arguments], env={"BOARD_TOKEN": token}, catch_exceptions=False)
    assert TOKEN not in result.output
    return result


def test_the_choice_is_kept_for_the_owner_alone_until_it_is_turned_off(home, far):
    assert forward(f"{far.url}/", "--project", "shop").output.splitlines() == [
        f"Forwarding only numbers from shop to {far.url} as ann.",
        "The board is not running. It begins when you start it.",
    ]
    assert {path.stat().st_mode & 0o777 for path in (home.forwarding, home.forwarding_key)} == {0o600}
    assert "once the board runs: at least 1 session behind" in forward().output
    assert forward(far.url, "--share", "all", token="").exit_code == 0
    assert (read_settings(home).token, json.loads(forward("--json").output)["behind"]) == (TOKEN, 2)
    assert "keeps what it has" in forward("--off").output
    assert (home.forwarding.exists(), forward("--json").output) == (False, "null\n")


def test_a_receiver_that_is_down_is_accepted_with_a_note(home):
    result = forward(f"http://127.0.0.1:{free_port()}")
    assert "could not be checked: it cannot be reached (nothing listens there)" in result.output
    assert (result.exit_code, home.forwarding.exists()) == (0, True)


@pytest.mark.parametrize(
    ("url", "token", "fault", "cause"),
    [
        ("board.invalid", TOKEN, None, "must start with https://"),
        ("http://board.invalid", TOKEN, None, "would travel to board.invalid unencrypted"),
        ("http://127.0.0.1.invalid", TOKEN, None, "unencrypted"),
        (f"https://ann:{TOKEN}@board.invalid", TOKEN, None, "must hold no user name"),
        ("https://board.invalid:99999", TOKEN, None, "invalid host or port"),
        ("http://{far}", "", None, "set BOARD_TOKEN"),
        ("http://{far}", f"Bearer {TOKEN}", None, "must be a token alone"),
        ("http://{far}", TOKEN, (401, {}), "it answers 401 (not now). Run `board forward` again"),
        ("http://{far}", TOKEN, (404, {}), "it has no route /api/forward"),
        ("http://{far}", TOKEN, (200, {}), "not as a board does"),
        ("http://{far}", TOKEN, (301, {"location": "/login?x=1"}), "it redirects to /login."),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(home, far, url, token, fault, cause):
    far.fault = lambda *_: fault
    result = forward(url.format(far=far.url.removeprefix("http://")), token=token)
    assert cause in result.output
    assert (result.exit_code, home.forwarding.exists()) == (1, False)


def test_a_dry_run_prints_what_would_go_and_sends_and_keeps_nothing(home, far):
    numbers = forward(far.url, "--dry-run", token="")
    batch, *updates = map(json.loads, numbers.stdout.splitlines())
    assert (batch.keys(), [one["summary"]["project"] for one in updates]) == (
        {"version", "home", "host"},
        ["shop", "blog"],
    )
    assert "wish" not in numbers.stdout
    assert "would send 2 sessions. The board is not running" in numbers.stderr
    whole = forward("--dry-run", "--share", "all", "--project", "/srv/shop/").stdout
    assert ("a private wish" in whole, "another wish" in whole) == (True, False)
    assert (far.requests, home.forwarding.exists(), (home.state / "feed-forward.jsonl").exists()) == ([], False, False)
