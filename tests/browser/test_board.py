import re
import time

from playwright.sync_api import expect

from tests.support import json_lines

# Takes away the time limit for which the pointer holds the rows, so that a slow machine cannot outlast it.
HOLD_WITHOUT_LIMIT = """() => {
    const set = setTimeout;
    window.setTimeout = (run, delay) => (delay === 6000 ? 0 : set(run, delay));
}"""


def titles(page, group):
    return page.locator(f"#group-{group} .title")


def test_an_empty_board_shows_how_to_start_and_then_each_kind_of_label(board, visit):
    page = visit()
    command = page.locator("#empty pre", has_text="curl").inner_text()
    assert f"{board.url}/api/events" in command
    board.http.post("/api/events", content=command.split("'")[1])
    expect(page.locator("#row-s1 .label")).to_have_text("Nell")
    expect(page.locator("#empty")).to_have_count(0)
    expect(page.locator("#row-s1 .chip")).to_have_count(0)

    board.post("s1", task="45-cart.md", model="anthropic/claude-opus-4-8")
    board.post("r", agent="review-1", task="45-cart.md")
    board.post("a", agent="x")
    board.post("sess-mine")
    (board.sessions / "sess-old.jsonl").write_text(json_lines({"ts": 1e9, "session": "sess-old", "summary": "old"}))
    labels = ["Nell · #45", "Review · #45", "Agent", "You · sess-min", "Session · sess-old"]
    expect(page.locator(".row .label")).to_have_text(labels)
    expect(page.locator(".chip")).to_have_text(["opus-4-8"])
    expect(page.locator(".chip")).to_have_attribute("title", "anthropic/claude-opus-4-8")


def test_who_needs_me_for_what_and_where(board, visit):
    now = time.time()
    command = "rm -rf build &&\n  make deploy " + "x" * 400
    terminal = {"pane": "%3", "tty": "/dev/pts/4"}
    board.post("short", 'asks "Which?"', "wait", title="Short", detail="Which?\n- Euros\n- Dollars", ts=now - 5)
    board.post("long", f"wants to run {command}", "wait", title="Long", cmd=command, ts=now - 250, facts=terminal)
    board.post("parent", title="Parent", ts=now - 100)
    board.post("child", parent="parent", agent="c", name="Explore", ts=now - 90)
    page = visit()
    expect(titles(page, "blocked")).to_have_text(["Long", "Short"])
    assert page.locator("#row-long .wait-details pre").text_content() == command
    expect(page.locator("#row-long .place")).to_have_text("tmux pane %3 · pts/4")
    expect(page.locator("#row-short .wait-details li")).to_have_text(["Euros", "Dollars"])
    clock = page.locator("#row-long .clock")
    expect(clock).to_have_text(re.compile(r"4m \d\ds"))
    expect(clock).not_to_have_text(clock.inner_text())
    expect(page.locator("#group-working #row-parent #row-child .label")).to_have_text("Explore")

    board.post("child", "wants to edit a.py", "wait", diff="@@ -1 +1 @@\n-old\n+new", ts=now - 60)
    expect(titles(page, "blocked")).to_have_text(["Long", "Parent", "Short"])
    expect(page.locator("#row-parent .wait-head")).to_contain_text("Explore wants to edit a.py")
    expect(page.locator("#row-parent .diff .added")).to_have_text("new")


def test_a_row_shows_its_work_its_cost_and_warnings_that_clear(board, visit):
    plan = [{"text": "a", "state": "done"}, {"text": "b", "state": "pending"}]
    board.post("s", kind="plan", name="Reed", cwd="/src/api", branch="limits", facts={"plan": plan})
    board.post("s", file="/src/api/a.py", diff="@@\n+a\n+b\n-c", usage={"input": 1, "cost": 0.2})
    board.post("sub", parent="s", agent="x", file="/src/api/a.py", diff="@@\n+d", usage={"input": 1, "cost": 0.1})
    board.post("s", kind="usage", usage={"input": 10, "model": "unlisted"})
    board.send([{"session": "s", "kind": "test", "cmd": "pytest", "ok": False}] * 3)
    board.post("s", "pytest -q", running=True)
    row = visit().locator("#row-s")
    expect(row.locator(".where")).to_have_text("apilimits10 context")
    expect(row.locator(".what .line").first).to_have_text("pytest -q")
    expect(row.locator(".plan")).to_have_text("1/2")
    expect(row.locator(".changes")).to_have_text("1 file +3 −1 tests failed")
    expect(row.locator(".facts .cost > span")).to_have_text(
        ["$0.30, plus 10 unpriced tokens", "own $0.20, plus 10 unpriced tokens"]
    )
    expect(row.locator(".spark path").last).to_have_attribute("d", re.compile("v-"))
    expect(row.locator(".warning")).to_have_text("The same call failed 3 times in a row: pytest")
    board.post("s", kind="test", cmd="pytest", ok=True)
    expect(row.locator(".warning")).to_have_count(0)


