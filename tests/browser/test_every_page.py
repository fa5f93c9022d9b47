"""What the board tells its reader, and what all pages share: messages, and their size on a phone."""

import re
import resource
import time

import pytest
from playwright.sync_api import expect

from board.cli.demo import LIVE_SECONDS, script_ending_at
from tests.browser.test_accessibility import NELL, OPEN_ALL, faults
from tests.browser.test_board import titles
from tests.web.access.agent import Agent, printed

# Links inside running text are exempt. A link that is stretched over its row, or a title in a row that opens on a
# tap, is as large as that row.
SMALL_TARGETS = """() => [...document.querySelectorAll("a[href], button, input, select, summary")]
    .filter((target) => target.checkVisibility() && !target.closest(".prose"))
    .filter((target) => {
        const row = target.matches(".row [data-stop]") && target.closest(".row");
        const { width, height } = (row || target).getBoundingClientRect();
        return Math.min(width, height) < 43.9;
    })
    .map((target) => target.outerHTML.slice(0, 120))"""


def test_rows_name_their_agent_and_every_project_model_and_row_can_be_reached(board, visit):
    sources = {"a": "claude", "b": "otel", "c": "<my> script"}
    board.send([{"session": name, "kind": "edit", "source": source} for name, source in sources.items()])
    board.send([{"session": f"d{n}", "kind": "report", "cwd": f"/src/done{n % 12:02}"} for n in range(60)])
    board.post("works", cwd="/src/yard", model="claude-opus-4-8", title="Works")
    board.post("held", "rate limit", "other", facts={"heldUp": True})
    board.post("waits", kind="wait", cwd="/src/zoo")
    page = visit()
    shown = ["Claude Code", "OpenTelemetry", "<my> script"]
    expect(page.locator(".row .source")).to_have_text(shown)
    expect(page.locator("#row-a .label")).to_have_text("You · a")
    expect(page.locator("#filters > a").nth(1)).to_have_accessible_name("zoo 1 waiting")
    expect(page.locator("#filters > a").nth(2)).to_have_text("yard")
    assert page.locator("#row-held").inner_text().count("rate limit") == 1

    page.get_by_role("link", name="and 10 more").click()
    expect(titles(page, "done")).to_have_count(60)
    page.get_by_text("More projects").click()
    page.get_by_role("link", name="done11").click()
    expect(page.locator(".title")).to_have_count(5)
    expect(page.locator("#filters > [aria-current]")).to_have_text("done11")
    expect(page.locator(".menu[open]")).to_have_count(0)
    page.get_by_role("link", name="All projects").click()
    page.locator("summary", has_text="Model").click()
    page.get_by_role("link", name="opus-4-8").click()
    expect(page.locator(".title")).to_have_text(["Works"])

    page.goto("/history?source=claude&source=otel&source=<my> script")
    expect(page.locator(".row .source")).to_have_text(shown[::-1])
    expect(page.locator("#active-filters strong")).to_have_text(shown)
    expect(page.get_by_label("Source", exact=True).locator("[value=claude]")).to_have_text("Claude Code")


def test_a_signed_out_tab_says_so_and_commands_read_as_code(daemon, context, visit):
    board = daemon.start("--require-token")
    page = context.new_page()
    page.goto("/")
    expect(page.locator(".notice code").first).to_have_text("board open")
    assert "`" not in page.locator("main").inner_text()

    board.http.post("/api/events", json={"session": "s", "kind": "wait"}, headers=board.owner())
    page = visit(board.sign_in_link())
    page.evaluate("import('/static/toast.js').then(({ toast }) => toast('Run `<b>x</b>` or `<i>'))")
    assert page.locator("#toast > span").inner_html() == "Run <code>&lt;b&gt;x&lt;/b&gt;</code> or `&lt;i&gt;"
    board.cli("token", "revoke", "browser")
    expect(page.locator("#connection")).to_have_text("Signed out")
    expect(page.locator(".banner:visible")).to_have_text(re.compile("signed out.*board open"))
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#toast code")).to_have_text("board open")
    visit(board.sign_in_link()).close()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator(".banner:visible")).to_have_count(0)


def test_every_page_fits_a_small_phone_and_a_finger(board, visit):
    board.send([event for due, event in script_ending_at(time.time() + LIVE_SECONDS) if due <= time.time()])
    board.post("finished", kind="report")
    agent = Agent(board, "s")
    hook = agent.asks({"tool_name": "Bash", "tool_input": {"command": "ls", "run_in_background": True}})
    page = visit(board.sign_in_link())
    page.set_viewport_size({"width": 320, "height": 700})
    expect(page.locator(".arguments dt")).to_have_count(2)
    assert len({name.bounding_box()["height"] for name in page.locator(".arguments dt").all()}) == 1
    assert not faults(page)
    for path in ("/", NELL, "/history?status=working", "/usage", "/report?since=7d", "/search?q=test"):
        page.goto(path)
        expect(page.locator("#blocked-count")).to_be_in_viewport(ratio=1)
        page.evaluate(OPEN_ALL)
        expect(page.locator(".lazy:empty")).to_have_count(0)
        assert page.evaluate(SMALL_TARGETS) == [], path
        assert page.locator(".top").evaluate("top => top.scrollWidth") <= 320, path
    agent.says("busy")
    assert printed(hook) is None


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_banner_for_a_full_disk_comes_and_goes_on_open_pages(daemon, visit):
    board = daemon.start_for_limits()
    board.post("s")
    banners = [visit(path).locator("#storage") for path in ("/", "/usage", "/s/s")]
    board.limit_files(8192)
    assert board.http.post("/api/events", json={"session": "s", "detail": "word " * 2000}).status_code == 507
    for banner in banners:
        expect(banner).to_contain_text("cannot store events")
    expect(banners[0].page.locator("#heading-blocked")).to_have_text("Nobody is known to be waiting for you")
    board.limit_files()
    for banner in banners:
        expect(banner).to_contain_text("is lost: 1 of session s.")
        expect(banner).not_to_contain_text("cannot store events")
    board.cli("doctor", "--acknowledge")
    for banner in banners:
        expect(banner).to_be_hidden()
