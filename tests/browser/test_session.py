import time

from playwright.sync_api import expect

from tests.support import eventually

MARCH_10_0330_UTC = 1_773_113_400


def story(board):
    def post(at, summary, kind, session="s", **fields):
        board.post(session, summary, kind, ts=MARCH_10_0330_UTC + at, **fields)

    post(0, "Fix the cart", "prompt", name="Nell", source="claude", cwd="/src/my shop", model="claude-opus-4-8")
    for number in range(3):
        post(1 + number, f"Read {number}.py", "read", detail=f"x = {number}", file=f"{number}.py")
    post(10, "Edit cart.py", "edit", file="/src/my shop/cart.py", diff="@@ -7,1 +7,1 @@\n-return 1\n+return 2")
    post(20, "pytest", "test", cmd="pytest", ok=False, duration=5, detail="\x1b[31m1 failed\x1b[0m")
    post(30, "wants to run make", "wait", duration=40)
    post(75, "Look", "prompt", "sub", parent="s", agent="x", name="Explore", model="claude-haiku-4-5")
    post(85, "Found", "report", "sub", usage={"input": 5, "cost": 0.25})
    post(90, "pytest", "test", cmd="pytest", ok=True)
    post(100, "Done", "message", detail="It is **fixed**.", usage={"input": 7, "cost": 1})
    post(100, "idle", "idle")


def test_the_top_answers_a_reviewer_and_the_time_bar_jumps(board, visit):
    story(board)
    page = visit("/s/s")
    expect(page.locator("#asked .prose")).to_have_text("Fix the cart")
    expect(page.locator("#asked time")).to_contain_text("Mar 9")
    expect(page.locator("#asked time")).to_contain_text("22:30")
    expect(page.locator("#answer strong")).to_have_text("fixed")
    expect(page.locator("#tests .verdict")).to_have_text("Passed after the last edit")
    expect(page.locator("#spent p")).to_have_text("Worked 1m 00s, and waited 40s for you.")
    rows = ["opus-4-8 1m 00s 7 0 $1.00", "haiku-4-5 10s 5 0 $0.25", "This session$1.00", "With subagents$1.25"]
    expect(page.locator("#spent :is(tbody, tfoot) tr")).to_have_text(rows)
    expect(page.locator("#resume")).to_have_text("cd '/src/my shop' && claude --resume s")
    page.locator("#files summary", has_text="cart.py").click()
    expect(page.locator("#files .diff .added")).to_have_text("return 2")
    expect(page.locator("#files .diff .added")).to_have_attribute("data-line", "7")
    expect(page.locator("#files .diff .added .t-keyword")).to_have_text("return")
    board.post("s", file="/src/my shop/cart.py", diff="@@\n+return 3", ts=MARCH_10_0330_UTC + 95)
    expect(page.locator("#files .diff .added")).to_have_text(["return 2", "return 3"])
    expect(page.locator("#tests .verdict")).to_have_text("Not run since the last edit; they passed before it")

    wait = page.locator("#lane-s rect.wait")
    assert (wait.get_attribute("x"), wait.get_attribute("width")) == ("300.0", "400.0")
    page.locator("#lane-s rect.failure").click()
    expect(page.locator("#e6 .output")).to_have_text("1 failed")
    assert page.url.endswith("/s/s?at=6")
    page.locator("#lane-sub rect.turn").click()
    expect(page.locator(".parent")).to_have_text("Subagent of Nell")


def test_folded_reads_filters_links_and_keys(board, visit):
    story(board)
    page = visit("/s/s")
    expect(page.locator(".run > details > summary")).to_contain_text("3 reads and searches")
    expect(page.locator("#e3")).to_be_hidden()
    page.keyboard.type("jj")
    page.keyboard.press("Enter")
    page.keyboard.type("jjjk")
    page.keyboard.press("Enter")
    expect(page.locator("#e3 .output")).to_have_text("x = 1")
    link = page.locator("#e3 .permalink").get_attribute("href")
    page.keyboard.press("f")
    expect(page.locator(".event")).to_have_count(1)
    page.reload()
    expect(page.locator(".event .result")).to_have_text(["failed"])
    page.goto(link)
    expect(page.locator("#e3 .output")).to_be_in_viewport()
    expect(page.locator("#e3 summary")).to_be_focused()