def test_seen_and_dismissed_rows_by_keyboard_and_across_a_restart(board, visit):
    board.post("w", kind="wait", title="Waits")
    board.post("d", kind="report", title="Done")
    board.post("e", kind="report", title="Else")
    page = visit()
    page.keyboard.type("jx")
    expect(titles(page, "dismissed")).to_have_text(["Waits"])
    expect(page).to_have_title("✓ 2 done · Board")
    page.keyboard.type("jkx")
    expect(titles(page, "earlier")).to_have_text(["Else"])
    expect(titles(page, "done")).to_be_focused()

    board.stop()
    expect(page.locator("#connection")).to_have_text("Offline")
    expect(page.locator("#offline")).to_be_visible()
    board.start()
    board.post("new", title="New")
    expect(titles(page, "working")).to_have_text(["New"])
    expect(page.locator("#offline")).to_be_hidden()
    expect(titles(page, "dismissed")).to_have_text(["Waits"])
    expect(titles(page, "earlier")).to_have_text(["Else"])
    board.post("w", kind="wait")
    expect(titles(page, "blocked")).to_have_text(["Waits"])

    page.locator("#row-new").get_by_role("button", name="Dismiss").click()
    expect(titles(page, "working")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(titles(page, "working")).to_have_text(["New"])

    titles(page, "done").focus()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Done")
    expect(page).to_have_title("(1) needs you · Done · Board")  # opening it has marked it seen
    page.keyboard.press("b")
    expect(titles(page, "earlier")).to_have_text(["Else", "Done"])
    board.send([{"session": session, "kind": "report"} for session in "de"])
    page.get_by_role("button", name="Mark all seen").click()
    expect(titles(page, "earlier")).to_have_count(2)


def test_filters_live_in_the_url_and_never_hide_a_wait_silently(board, visit):
    board.post("a", title="Fix the cart", cwd="/src/shop")
    board.post("b", title="Old cart bug", cwd="/src/shop", ts=1e9)
    board.post("c", kind="wait", title="Pricing", cwd="/src/blog")
    page = visit()
    page.get_by_role("link", name="shop").click()
    expect(page.locator(".title")).to_have_text(["Fix the cart", "Old cart bug"])
    expect(page.locator(".elsewhere")).to_have_text("1 waiting outside this filter")
    page.keyboard.type("/CART old")
    expect(page.locator(".title")).to_have_text(["Old cart bug"])
    assert page.url == f"{board.url}/?project=shop&q=CART+old"
    page.reload()
    expect(page.locator(".title")).to_have_text(["Old cart bug"])
    page.locator("#filter").fill("nothing")
    expect(page.get_by_text("No session matches this filter")).to_be_visible()
    page.go_back()
    expect(page.locator(".title")).to_have_count(3)


def test_an_update_keeps_rows_under_the_pointer_and_focus_selection_and_panels(board, visit):
    board.post("a", title="First")
    board.post("b", title="Second")
    board.post("sub", kind="end", parent="b", agent="x")
    page = visit()
    page.evaluate(HOLD_WITHOUT_LIMIT)
    page.locator("#row-b summary").click()
    page.locator("#row-b .title").focus()
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#row-b .title'))")
    before = page.locator("#row-b").bounding_box()
    board.post("a", "wants to run ls", "wait", cmd="ls")
    expect(page.locator("#paused-note")).to_be_visible()
    expect(page.locator("#row-a .state")).to_have_text("waiting")
    assert page.locator("#row-b").bounding_box() == before

    page.mouse.move(5, 5)
    expect(titles(page, "blocked")).to_have_text(["First"])
    expect(page.locator("#row-a .wait-details pre")).to_be_in_viewport(ratio=1)
    board.post("b", "a later step")
    expect(page.locator("#row-b .line").first).to_have_text("a later step")
    assert page.evaluate("String(getSelection())") == "Second"
    board.post("b", kind="idle")
    expect(titles(page, "done")).to_be_focused()
    assert page.evaluate("String(getSelection())") == "Second"
    expect(page.locator("#row-sub")).to_be_visible()
