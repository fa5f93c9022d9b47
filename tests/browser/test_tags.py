from playwright.sync_api import expect


def test_tags_are_edited_on_the_sessions_page_and_filter_the_board(board, visit):
    board.post("s", branch="feature/shop-101-cart")
    board.post("other")
    page = visit("/s/s")
    page.keyboard.press("#")
    page.locator("#new-tags").fill("x" * 65)
    page.keyboard.press("Enter")
    expect(page.locator("#edit-tags-error")).to_contain_text("at most 64 characters")
    board.http.patch("/api/sessions/s", json={"addTags": ["meanwhile"]})
    page.locator("#new-tags").fill("<b>R&D</b>, ")
    page.keyboard.press("Enter")
    expect(page.locator("#head .tags a")).to_have_text(["SHOP-101", "meanwhile", "<b>R&D</b>"])

    page.goto("/")
    page.locator("#row-s .tags a", has_text="R&D").click()
    expect(page.locator(".rows > .row")).to_have_count(1)
    page.locator("#filters a", has_text="tag: <b>R&D</b>").click()
    expect(page.locator(".rows > .row")).to_have_count(2)
