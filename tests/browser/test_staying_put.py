"""Nothing moves under the user, and an action never reaches a row other than the one that it was aimed at."""

import contextlib
import subprocess
import time
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.browser.test_board import HOLD_WITHOUT_LIMIT, titles
from tests.web.access.agent import Agent, printed

PHONE = {"width": 390, "height": 800}
# The page's guards go by these two clocks. While both stand still, a slow machine cannot outlast a guard.
# `thaw` starts them again, a second later, which ends every guard.
FREEZE = """() => {
    const [clock, animate] = [performance.now.bind(performance), Element.prototype.animate];
    const now = clock();
    const paused = [];
    performance.now = () => now;
    Element.prototype.animate = function (...given) {
        paused.push(animate.apply(this, given));
        paused.at(-1).pause();
        return paused.at(-1);
    };
    window.thaw = () => {
        performance.now = () => clock() + 1000;
        Element.prototype.animate = animate;
        paused.forEach((animation) => animation.finish());
    };
}"""


@pytest.fixture
def has_touch():
    return True


class Terminal(Agent):
    """An agent with a process and a status file of its own, so that several can wait at once."""

    def __init__(self, board, session, process):
        super().__init__(board, session)
        self.pid = process.pid
        self.status_file = self.status_file.with_name(f"{self.pid}.json")

    def says(self, status):
        with mock.patch("os.getpid", return_value=self.pid):
            super().says(status)


@pytest.fixture
def asking(board):
    """Starts a session that asks for permission. Returns its agent, and the hook that waits for the answer."""
    with contextlib.ExitStack() as stack:

        def asking(session):
            agent = Terminal(board, session, stack.enter_context(subprocess.Popen("cat", stdin=subprocess.PIPE)))
            return agent, agent.asks()

        yield asking


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def settled(button):
    expect(button).to_be_visible()
    expect(button).to_have_css("pointer-events", "auto")
    return button


def test_answering_one_request_after_another_on_a_phone(browser, board, visit, asking):
    board.send([{"session": f"w{number}", "kind": "edit", "ts": time.time() - 60} for number in range(25)])
    (_, first), (_, second), (agent, third) = map(asking, "abc")
    page = visit(board.sign_in_link())
    page.set_viewport_size(PHONE)
    expect(page.locator(".approval")).to_have_count(3)
    page.evaluate("scrollTo(0, 30)")
    # Playwright cannot tap in Firefox.
    tap = page.mouse.click if browser.browser_type.name == "firefox" else page.touchscreen.tap

    deny = centre(settled(page.locator("#row-a").get_by_role("button", name="Deny")))
    page.evaluate(FREEZE)
    tap(*deny)
    assert printed(first)["behavior"] == "deny"
    expect(page.locator("#group-working #row-a")).to_be_attached()
    expect(page.locator("#heading-blocked")).to_be_in_viewport()
    expect(page.locator("#row-b .approval")).to_be_focused()
    tap(*deny)
    tap(*centre(page.locator("#row-b").get_by_role("button", name="Deny")))
    page.keyboard.press("x")
    board.post("a", kind="report")
    expect(page.locator("#group-done #row-a")).to_be_attached()
    expect(page.locator("#heading-blocked")).to_be_in_viewport()
    expect(page.locator("#group-blocked .approval")).to_have_count(2)
    page.evaluate("thaw()")

    page.goto("/history")
    expect(page.locator("#blocked-count")).to_be_visible()
    page.keyboard.press("r")
    expect(page.locator("#row-b [name=reason]")).to_be_focused()
    page.keyboard.type("no\n")
    assert printed(second)["message"] == "The user denied this: no"
    expect(page.locator("#row-c .approval")).to_be_focused()

    page.locator("#row-w24 .title").focus()
    page.keyboard.type("rplease ")
    expect(page.locator("#row-c [name=reason]")).to_be_in_viewport()
    agent.says("busy")
    assert printed(third) is None
    expect(page.locator(".approval")).to_have_count(0)
    page.keyboard.type("use the sandbox")
    expect(page.get_by_label("The request closed")).to_have_value("please use the sandbox")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("not sent")
    assert page.url == f"{board.url}/"


