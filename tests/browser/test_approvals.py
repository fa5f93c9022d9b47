"""Signing in, and answering a permission request that the installed hook really waits on."""

import re
import time

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults
from tests.web.access.agent import Agent, printed

SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12


def call(tool, **given):
    return {"tool_name": tool, "tool_input": given}


def test_signing_in_and_answering_by_pointer_and_by_keyboard(board, visit):
    agent = Agent(board, "s")
    hook = agent.asks(call("Bash", command="echo <b>\u202eok\u200d\r\nrm x", run_in_background=True))
    page = visit()
    expect(page.locator(".approval .code")).to_have_text("echo <b>U+202EokU+200DU+000D\nrm x")
    expect(page.locator(".arguments")).to_contain_text("run_in_backgroundtrue")
    expect(page.get_by_text("To answer here, sign in")).to_be_visible()
    expect(page.get_by_role("button", name="Allow")).to_have_count(0)

    link = board.sign_in_link()
    visit(link).close()
    page.get_by_role("button", name="Allow").click()
    assert printed(hook) == {"behavior": "allow"}
    expect(page.locator(".approval")).to_have_count(0)

    page.goto(link)
    expect(page.get_by_role("status")).to_contain_text("this link has been used")

    hook = agent.asks(call("Edit", file_path="/shop/cart.py", old_string="a\nb", new_string="a\nc\n", replace_all=True))
    page.goto("/s/s")
    expect(page.locator(".approval .diff > div")).to_have_class(["same", "removed", "added", "added"])
    expect(page.get_by_role("button", name="Deny")).to_be_visible()
    assert not faults(page)
    page.keyboard.press("r")
    page.keyboard.type("just rename it")
    board.post("s", kind="usage", usage={"input": 1})
    expect(page.locator("#head")).to_contain_text("unpriced")
    page.keyboard.press("Enter")
    assert printed(hook) == {"behavior": "deny", "message": "The user denied this: just rename it"}
    expect(page.locator("#event-list")).to_contain_text("Denied from the board: edit /shop/cart.py")


def test_allow_comes_only_after_the_whole_of_it(board, visit):
    agent = Agent(board, "s")
    page = visit(board.sign_in_link())
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 375, "height": 800})
    allow = page.get_by_role("button", name="Allow")

    hook = agent.asks(call("Bash", command=f"deploy --key {SECRET}"))
    expect(allow).to_be_disabled()
    expect(allow).to_have_accessible_description("Allow is off: part of it looks like a secret, and is masked here.")
    assert SECRET not in page.content()
    assert not faults(page)
    page.get_by_role("button", name="Deny").click()
    assert printed(hook) == {"behavior": "deny", "message": "The user denied this."}

    hook = agent.asks(call("Bash", command="ls" + "\n" * 60 + "rm -r src"))
    expect(page.get_by_text("Read all 61 lines to allow it")).to_be_visible()
    expect(allow).to_have_count(0)
    page.get_by_text("Read all 61 lines").hover()
    board.post("other")
    expect(page.locator(".row.waiting")).to_have_attribute("style", re.compile("height"))
    page.get_by_text("Read all 61 lines").click()
    assert page.locator(".row.waiting").evaluate("row => row.scrollHeight - row.clientHeight") == 0
    assert page.locator(".approval .code").evaluate("code => code.scrollHeight - code.clientHeight") == 0
    assert allow.bounding_box()["y"] > page.locator(".approval .code").bounding_box()["height"]
    agent.says("busy")
    expect(page.locator(".approval")).to_have_count(0)
    assert printed(hook) is None


def test_allow_takes_no_click_just_after_it_appears_or_moves(board, visit):
    page = visit(board.sign_in_link())
    page.evaluate("""() => {
        window.clickable = [];
        new MutationObserver(() => {
            const allow = document.querySelector("[data-allow]");
            if (allow) clickable.push(allow.checkVisibility() && getComputedStyle(allow).pointerEvents !== "none");
        }).observe(document.querySelector("#live"), { childList: true, subtree: true });
    }""")
    agent = Agent(board, "s")
    hook = agent.asks()
    expect(page.locator("[data-allow]")).to_be_visible()
    expect(page.locator("[data-allow]")).to_have_css("pointer-events", "auto")
    page.evaluate("clickable.splice(1)")
    board.post("waited longer", kind="wait", ts=time.time() - 60)
    expect(page.locator(".row.waiting")).to_have_count(2)
    page.wait_for_function("() => clickable.lastIndexOf(false) > 0")
    assert page.evaluate("clickable[0]") is False
    expect(page.locator("[data-allow]")).to_have_css("pointer-events", "auto")
    once_signed_in = """async allow => {
        for (const mayAct of [false, true]) await (document.documentElement.dataset.mayAct = mayAct);
        return getComputedStyle(allow).pointerEvents;
    }"""
    assert page.locator("[data-allow]").evaluate(once_signed_in) == "none"
    agent.says("busy")
    assert printed(hook) is None


def test_where_tokens_are_required_the_page_works_once_signed_in(daemon, context, visit):
    board = daemon.start("--require-token")
    page = context.new_page()
    assert page.goto("/").status == 401
    expect(page.locator("main")).to_contain_text("board open")

    page = visit(board.sign_in_link())
    board.http.post("/api/events", json={"session": "s", "kind": "wait"}, headers=board.owner())
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#group-dismissed")).to_be_visible()
    # These cookies are all that a server on another port of this host would receive.
    [cookie] = context.cookies()
    assert cookie["httpOnly"] and cookie["value"] not in page.evaluate("JSON.stringify(localStorage)")

    board.cli("token", "revoke", "browser")
    expect(page.locator("#connection")).to_have_text("Signed out")


def test_allow_takes_no_click_just_after_a_shrinking_page_slides_it(board, visit):
    page = visit(board.sign_in_link())
    page.set_viewport_size({"width": 1300, "height": 500})
    agent = Agent(board, "s")
    hook = agent.asks(call("Bash", command="ls\n" * 22))
    board.post("below", kind="wait", ts=time.time() + 5)
    expect(page.locator(".row.waiting")).to_have_count(2)
    expect(page.locator("[data-allow]")).to_be_visible()
    expect(page.locator("[data-allow]")).to_have_css("pointer-events", "auto")
    page.evaluate("""() => {
        scrollTo(0, document.body.scrollHeight);
        const allow = document.querySelector("[data-allow]");
        const top = allow.getBoundingClientRect().top;
        new MutationObserver(() => {
            if (allow.getBoundingClientRect().top !== top) window.onceMoved ??= getComputedStyle(allow).pointerEvents;
        }).observe(document.querySelector("#live"), { childList: true, subtree: true });
    }""")
    board.cli("forget", "below", "--yes")
    assert page.wait_for_function("() => window.onceMoved").json_value() == "none"
    agent.says("busy")
    assert printed(hook) is None
