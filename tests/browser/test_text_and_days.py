"""How a sender's text reads on every page, and whose days and sessions the filters choose."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults

REPLY = """\
See https://example.test/a_b_(c). Not README.md, ftp://example.test, me@example.test or `https://example.test/code`.

It &#x202e;deliaf.

| Package | Requests | Responsibility | Maintainer | Observations |
|---|---|---|---|---|
| authentication | 1200 | internationalisation | infrastructure | a long remark that may wrap between words |
"""
LINES_OF_TEXT = """cell => {
    const range = new Range();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
}"""


def coded(word):
    return f"\x1b[38:5:196m\x1b]8;;https://example.test\x1b\\{word}\x1b]8;;\x1b\\\x1b(B\x9b0m"


def test_no_page_shows_a_terminal_code_and_a_reply_reads_well(board, visit):
    who = {"session": "s", "name": coded("Nell"), "model": "\x1b[1mlocal", "cwd": "/srv/\x1b[1mshop"}
    steps = [
        {"kind": "prompt", "detail": f"Mend the {coded('walrus')}", "usage": {"input": 5}},
        {"kind": "command", "summary": coded("build"), "cmd": "make", "detail": f"{coded('walrus')} built"},
        {"kind": "message", "detail": f"{coded('Mended')}. {REPLY}"},
    ]
    board.send([who | step for step in steps])
    page = visit()
    for path in ("/", "/history", "/search?q=walrus", "/usage?by=session", "/s/s"):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(panel => panel.open = true)")
        expect(page.locator(".lazy:empty")).to_have_count(0)
        expect(page.locator("main")).to_contain_text("Mend the walrus")
        shown = page.locator("main").inner_text()
        assert not [junk for junk in ("\x1b", "x1b", "\x9b", "x9b", "38:5", "8;;", "\u202e") if junk in shown], path
    assert page.title().endswith("Mend the walrus · Board")

    page.set_viewport_size({"width": 390, "height": 800})
    reply = page.locator("#event-list .kind-message .prose")
    expect(reply).to_contain_text(r"It \u202edeliaf.")
    expect(reply.locator("a")).to_have_text(["https://example.test/a_b_(c)"])
    expect(reply.locator("a")).to_have_attribute("href", "https://example.test/a_b_(c)")
    assert [cell.evaluate(LINES_OF_TEXT) for cell in reply.locator("td").all()[:4]] == [1] * 4
    assert reply.locator("table").evaluate("table => table.scrollWidth > table.clientWidth")
    assert not faults(page)

    board.post("s", "wants to run ls", kind="wait", cmd="ls \x1b]0;rm\u200dx\x07")
    expect(page.locator(".wait-details .code")).to_have_text("ls U+001B]0;rmU+200DxU+0007")


def test_days_are_the_browsers_and_an_end_date_is_included(board, visit):
    chicago = ZoneInfo("America/Chicago")
    # 2 November 2025 had 25 hours there.
    times = {"before": (1, 23, 50), "first": (2, 0, 10), "last": (2, 23, 50), "after": (3, 0, 10)}
    moments = {name: datetime(2025, 11, *time, tzinfo=chicago) for name, time in times.items()}
    now = datetime.now(chicago)
    moments |= {"now": now, "last month": now.replace(day=1, hour=0, minute=0) - timedelta(minutes=10)}
    board.send(
        [
            {"session": name, "kind": "prompt", "summary": name, "ts": moment.timestamp(), "usage": {"cost": 2**place}}
            | ({"agent": "a1"} if name == "first" else {})
            for place, (name, moment) in enumerate(moments.items())
        ]
    )
    page = visit("/usage?by=day")
    expect(page.locator("#switches")).to_contain_text("America/Chicago")
    for period, cost in (("Today", "$16.00"), ("Last month", "$32.00"), ("This month", "$16.00")):
        page.get_by_role("link", name=period).click()
        expect(page.locator("#total-cost")).to_have_text(cost)
    for field in ("From", "To"):
        page.get_by_label(field, exact=True).fill("2025-11-02")
    expect(page.locator("#total-cost")).to_have_text("$6.00")
    expect(page.locator("tbody th")).to_have_text(["2025-11-02"])
    csv = board.http.get(page.get_by_role("link", name="CSV").get_attribute("href")).text
    assert [line.split(",")[::5] for line in csv.splitlines()[1:]] == [['"2025-11-02"', "6.0"]]

    page.goto("/history?since=2025-11-02&until=2025-11-02")
    expect(page.locator(".history-row .title")).to_have_text(["last", "first"])
    is_cut = """select => {
        const width = select.offsetWidth;
        select.style.maxWidth = "none";
        return select.offsetWidth > width;
    }"""
    assert not page.get_by_label("Outcome").evaluate(is_cut)
    page.get_by_label("Agent").select_option("You")
    expect(page.locator(".history-row .title")).to_have_text(["last"])

    # The API's `until` is still the first moment left out, and a browser's cookie does not change its days.
    query = "/api/usage?by=day&since=2025-11-02&until=2025-11-03"
    in_utc = board.get("/api/usage", by="day", since="2025-11-02", until="2025-11-03", tz=str(UTC))
    assert [(row["key"], row["cost"]) for row in in_utc["rows"]] == [("2025-11-02", 3)]
    assert page.evaluate("async path => (await fetch(path)).json()", query) == board.http.get(query).json()
    for zone in ("Mars/Olympus", "../etc/passwd", "America", "leapseconds"):
        assert board.http.get("/api/usage", params={"tz": zone}).status_code == 422
    assert board.http.get("/usage", headers={"cookie": "board-time-zone=Etc/Unknown"}).status_code == 200
    assert board.http.get("/usage?until=9999-12-31").status_code in (200, 422)
