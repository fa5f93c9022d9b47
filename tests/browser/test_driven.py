"""The owner's controls on the page of a driven session."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.browser.test_accessibility import faults
from tests.browser.test_staying_put import FREEZE, centre, settled
from tests.receivers.driven.driving import RUN_TESTS, App, configure, script, text_of


def test_the_owner_answers_stops_a_turn_and_closes(daemon, visit):
    board = configure(daemon).start("--no-follow")
    app = App(board)
    session = app.create(meta={"name": "Nell", "task": "45-fix-cart.md"})
    page = visit(f"/s/{session}")
    stop, close = (page.locator("#head").get_by_role("button", name=name) for name in ("Stop turn", "Close"))
    expect(page.get_by_text("To stop or close it here, sign in")).to_be_visible()
    expect(close).to_have_count(0)
    visit(board.sign_in_link()).close()
    expect(close).to_be_visible()
    expect(stop).to_be_disabled()

    with ThreadPoolExecutor() as pool:
        steps = [["say", "I will run the tests."], ["update", "tool_call", RUN_TESTS], ["ask", {"toolCallId": "c1"}]]
        turn = pool.submit(app.turn, session, script(*steps, ["until", "never"]), timeout_secs=60)
        overview = visit()
        overview.get_by_role("button", name="Allow").click()
        overview.close()
        expect(page.locator("#history")).to_contain_text("allow_once")
        assert not faults(page)
        page.set_viewport_size({"width": 390, "height": 800})
        aim = centre(settled(stop))
        page.evaluate(FREEZE)
        board.http.patch(f"/api/sessions/{session}", json={"title": "One line"})
        expect(page.locator("h1")).to_have_text("One line")
        assert centre(stop) != aim
        for button in (stop, close):
            expect(button).to_have_css("pointer-events", "none")
        page.evaluate("thaw()")
        stop.click()
        assert (turn.result()["stop_reason"], text_of(turn.result())[-10:]) == ("cancelled", "allow_once")
    expect(stop).to_be_disabled()

    close.dblclick()
    page.get_by_role("button", name="Cancel").click()
    assert app.turn(session, "still open")["turn_index"] == 2
    close.click()
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    expect(page.locator("#driven")).to_have_count(0)
    assert app.failed_turn(session, "more")[0] == 410
    assert board.row(session)["lastSummary"] == "Closed from the board"
