"""axe-core and a narrow window, on the sample history, which holds every kind of row and event."""

import time

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from board.cli.demo import LIVE_SECONDS, script_ending_at

NELL = "/s/7c1e52b0-3d4a-4f8e-9b61-0a5d2c7e91f4"
OPEN_ALL = "document.querySelectorAll('details').forEach(panel => panel.open = true)"
INK = {"light": "rgb(23, 28, 36)", "dark": "rgb(231, 234, 240)"}
COLOUR_RULES = ["color-contrast", "link-in-text-block"]


def faults(page, rules=None):
    """What axe-core finds, and whatever makes the page scroll sideways."""
    options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate(Axe().axe_script)
    violations = page.evaluate("async options => (await axe.run(options)).violations", options)
    found = [(rule["id"], node["html"], node["failureSummary"]) for rule in violations for node in rule["nodes"]]
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    return found + ([f"{overflow} px too wide"] if overflow > 0 else [])


def faults_in_every_look(page):
    """The wide layout shows every part, so it is checked in both themes. A theme changes only colours."""
    found = []
    for theme, width, rules in (("light", 1300, None), ("dark", 1300, COLOUR_RULES), ("light", 375, None)):
        page.set_viewport_size({"width": width, "height": 1600})
        page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
        expect(page.locator("body")).to_have_css("color", INK[theme])
        found += [(theme, width, fault) for fault in faults(page, rules)]
    return found


def test_every_screen(board, visit):
    page = visit()
    expect(page.locator("html")).to_have_attribute("data-theme", "system")
    page.locator("#theme").click()
    assert not faults_in_every_look(page)
    board.send([event for due, event in script_ending_at(time.time() + LIVE_SECONDS) if due <= time.time()])
    board.post("finished", kind="report")
    for path in ("/", NELL, "/s/unknown"):
        page.goto(path)
        page.evaluate(OPEN_ALL)
        expect(page.locator(".lazy:empty")).to_have_count(0)
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        assert not faults_in_every_look(page), path
