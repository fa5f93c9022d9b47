"""Content that a sample history does not have: too long, too many, or written right to left."""

import time

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults

FIRST_LETTER_IS_RIGHTMOST = """element => {
    const text = (element.querySelector("p") ?? element).firstChild;
    const left = (index) => {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + 1);
        return range.getBoundingClientRect().left;
    };
    return left(0) > left(text.length - 1);
}"""


def test_long_names_and_many_subagents_leave_the_next_wait_in_view(board, visit):
    board.post("parent", cwd="/work/" + "p" * 150)
    board.send([{"session": f"sub{n:02}", "parent": "parent", "kind": "read", "summary": "reads"} for n in range(60)])
    board.post("sub59", kind="wait")
    board.post("next", kind="wait", cwd="/work/shop")
    page = visit()
    expect(page.locator("#row-next")).to_be_in_viewport()
    expect(page.locator("#row-sub59")).to_be_visible()
    expect(page.locator(".subagent:visible")).to_have_count(8)
    page.get_by_text("52 more subagents at work").click()
    expect(page.locator(".subagent:visible")).to_have_count(60)

    # A usual label leaves room for the whole model.
    page.mouse.move(5, 5)
    board.post("7d56a3ae-a93c", parent="absent", model="gemini-2.5-flash")
    expect(page.locator("#row-7d56a3ae-a93c .label")).to_have_text("Session · 7d56a3ae")
    assert page.locator(".row .chip").evaluate("chip => chip.scrollWidth - chip.clientWidth") == 0
    page.set_viewport_size({"width": 375, "height": 800})
    assert not faults(page)


def test_words_from_the_right_keep_their_order_and_no_name_is_disguised(board, visit):
    sentence = "תקן את cart.py עכשיו"
    board.post("s", sentence, kind="prompt")
    board.post("s", sentence, kind="message")
    page = visit()
    for selector in (".title", ".line > span"):
        assert page.locator(selector).evaluate(FIRST_LETTER_IS_RIGHTMOST), selector

    board.post("s", "editing \u202eyp.trac", file="/\u202eyp.trac", branch="\u202eevil")
    expect(page.locator(".line")).to_have_text(r"editing \u202eyp.trac")
    expect(page.locator(".branch")).to_have_text(r"\u202eevil")
    page.goto("/s/s")
    expect(page.locator(".files code")).to_have_text(r"/\u202eyp.trac")
    expect(page.locator(".branch")).to_have_text(r"\u202eevil")
    for selector in ("h1", "#asked .prose", "#event-list .kind-message .prose"):
        assert page.locator(selector).evaluate(FIRST_LETTER_IS_RIGHTMOST), selector


def test_a_page_left_open_overnight_dates_yesterdays_prompt(board, visit):
    board.post("s", kind="prompt")
    page = visit("/s/s")
    board.stop()  # or the daemon's clock would correct the page's
    expect(page.locator(".speaker time")).to_have_text("")
    page.clock.set_system_time(time.time() + 86_400)
    expect(page.locator(".speaker time")).not_to_have_text("")
