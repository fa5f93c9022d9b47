"""axe-core and a narrow window, on the sample history, which holds every kind of row and event."""

import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from board.cli.demo import LIVE_SECONDS, script_ending_at

NELL = "/s/7c1e52b0-3d4a-4f8e-9b61-0a5d2c7e91f4"
OPEN_ALL = "document.querySelectorAll('details').forEach(panel => panel.open = true)"


def faults(page):
    """What axe-core finds, and whatever makes the page scroll sideways."""
    violations = Axe().run(page).response["violations"]
    found = [(rule["id"], node["html"], node["failureSummary"]) for rule in violations for node in rule["nodes"]]
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    return found + ([f"{overflow} px too wide"] if overflow > 0 else [])


@pytest.mark.parametrize(("theme", "width"), [("light", 1300), ("dark", 1300), ("light", 375)])
def test_every_screen(board, visit, theme, width):
    page = visit()
    page.set_viewport_size({"width": width, "height": 1600})
    if theme == "dark":
        page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("color", {"light": "rgb(23, 28, 36)", "dark": "rgb(231, 234, 240)"}[theme])
    assert not faults(page)
    board.send([event for due, event in script_ending_at(time.time() + LIVE_SECONDS) if due <= time.time()])
    board.post("finished", kind="report")
    for path in ("/", NELL, "/s/unknown"):
        page.goto(path)
        page.evaluate(OPEN_ALL)
        expect(page.locator(".lazy:empty")).to_have_count(0)
        expect(page.locator("html")).to_have_attribute("data-theme", "dark" if theme == "dark" else "system")
        assert not faults(page), path
