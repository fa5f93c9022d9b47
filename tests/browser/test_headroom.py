import re
import time

from playwright.sync_api import expect


def test_limits_arrive_in_the_header_and_fit_a_phone_and_rows_show_their_context(daemon, visit):
    (daemon.home / "config.toml").write_text("[budget]\nsession = 1")
    daemon.start("--no-follow")
    daemon.post("s", usage={"input": 64_000, "model": "gpt-4o", "cost": 2})
    page = visit()
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#row-s .context")).to_have_text("50% context")
    expect(page.locator("#row-s [data-kind=budget]")).to_contain_text("over the session's budget of $1.00")
    expect(page.locator("#limits")).to_be_hidden()
    now = time.time()
    readings = [
        {"source": source, "windowMinutes": minutes, "usedPercent": 100, "resetsAt": now + 59 * minutes, "at": now}
        for source in ("claude", "codex")
        for minutes in (300, 10080)
    ]
    daemon.post("s", kind="usage", facts={"limits": readings})
    expect(page.locator("header .limit b")).to_have_text(["100%"] * 4)
    expect(page.locator("header .limit time").last).to_have_text(re.compile(r"^\w{3} \d\d? \d\d:\d\d$"))
    fits_the_longest_times = """() => {
        limits.querySelectorAll("time").forEach((time, at) => time.textContent = at % 2 ? "May 28 00:00" : "Wed 00:00");
        return limits.scrollWidth <= limits.clientWidth && limits.scrollHeight <= limits.clientHeight;
    }"""
    assert page.evaluate(fits_the_longest_times)
    page.goto("/usage")
    expect(page.locator("header .limit")).to_have_count(4)
    expect(page.locator("#budgets")).to_contain_text("$2.00 of a budget of $1.00: passed")