def test_marking_seen_twice_by_accident_and_undoing_it(board, visit):
    board.send([{"session": name, "kind": "report", "title": name} for name in "dcba"])
    page = visit()
    done = titles(page, "done")
    order = done.all_inner_texts()

    seen = centre(settled(page.locator("[data-act=seen]").nth(1)))
    page.evaluate(FREEZE)
    page.mouse.click(*seen)
    expect(done).to_have_count(3)
    page.mouse.click(*seen)
    page.mouse.click(seen[0] - 300, seen[1])  # the row that has just slid here does not open either
    page.get_by_role("button", name="Undo").click()
    expect(done).to_have_text(order)

    page.evaluate("thaw()")
    done.first.focus()
    page.evaluate(FREEZE)
    page.keyboard.press("x")
    expect(done).to_have_text(order[1:])
    expect(done.first).to_be_focused()
    page.keyboard.press("x")
    page.evaluate("thaw()")

    page.get_by_role("button", name="Mark all seen").dblclick()
    expect(page.locator("#toast")).to_contain_text("Marked 3 sessions seen")
    expect(done).to_have_count(0)
    page.keyboard.press("z")
    expect(done).to_have_text(order[1:])


def test_a_wait_that_comes_while_the_pointer_holds_the_rows(board, visit):
    command = "\n".join(f"make step{number}" for number in range(5))
    board.post("old", kind="wait")
    board.send([{"session": name, "kind": "edit"} for name in "abc"])
    page = visit()
    page.evaluate(HOLD_WITHOUT_LIMIT)
    is_whole = "row => row.scrollHeight === row.clientHeight"

    for pointed_at, sessions, count in (("c", ("a", "new"), 3), ("old", ("b", "newer"), 5)):
        page.mouse.move(5, 5)
        expect(page.locator("#group-blocked .row")).to_have_count(count - 2)
        page.locator(f"#row-{pointed_at} .label").hover()
        before = page.locator(f"#row-{pointed_at}").bounding_box()
        board.send([{"session": session, "kind": "wait", "cmd": command} for session in sessions])
        expect(page).to_have_title(f"({count}) need you · Board")
        expect(page.locator("#heading-blocked .count")).to_have_text(str(count))
        assert page.locator(f"#row-{pointed_at}").bounding_box() == before
        for session in sessions:
            assert page.locator(f"#row-{session}").evaluate(is_whole)
        expect(page.locator(f"#row-{sessions[0]} pre")).to_be_in_viewport(ratio=1)
    page.mouse.move(5, 5)
    expect(page.locator("#arrivals, .placeholder, .row[style]")).to_have_count(0)
    expect(page.locator(".row")).to_have_count(6)


def test_a_floating_request_can_be_reached_and_answered(board, visit, asking):
    board.send([{"session": f"w{number}", "kind": "edit"} for number in range(25)])
    page = visit(board.sign_in_link())
    page.evaluate(HOLD_WITHOUT_LIMIT)
    page.locator("#row-w3 .label").hover()
    _, hook = asking("a")
    page.locator("#arrivals h2").hover()
    settled(page.locator("#arrivals").get_by_role("button", name="Deny"))
    page.locator("#arrivals [name=reason]").click()
    page.keyboard.type("no")
    board.post("w3", "a later step")
    expect(page.locator("#row-w3 .line")).to_have_text("a later step")
    expect(page.locator("#arrivals [name=reason]")).to_be_focused()
    page.keyboard.press("Enter")
    assert printed(hook)["message"] == "The user denied this: no"
    expect(page.locator("#arrivals")).to_have_count(0)


def test_history_keeps_its_order_while_it_is_read(board, visit):
    board.send([{"session": name, "title": name, "ts": time.time() - age} for age, name in enumerate("abc", 1)])
    page = visit("/history")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator("#row-a .title")).to_be_focused()
    board.post("c", kind="wait")
    expect(page.locator("#row-c .when")).to_contain_text("waiting")
    expect(page.locator(".title")).to_have_text(["a", "b", "c"])
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".title")).to_have_text(["c", "a", "b"])
