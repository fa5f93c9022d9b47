"""From a row to its tmux pane, and from the panel to the agent."""

from contextlib import closing

from playwright.sync_api import expect

from tests.support import eventually
from tests.terminal.panes import Agent, Tmux, needs_tmux


@needs_tmux
def test_a_row_goes_to_its_pane_and_a_phone_answers_there(daemon, visit):
    (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n")
    board = daemon.start("--no-follow")
    with closing(Tmux()) as tmux:
        agent = Agent(board, tmux, "Run <b>it</b>?\n{menu}")
        page = visit(board.sign_in_link())
        expect(page.get_by_role("button", name="Go to work:1 api in tmux")).to_be_visible()
        title, buttons = (page.locator(f".what {part}").bounding_box() for part in (".title", ".terminal-buttons"))
        assert title["y"] < buttons["y"] + buttons["height"] / 2  # they share a line
        page.keyboard.press("g")
        expect(page.locator("#toast")).to_contain_text("Selected work:1 api.")
        assert tmux("display", "-p", "-t", "work", "#{pane_id}") == agent.pane

        page.set_viewport_size({"width": 390, "height": 760})
        page.get_by_role("button", name="Reply").click()
        screen = page.locator("#terminal-screen")
        expect(screen).to_contain_text("Run <b>it</b>?")
        page.get_by_role("button", name="Down", exact=True).click()
        expect(screen).to_contain_text("> 2. No")
        page.get_by_role("button", name="Enter", exact=True).click()
        eventually(lambda: agent.typed, "\x1b[B\r")

        # A text is meant for the screen at which it was begun.
        field, send = page.get_by_label("Text to send"), page.get_by_role("button", name="Send")
        expect(send).to_be_enabled()
        field.fill("Carry on")
        agent.show("Anything else?", "Anything else?")
        expect(screen).to_contain_text("Anything else?")
        field.press("Enter")
        expect(page.locator("#terminal-note")).to_contain_text("The screen has changed")
        expect(field).to_have_value("Carry on")
        field.press("Enter")
        expect(field).to_have_value("")
        assert agent.typed == "\x1b[B\r\x1b[200~Carry on\x1b[201~\r"
        assert page.evaluate("document.getElementById('terminal').scrollWidth") <= 390
