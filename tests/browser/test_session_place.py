"""On a session's page, what the reader looks at stays where it is, and is there again when they come back."""

import itertools
import time

import pytest
from playwright.sync_api import expect

from tests.support import eventually

LONG_TEXT = "\n\n".join(f"Paragraph {number} of a text that takes room." for number in range(14))
NEXT_FRAMES = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def calls(session, count, failing=()):
    start = time.time() - 200
    return [
        {"session": session, "kind": "command", "summary": f"step {n}", "ts": start + n / 10, "ok": n not in failing}
        | {"detail": "\n".join(f"line {line}" for line in range(80))}
        for n in range(1, count + 1)
    ]


def top_of(page, selector):
    page.evaluate(NEXT_FRAMES)
    return page.locator(selector).bounding_box()["y"]


def near(y):
    return pytest.approx(y, abs=1.5)


def open_call(page, seq, block="center"):
    page.locator(f"#e{seq}").evaluate("(event, block) => event.scrollIntoView({block})", block)
    page.locator(f"#e{seq} summary").click()
    expect(page.locator(f"#e{seq} .output")).to_be_visible()
    return top_of(page, f"#e{seq}")


def test_an_open_call_stays_while_all_around_it_grows(board, visit):
    page = visit()
    screens = [(1280, 60, 30, "center"), (1280, 60, 30, "start"), (1280, 3, 2, "start")]
    screens += [(950, 60, 30, "center"), (950, 3, 2, "start"), (390, 60, 30, "center")]
    for number, (width, count, seq, block) in enumerate(screens):
        session = f"s{number}"
        board.send(calls(session, count))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"/s/{session}")
        place = open_call(page, seq, block)
        grown = [{"kind": kind, "detail": LONG_TEXT} for kind in ("prompt", "message")]
        grown += [{"kind": "edit", "file": f"{n}.py"} for n in range(8)]
        grown += [{"session": f"{session}-{n}", "parent": session, "kind": "read"} for n in range(8)]
        grown += [{"kind": "wait", "summary": "Which one?", "detail": LONG_TEXT}]
        board.send([{"session": session} | event for event in grown])
        expect(page.locator(".wait-details")).to_be_attached()
        assert top_of(page, f"#e{seq}") == near(place), screens[number]
        expect(page.locator(f"#e{seq} .output")).to_be_in_viewport(ratio=0.5)
        if width == 1280:
            expect(page.locator(".wait-details")).to_be_in_viewport(ratio=0.7)
        board.post(session, "went on", "command")
        expect(page.locator(".wait-details")).to_have_count(0)
        assert top_of(page, f"#e{seq}") == near(place), screens[number]


def test_an_open_fold_stays_open_whichever_reads_join_it(board, visit):
    start, seqs = time.time() - 100, itertools.count(1)

    def read(at):
        board.post("s", f"Read {at}.py", "read", ts=start + at, detail="text")
        expect(page.locator(f"#e{next(seqs)}")).to_be_attached()

    board.send([{"session": "s", "kind": "read", "ts": start + 10 + next(seqs)} for _ in range(3)])
    page = visit("/s/s")
    page.locator(".run > details > summary").click()
    for at in (20, 1):
        read(at)
        expect(page.locator("#e2")).to_be_visible(timeout=2000)
    page.locator(".run > details > summary").click()
    read(0)
    expect(page.locator("#e2")).to_be_hidden()


@pytest.mark.parametrize("width", [1280, 390])
def test_the_place_is_kept_through_back_reload_and_filters(board, visit, width):
    events = calls("s", 400, failing={20, 40, 390})
    events[348] |= {"kind": "subagent", "facts": {"child": "sub"}}
    for event in events[344:347]:
        event["kind"] = "read"
    board.send([*events, {"session": "sub", "parent": "s", "kind": "report"}])
    page = visit("/s/s")
    page.set_viewport_size({"width": width, "height": 800})

    def is_at(seq, place):
        expect(page.locator(f"#e{seq} .lazy > :first-child")).to_be_visible()
        eventually(lambda: top_of(page, f"#e{seq}"), near(place), seconds=5)

    def show(name):
        page.keyboard.press(name[0])
        expect(page.locator(f"#show-{name}")).to_have_attribute("aria-current", "true")

    page.locator(".run > details > summary").click()
    page.locator("#e349 summary").click()
    link = page.get_by_text("Open this subagent’s session")
    link.evaluate("link => link.scrollIntoView({block: 'center'})")
    place = top_of(page, "#e349")
    for come_back in (page.go_back, page.locator(".parent a").click):
        link.click()
        expect(page.locator(".parent")).to_be_visible()
        come_back()
        is_at(349, place)
        expect(page.locator("#e346")).to_be_visible()
    show("failures")
    show("all")
    is_at(349, place)
    expect(page.locator("#e346")).to_be_visible()

    show("failures")
    place = open_call(page, 40)
    for name in ("all", "failures", "all"):
        show(name)
        is_at(40, place)
    page.locator("#e40 .output").evaluate("output => output.scrollTop = 300")
    page.reload()
    is_at(40, place)
    expect(page.locator("#e40 .output")).to_have_js_property("scrollTop", 300)
    page.goto("/")
    page.goto("/s/s")
    expect(page.locator("#e400")).to_be_attached()
