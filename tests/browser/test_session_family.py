"""A session's page speaks for its subagents too, leads to any event, and can forget the session."""

import time

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults


def test_subagents_failures_lanes_and_links_to_events(board, visit):
    start = time.time() - 100
    board.post("s", "Audit the shop", "prompt", ts=start, source="claude", branch="b" * 60)
    board.post("s", kind="usage", ts=start, model="unheard-of-" * 4, usage={"input": 123_456})
    board.send([{"session": "s", "kind": "command", "id": str(n), "ts": start + 1 + n / 10} for n in range(300)])
    board.send({"session": "s", "id": "100", "removed": True})
    for n in range(9):
        who = {"parent": "s" if n else "sub1", "name": "general-purpose", "title": f"Audit part {n}"}
        board.post(f"sub{n}", f"make {n}", "command", ts=start + 40 + n, ok=n > 1, usage={"cost": n + 0.5}, **who)
    page = visit("/s/s")
    expect(page.locator(".about")).to_contain_text("Claude Code")
    expect(page.locator("#lane-sub2 a")).to_have_text("Audit part 2")
    expect(page.locator("#lane-sub2 .lane-cost")).to_have_text("$2.50")
    expect(page.locator("#lane-s .lane-cost")).to_have_text("unpriced")
    expect(page.locator("#lane-sub8")).not_to_be_in_viewport()
    page.get_by_role("button", name="↓ 5 more lanes").click()
    expect(page.locator("#lane-sub8")).to_be_in_viewport()

    page.keyboard.press("p")
    expect(page.locator("#e1")).to_be_in_viewport()
    page.keyboard.press("f")
    expect(page.locator("#show-failures")).to_have_text("Failures 2")
    expect(page.locator(".subagent-failures .summary")).to_have_text(["make 0", "make 1"])
    board.post("sub8", "make again", "command", ok=False)
    expect(page.locator("#show-failures")).to_have_text("Failures 3")
    page.set_viewport_size({"width": 320, "height": 700})
    assert not faults(page)
    page.get_by_role("link", name="make again").click()
    expect(page.locator("[data-linked]")).to_contain_text("make again")

    for seq in (103, 9999):
        page.goto(f"/s/s?at={seq}")
        expect(page.locator("#missing")).to_contain_text(f"Event {seq} is not in this session")
        expect(page.locator("#missing")).to_be_in_viewport()
    for query, show in (("at=5&show=failures", "all"), ("at=2", "other")):
        page.goto(f"/s/s?{query}")
        expect(page.locator("[data-linked]")).to_be_in_viewport()
        expect(page.locator("#kinds [aria-current]")).to_have_attribute("data-show", show)
        expect(page.locator("#missing")).to_be_empty()


def test_only_the_owner_forgets_and_only_after_confirming(board, visit):
    board.post("s", "Fix the cart", "prompt")
    board.post("sub", parent="s")
    board.post("other")
    page = visit("/s/s")
    dialog = page.get_by_role("dialog", name="Forget this session?")
    page.get_by_role("button", name="Forget…").click()
    expect(dialog).to_contain_text("deletes its 1 event and its 1 subagent")
    expect(dialog.get_by_text("board forget s")).to_be_visible()
    expect(dialog.get_by_role("button")).to_have_text(["Cancel"])

    visit(board.sign_in_link()).close()
    expect(dialog.get_by_role("button")).to_have_text(["Forget", "Cancel"])
    page.keyboard.press("Enter")
    expect(dialog).to_be_hidden()
    assert set(board.rows()) == {"s", "sub", "other"}

    page.get_by_role("button", name="Forget…").click()
    board.post("s")
    expect(dialog).to_contain_text("deletes its 2 events")
    dialog.get_by_role("button", name="Forget").click()
    expect(page.locator("#toast")).to_have_text("Forgot “Fix the cart”.")
    assert (page.url, set(board.rows())) == (f"{board.url}/", {"other"})
