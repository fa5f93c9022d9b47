import re
import time
from contextlib import closing

from playwright.sync_api import expect

from tests.notify.sinks import Sink
from tests.support import eventually

# A headless browser shows no notifications and hides no tab, so these two scripts imitate both.
RECORD_NOTIFICATIONS = """
window.Notification = class {
  static permission = "granted";
  static requestPermission = async () => "granted";
  constructor(title, { body }) { record(`${title} | ${body}`); }
};
"""
SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_eight_tabs_stay_current_and_each_change_is_told_once(board, context, visit):
    told = []
    context.expose_function("record", lambda text: told.append(text))
    context.add_init_script(RECORD_NOTIFICATIONS)
    board.post("s", kind="prompt", name="Nell", cwd="/src/shop", title="Cart", branch="vat")
    first, *_, last = tabs = [visit("/s/s" if number % 2 else "/") for number in range(8)]

    def heard():
        return last.evaluate("0") or told  # any call lets Playwright deliver what the page has recorded

    board.post("s", "before opting in", "wait")
    expect(last).to_have_title("(1) needs you · Cart · Board")
    last.locator("#notify").click()
    expect(first.locator("#notify")).to_have_attribute("aria-pressed", "true")
    first.evaluate(SET_HIDDEN, True)

    board.post("s", "wants to run ls", "wait")
    eventually(heard, ["Needs you: Cart | Nell in shop on vat\nwants to run ls"])
    blocked_icon = first.locator("#favicon").get_attribute("href")
    for tab in tabs[1:]:
        expect(tab.locator(".wait-head")).to_have_text("wants to run ls")
    expect(first.locator(".wait-head")).to_have_text("before opting in")
    first.evaluate(SET_HIDDEN, False)
    expect(first.locator(".wait-head")).to_have_text("wants to run ls")

    first.close()
    for tab in tabs[1::2]:
        tab.evaluate(SET_HIDDEN, True)  # or else they would mark it seen
    board.restart()
    board.post("old", kind="report", ts=time.time() - 3600)
    board.post("s", kind="report")
    expect(last).to_have_title("✓ 1 done · Cart · Board")
    assert last.locator("#favicon").get_attribute("href") not in (blocked_icon, "/static/icon.svg")
    board.post("s", kind="idle")
    board.post("s", kind="end")
    board.post("other", "last of all", "wait", name="Reed")
    eventually(lambda: heard()[1:], ["Done: Cart | Nell in shop on vat", "Needs you: Reed | last of all"])


def test_an_open_page_names_a_failing_target_until_a_message_gets_through(daemon, visit):
    with closing(Sink()) as sink:
        settings = f'[[notify]]\nwebhook = "http://{sink.address}/fail/private"\nafter_seconds = 0\n'
        (daemon.home / "config.toml").write_text(settings)
        daemon.start("--no-follow")
        page = visit()
        page.set_viewport_size({"width": 390, "height": 800})
        daemon.post("s", kind="wait")
        notice = page.locator("#failing-targets")
        expect(notice).to_contain_text(re.compile(r"Target 1 \(webhook\).*it answered 500"))
        expect(notice).to_be_in_viewport(ratio=1)
        assert "private" not in page.content()
        sink.is_mended = True
        expect(notice).to_have_count(0)
