"""A team's board in a browser: signing in, watching a member's session with no way to act on it, and signing out."""

import contextlib
import time

import pytest
from playwright.sync_api import expect

from board.team import tokens
from tests.team.members import Member
from tests.team.servers import Server


@pytest.fixture
def daemon(tmp_path, database_url):
    with contextlib.closing(Server(tmp_path / "server", database_url)) as server:
        yield server.start()


def test_a_reader_signs_in_watches_and_signs_out(context, daemon, engine, sql):
    engine.now = time.time()
    member, page = Member(sql, "build-box", engine), context.new_page()
    changes = []
    page.on("request", lambda sent: sent.method != "GET" and changes.append(sent.url.removeprefix(daemon.url)))
    page.goto("/?project=shop")
    page.get_by_label("Token").fill(tokens.create(sql, "viewer", ["read"]))
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#empty")).to_contain_text(f"board forward {daemon.url}")
    assert page.url == f"{daemon.url}/?project=shop"

    engine.post(kind="wait", cwd="/srv/shop", title="Mend the cart")
    daemon.take(member)
    expect(page.locator("#group-blocked")).to_contain_text("Needs its owner")
    expect(page.locator(".wait-head")).to_contain_text("build-box has to answer")
    page.locator("#menu-owner summary").click()
    page.locator("#menu-owner").get_by_text("build-box").click()
    expect(page.locator("#filters")).to_contain_text("owner: build-box")
    expect(page).to_have_title("(1) waiting · Board")
    page.get_by_role("link", name="Mend the cart").click()
    expect(page.locator("#connection")).to_have_text("Live")
    for key in "grit#":
        page.keyboard.press(key)
    sql.execute("UPDATE senders SET heard_at = now() - interval '1 minute'")
    expect(page.locator(".badge")).to_contain_text("went quiet")

    other_tab = context.new_page()
    other_tab.goto("/usage")
    other_tab.get_by_role("button", name="Sign out").click()
    expect(page.locator("#signed-out")).to_be_visible()
    assert changes == ["/sign-in"]