def test_the_timeline_follows_unless_the_reader_has_left_and_holds_few_events(board, visit):
    start = time.time() - 100
    steps = [{"session": "s", "kind": "command", "summary": f"step {n}", "ts": start + n / 100} for n in range(1, 1001)]
    board.send(steps)
    page = visit("/s/s")
    expect(page.locator("#e1000")).to_be_in_viewport()
    board.post("s", "build", "command", id="b", cmd="make", facts={"pending": True})
    expect(page.locator("#e1001 .result")).to_be_in_viewport()
    page.locator("#e1001 summary").click()
    board.restart(kill=True)
    board.send({"session": "s", "id": "b", "ok": False, "detail": "no rule"})
    expect(page.locator("#e1001 .output")).to_have_text("no rule")

    page.locator("#e950").evaluate("event => event.scrollIntoView()")
    place = page.locator("#e950").bounding_box()
    board.post("s", "late", ts=start + 9.005)
    board.post("s", "newest")
    expect(page.locator("#e1004")).to_be_attached()
    expect(page.locator("#e900 + li")).to_contain_text("late")
    assert abs(page.locator("#e950").bounding_box()["y"] - place["y"]) < 1

    def scroll_up():
        page.locator("#event-list").evaluate("feed => feed.scrollTop = 0")
        return page.locator("#e1").count()

    eventually(scroll_up, 1)
    expect(page.locator(".event .summary")).to_have_text([f"step {n}" for n in range(1, 201)])
    page.keyboard.press("l")
    expect(page.locator("#e1004")).to_be_in_viewport()
    board.send({"session": "s", "id": "b", "removed": True})
    expect(page.locator("#e1001")).to_have_count(0)
    expect(page.locator(".event")).to_have_count(200)


def test_a_title_survives_a_restart_and_changes_no_label(board, visit):
    board.post("s", "Own title", "prompt", name="Nell")
    page = visit("/s/s")
    page.keyboard.type("tjust mine\n")
    expect(page.locator("h1")).to_have_text("just mine")
    expect(page).to_have_title("just mine · Board")
    board.stop()
    page.keyboard.type("tlost\n")
    expect(page.locator("#retitle-error")).to_have_text("The board does not answer.")
    board.start()
    assert (board.row("s")["title"], board.row("s")["label"]) == ("just mine", "Nell")
    page.locator("#new-title").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text("Own title")


def test_a_senders_text_stays_text(board, visit):
    text = '"><img src=x id=planted><script>1</script>'
    session = '"><b id=planted>?#%41'
    names = ("summary", "name", "model", "task", "title", "cwd", "branch", "source", "tool", "file", "cmd", "diff", "x")
    detail = f"{text} ![a](http://other.test/a.png) [b](javascript:1)\n\n|a|\n|-:|\n|b|\n\n```{text}\n{text}\n```"
    facts = {"pane": text, "input": text, "plan": [{"text": text, "state": "active"}]}
    event = {"session": session, "detail": detail, "facts": facts} | dict.fromkeys(names, text)
    board.send([event | {"kind": kind} for kind in ("prompt", "message", "edit", "thinking", text, "wait")])
    page = visit()
    expect(page.locator(".title")).to_have_text(text)
    expect(page.locator("#planted, main img, main script")).to_have_count(0)
    page.locator(".title").click()
    expect(page.locator("h1")).to_have_text(text)
    page.evaluate("document.querySelectorAll('details').forEach(panel => panel.open = true)")
    expect(page.locator(".lazy:empty")).to_have_count(0)
    expect(page.locator("#e3 .lazy .output")).to_contain_text(text)
    expect(page.locator("#planted, main img, main script, [href^=javascript]")).to_have_count(0)


def test_errors_are_pages_and_a_session_that_goes_says_so(board, visit):
    board.post("s")
    page = visit("/s/s")
    (board.sessions / "s.jsonl").unlink()
    expect(page.locator("#error-banner")).to_have_text("No session has the id 's'.")
    assert page.reload().status == 404
    expect(page.locator("h1")).to_have_text("Not found")
    assert page.goto("/?status=busy").status == 422
    expect(page.locator(".notice")).to_contain_text("'status' must be one or more of")
    board.post("failed", "Run `login <b>` first", kind="error")
    page.keyboard.press("r")
    expect(page.locator(".line.failed code")).to_have_text("login <b>")
    page.goto("/s/failed")
    expect(page.locator(".kind-error .summary code")).to_have_text("login <b>")
