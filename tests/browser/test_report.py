import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults_in_every_look

WITHOUT_CLIPBOARD = """() => {
  Object.defineProperty(navigator, "clipboard", { value: undefined });
  addEventListener("copy", ({ target }) => (window.copied = target.value.slice(0, target.selectionEnd)));
}"""


def test_yesterday_in_the_browsers_time_zone_is_charted_and_copied(board, visit):
    today = datetime.fromtimestamp(time.time(), ZoneInfo("America/Chicago")).replace(hour=0, minute=0, second=0)
    late = (today - timedelta(hours=1)).timestamp()
    board.post("s", "Fix the <b>cart</b>", kind="prompt", ts=late, branch="SHOP-101-cart")
    board.post("s", "May I deploy?", kind="wait", ts=late + 600)
    board.post("s", "Overloaded", kind="error", ts=late + 1200)
    page = visit()
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#connection")).to_have_text("Live")
    page.get_by_role("link", name="Yesterday").click()
    expect(page.locator("#follow-up")).to_contain_text("Failed Fix the <b>cart</b> SHOP-101 Overloaded")
    expect(page.locator(".ticks text").first).to_have_text("23:00")
    expect(page.locator("li.day-lane .figure")).to_have_text("worked 10m, waited 10m")
    work, wait = (page.locator(f"li.day-lane .{kind}").bounding_box() for kind in ("work", "wait"))
    assert wait["height"] > work["height"] and abs(wait["x"] - work["x"] - work["width"] / 2) < 5

    page.get_by_role("link", name="Branch", exact=True).click()
    expect(page.locator(".report-group h2")).to_have_text("SHOP-101-cart")
    page.evaluate(WITHOUT_CLIPBOARD)
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator("#toast")).to_have_text("Copied.")
    same = "/api/report?since=yesterday&until=yesterday&by=branch&tz=America/Chicago&format=md"
    assert page.evaluate("copied") == board.http.get(same).text
    assert not faults_in_every_look(page)
