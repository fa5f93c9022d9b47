import os

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.browser.firefox import firefox

IN_FIREFOX = os.environ.get("BOARD_TEST_IN") == "firefox"

expect.set_options(timeout=20_000)


# Playwright keeps an event loop running, which must be gone before another folder's tests call asyncio.run.
@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    with (firefox if IN_FIREFOX else chromium)(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def has_touch():
    return False


@pytest.fixture
def context(browser, daemon, has_touch):
    """Fails the test on any script error, breach of the content policy or request to another address."""
    options = {"viewport": {"width": 1300, "height": 800}, "timezone_id": "America/Chicago", "locale": "en-US"}
    context = browser.new_context(base_url=daemon.url, has_touch=has_touch, **options)
    faults = []
    # Firefox also reports a broken or refused stream as an error of the page.
    context.on("weberror", lambda error: "/ui/stream" in error.error.message or faults.append(error.error))
    context.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda sent: sent.url.startswith((daemon.url, "data:")) or faults.append(sent.url))
    yield context
    context.close()
    assert not faults


@pytest.fixture
def visit(context):
    """Opens a tab, and waits until its stream is connected."""

    def visit(path="/"):
        page = context.new_page()
        page.goto(path)
        expect(page.locator("#connection")).to_have_text("Live")
        return page

    return visit
