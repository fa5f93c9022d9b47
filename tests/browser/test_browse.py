"""History, Search and Usage, and the export links."""

import time

import pytest
from playwright.sync_api import expect

from tests.browser.test_accessibility import faults
from tests.support import eventually, json_lines

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def filled(board):
    now = time.time()
    nell = {"session": "nell", "name": "Nell", "task": "45-cart.md", "model": "claude-opus-4-5", "cwd": "/srv/shop"}
    steps = [
        {"kind": "prompt", "detail": f"Round the cartTotal {MARKUP}", "usage": {"input": 900, "cost": 1.25}},
        {"kind": "wait", "summary": "wants to edit"},
        {"kind": "edit", "tool": "Edit", "file": "/srv/shop/src/cart.py", "diff": "+round(walrus)"},
        *({"kind": "message", "detail": f"filler {number}"} for number in range(300)),
        {"kind": "end"},
    ]
    board.send([nell | {"ts": now - 40_000 + 90 * number} | step for number, step in enumerate(steps)])
    old = {"kind": "prompt", "cwd": f"/srv/{MARKUP}", "model": "local", "usage": {"output": 10}}
    board.send(
        [old | {"session": f"old-{n}", "ts": now - 86400 * (40 + n), "summary": f"chore {n}"} for n in range(55)]
    )
    return board


def test_history_pages_and_filters(filled, visit):
    page = visit()
    page.keyboard.press("h")
    expect(page.locator(".history-row")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".history-row .title")).to_have_text([f"chore {number}" for number in range(49, 55)])
    page.get_by_label("Task").select_option("45-cart.md")
    expect(page.locator(".history-row .label")).to_have_text(["Nell · #45"])
    page.reload()
    expect(page.get_by_label("Task")).to_have_value("45-cart.md")
    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(page.locator("#no-results")).to_contain_text("No session matches")
    assert "'since' must be" in page.goto("/history?since=soon").text().replace("&#39;", "'")


def test_unpriced_tokens_do_not_run_into_the_date(board, visit):
    when = {"session": "s", "ts": time.time() - 86400 * 40}
    board.send([when | {"usage": {"model": "local", "input": 191_000}}, when | {"usage": {"input": 1, "cost": 12.5}}])
    page = visit("/history")
    words, cell = (page.locator(part).bounding_box() for part in (".history-row .unpriced", ".history-row .cost"))
    assert cell["x"] - 1 <= words["x"] and words["x"] + words["width"] <= cell["x"] + cell["width"] + 1


def test_search_as_one_types_and_open_at_the_event(filled, visit):
    page = visit("/search")
    page.keyboard.type("tot")
    expect(page.locator("mark")).to_have_text(["Tot"])
    expect(page.locator(".snippet")).to_contain_text(MARKUP)
    page.get_by_role("searchbox").fill("filler")
    expect(page.locator(".hit")).to_have_count(3)
    page.get_by_role("link", name="All its matches").click()
    expect(page.locator(".hit")).to_have_count(50)
    expect(page.locator("#connection")).to_have_text("Live")
    page.get_by_role("searchbox").fill("file:src/cart.py")
    page.keyboard.press("Enter")
    expect(page.locator(".hit a:focus")).to_contain_text("cart.py")
    page.keyboard.press("Enter")
    page.wait_for_url("**/s/nell?at=3&mark=*")
    expect(page.locator(".event", has_text="walrus")).to_be_in_viewport()
    for name, start in (("Markdown", "# Round the cartTotal"), ("JSON Lines", '{"boardExport":1')):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.path().read_text().startswith(start)


def test_search_says_when_it_is_behind_and_catches_up_by_itself(daemon, visit):
    (daemon.home / "cache").mkdir()
    (obstacle := daemon.home / "cache/search").touch()
    daemon.start(caught_up=False).post("s", "walrus")
    page = visit("/search?q=walrus")
    expect(page.locator("#incomplete")).to_contain_text("Still indexing 1 session to go")
    assert not daemon.get("/healthz")["caughtUp"]
    eventually(lambda: "search index cannot be written" in daemon.http.get("/api/doctor").text)
    obstacle.unlink()
    expect(page.locator("mark")).to_have_text("walrus")
    expect(page.locator("#incomplete")).to_have_count(0)


def test_usage_by_period_and_grouping(filled, visit):
    page = visit("/usage")
    expect(page.locator("#total-cost")).to_have_text("$1.25")
    expect(page.locator("#total-waited")).to_have_text("1m 30s")
    expect(page.locator("#breakdown .bar")).to_have_count(30)
    assert page.locator("#breakdown .bar .c0").bounding_box()["height"] == pytest.approx(220 * 1.25 / 1.5, abs=1)
    page.get_by_role("link", name="All time").click()
    expect(page.locator("#totals")).to_contain_text("plus 550 unpriced tokens")
    page.get_by_role("link", name="Project", exact=True).click()
    expect(page.locator("tbody th")).to_have_text(["shop", MARKUP])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().splitlines()[1] == '"shop",900,0,0,0,1.25,0,1,90.0,0'
    page.go_back()
    expect(page.locator("tbody th")).to_have_text(["opus-4-5", "local"])
    (filled.sessions / "odd.jsonl").write_text(json_lines(*({"ts": ts, "usage": {}} for ts in (0, 3e10))))
    eventually(lambda: filled.row("odd").get("count"), 2)
    for query in ("days=all&by=day", "days=7&by=session&session=odd", "since=2900-01-01", "until=1&by=task"):
        assert filled.http.get(f"/usage?{query}").status_code == 200, query
    assert filled.http.get("/usage?days=8").status_code == 422


def test_axe_in_both_themes_and_a_narrow_window(filled, context):
    page = context.new_page()
    for path in ("/history?q=chore+5", "/search?q=round", "/search?q=absent", "/usage?days=90&by=project"):
        page.goto(path)
        for theme, width in (("light", 1300), ("dark", 375)):
            page.set_viewport_size({"width": width, "height": 900})
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            assert not faults(page), (theme, path)
