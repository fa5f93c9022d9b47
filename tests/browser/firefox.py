"""Drives an ordinary Firefox over WebDriver BiDi, for `make test-firefox`."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("firefox-esr", "firefox", "/Applications/Firefox.app/Contents/MacOS/firefox")
_FOUND = os.environ.get("BOARD_TEST_BROWSER") or next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def firefox(scratch_home):
    if not _FOUND:
        pytest.exit("No Firefox was found. Install it (Debian: firefox-esr), or name one in BOARD_TEST_BROWSER.")
    with sync_playwright() as playwright:
        environment = {"HOME": str(scratch_home), "PATH": os.environ["PATH"]}
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=_FOUND, env=environment)
        with contextlib.closing(browser):
            yield browser
