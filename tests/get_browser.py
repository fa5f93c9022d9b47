"""Makes sure that the page tests have a Chromium: one that is there, else the system's package, else Playwright's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")


def find_browser():
    if found := os.environ.get("BOARD_TEST_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None):
        return found
    with sync_playwright() as playwright:
        own = playwright.chromium.executable_path
    return own if Path(own).exists() else None


def installers():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    # Ubuntu's package is only a stub for a snap.
    if is_root and shutil.which("apt-get") and "ubuntu" not in Path("/etc/os-release").read_text().lower():
        yield ["sh", "-c", "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium"]
    yield [sys.executable, "-m", "playwright", "install", "--no-shell", *["--with-deps"] * is_root, "chromium"]


def main():
    for command in installers():
        if find_browser():
            return
        subprocess.run(command, stdin=subprocess.DEVNULL)
    if not find_browser():
        sys.exit("No browser could be installed. Install Chromium or Chrome, or name one in BOARD_TEST_BROWSER.")


if __name__ == "__main__":
    main()
