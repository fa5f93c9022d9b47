"""Finds a browser. The search runs on import, since each test then runs with a scratch HOME and a clean environment."""

import contextlib
import os
import shutil
from unittest import mock

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# Chromium draws parts of its own window as web pages, which costs half a second of CPU for each test's window.
_UNUSED_FEATURES = (
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "PreloadTopChromeWebUI",
    "InitialWebUI",
)
_ENVIRONMENT = dict(os.environ)
FOUND = os.environ.get("BOARD_TEST_BROWSER") or next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium(scratch_home):
    """If none was found, Playwright uses its own download, and fails with advice if that is missing too."""
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, _ENVIRONMENT):
            playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(
            executable_path=FOUND,
            args=["--disable-background-networking", f"--disable-features={','.join(_UNUSED_FEATURES)}"],
            env={"HOME": str(scratch_home), "PATH": _ENVIRONMENT["PATH"]},
        )
        stack.callback(browser.close)
        yield browser
