"""The Search page: finished queries, filters, paging, and opening a hit at its match."""

import html
import re
import time

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults


def lines(count, start=""):
    return "".join(f"{start}line {number}\n" for number in range(count))


def attributes(pattern, text):
    return [html.unescape(value) for value in re.findall(pattern, text)]


def test_enter_makes_a_query_exact_and_filters_and_pages_hold(board, visit):
    shop = {"cwd": "/srv/shop", "ts": time.time() - 60}
    board.send(
        [
            shop | {"session": "exact", "kind": "edit", "file": "src/cart.ts", "diff": "+4.17.2"},
            shop | {"session": "longer", "kind": "edit", "file": "src/cart.tsx", "diff": "+4.17.21"},
            *({"session": f"s{n % 55}", "ts": 1000 + n // 7, "detail": "walrus"} for n in range(275)),
        ]
    )
    board.http.patch("/api/sessions/exact", json={"title": "Gooseberry refactor"}).raise_for_status()
    page = visit("/search")
    box, results = page.get_by_role("searchbox"), page.locator(".search-result")
    for typed in ("file:src/cart.ts", "4.17.2"):
        box.fill(typed)
        expect(results).to_have_count(2)
        box.press("Enter")
        expect(results.locator("h2")).to_have_text(["Gooseberry refactor"])
    page.reload()
    expect(results).to_have_count(1)
    page.goto("/search?q=gooseb")
    page.get_by_role("link", name="Take the last word").click()
    expect(page.locator(".hit")).to_contain_text(["title Gooseberry refactor"])

    page.goto("/history?q=cart&status=ended&project=shop&project=web&since=1000&session=exact")
    active = page.locator("#active-filters li:not(.clear)")
    expect(active).to_have_count(5)
    page.get_by_role("link", name="Search inside").click()
    expect(page.get_by_label("Status")).to_have_value("ended")
    expect(page.locator("#no-results")).to_contain_text("with these filters")
    assert not faults(page)
    page.get_by_role("link", name="Clear status ended").click()
    page.get_by_role("link", name="Clear project web").click()
    expect(active.locator("strong")).to_have_text(["shop", "exact", "1000"])
    expect(results).to_have_count(1)
    page.get_by_role("link", name="Clear the filters").click()
    expect(results).to_have_count(2)

    for path, count in (("/search?q=walrus", 55), ("/history", 57)):
        seen = []
        while path:
            text = board.http.get(path).text
            seen += attributes(r'data-session="(.*?)"', text)
            [path] = attributes(r'href="([^"]*)" rel="next"', text) or [None]
        assert len(seen) == len(set(seen)) == count


def test_a_hit_opens_at_its_match(board, visit):
    read = {"kind": "read", "tool": "Read", "file": "a.py"}
    patch = [{"path": "one.py", "diff": lines(200, "+")}, {"path": "docs/two.md", "diff": "+ibex"}]
    cases = [
        ("4.17.2", "4.17.2", {"kind": "command", "cmd": "ls", "detail": f"4.17.21\n{lines(400)}v4.17.2\n{lines(99)}"}),
        ("big heron", "heron", {"kind": "message", "detail": f"a big one\n{lines(400)}big **heron**\n{lines(99)}"}),
        ("creme", "Crème", {"kind": "prompt", "detail": f"{lines(200)}Crème\n{lines(20)}"}),
        ("otter", "Otter", read | {"detail": f"{lines(300)}def seaOtter(): pass\n{lines(50)}"}),
        ("stoat", "stoat", {"kind": "edit", "file": "b.txt", "diff": f"{lines(3200, '+')}+stoat\n"}),
        ("lynx", "lynx", {"kind": "message", "detail": "See [this](https://example.test/lynx)."}),
        ("ibex", "ibex", {"kind": "edit", "file": "one.py", "facts": {"files": patch}}),
        ("file:okapi.md", "okapi.md", {"kind": "edit", "facts": {"files": [patch[0], {"path": "okapi.md"}]}}),
    ]
    events = [one for _, _, event in cases for one in (read, read, event, read)] + [{"detail": "filler"}] * 30
    board.send([{"session": "s", "id": number} | event for number, event in enumerate(events)])
    page = visit("/search?q=creme")
    page.locator(".hit a").click()
    expect(page.locator(".event mark")).to_be_in_viewport(ratio=1)
    expect(page.locator("#connection")).to_have_text("Live")
    board.send([{"session": "s", "id": 10, "detail": f"{lines(200)}Crème brûlée\n{lines(20)}"}])
    expect(page.locator(".event", has_text="brûlée").locator("mark")).to_be_in_viewport()

    for typed, marked, _ in cases:
        [link] = attributes(r'href="([^"]*)" data-stop', board.http.get("/ui/search", params={"q": typed}).text)
        page.goto(link)
        expect(page.locator(".event mark", has_text=marked).last).to_be_in_viewport(ratio=1)
        expect(page.locator(".event mark", has_text=marked)).to_have_count(1)
        if typed in ("stoat", "lynx"):
            expect(page.locator(".unshown")).to_contain_text("not shown above")
