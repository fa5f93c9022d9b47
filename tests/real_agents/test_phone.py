"""The recipes in docs/guides/away.md: from a notification's link, in a phone-sized Chromium, to an answered prompt."""

import json
import re
import subprocess
from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from board.system.config import load_config
from tests.browser.chromium import chromium
from tests.real_agents.model import Reply
from tests.real_agents.ways_in import PROXY_HOST, ssh_forward, tls_proxy
from tests.support import free_port

PHONE = {
    "viewport": {"width": 390, "height": 844},
    "is_mobile": True,
    "has_touch": True,
    "user_agent": "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 Chrome/140.0.0.0 Mobile Safari/537.36",
}
WAYS_IN = {"nginx": (tls_proxy, f"https://{PROXY_HOST}"), "ssh": (ssh_forward, "http://127.0.0.1")}

expect.set_options(timeout=30_000)


@pytest.fixture
def phone(tmp_path):
    with chromium(tmp_path) as browser:
        yield browser.new_context(ignore_https_errors=True, **PHONE)


def scan(output, folder):
    """Draws the terminal's output as a picture, and reads it with zbar. Only colours that it sets itself are drawn."""
    pixels = []
    for line in output.splitlines()[:-1]:
        cells = re.fullmatch(r"\x1b\[38;5;231m\x1b\[48;5;16m([ ▀▄█]+)\x1b\[0m", line)[1]
        for lit in ("▀█", "▄█"):
            pixels += [bytes(255 * (cell in lit) for cell in cells for _ in range(4))] * 4
    (folder / "code.pgm").write_bytes(b"P5 %d %d 255\n" % (len(pixels[0]), len(pixels)) + b"".join(pixels))
    return subprocess.check_output(["zbarimg", "--quiet", "--raw", "--nodbus", folder / "code.pgm"], text=True).strip()


def tap_in_another_app(phone, link):
    app = phone.new_page()
    message = f'<a href="{link}" target="_blank" rel="noopener">Claude Code needs you</a>'
    app.route("https://chat.test/", lambda route: route.fulfill(content_type="text/html", body=message))
    app.goto("https://chat.test/")
    with phone.expect_page() as opened:
        app.get_by_role("link").tap()
    app.close()
    return opened.value


def touching(*names):
    return [Reply(calls=[("Bash", {"command": f"touch {name}"})]) for name in names]


@pytest.mark.parametrize("way", WAYS_IN)
def test_from_a_notifications_link_to_an_answered_prompt(way, claude, model, daemon, phone, tmp_path):
    (way_in, host), port = WAYS_IN[way], free_port()
    (daemon.home / "config.toml").write_text(f'server.public_url = "{host}:{port}"')
    board = daemon.start("--require-token")
    claude.connect(board.url, board.home, "--approvals")
    model.script["Make files"] = [*touching("first", "second", "third", "fourth"), Reply("Made them.")]
    terminal = claude.terminal()
    terminal.submit("Make files")
    terminal.wait_for("Do you want to")
    link = load_config(board.home / "config.toml").server.session_url(terminal.session, board.url)

    def allow(page, name):
        page.locator(".approval", has_text=f"touch {name}").get_by_role("button", name="Allow").tap()

    with way_in(tmp_path, port, board.port):
        first_tab = tap_in_another_app(phone, link)
        expect(first_tab.get_by_role("heading", level=1)).to_have_text("Sign in to see this page")
        scanned = phone.new_page()
        scanned.goto(scan(board.cli("open", "--qr", "--remember").stdout, tmp_path))
        expect(scanned).to_have_url(link)
        expect(first_tab.locator(".approval .code")).to_have_text("touch first")
        [cookie] = phone.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (way == "nginx", True, "Lax")
        allow(scanned, "first")
        # Only the stream can bring the next request to this tab.
        expect(first_tab.locator(".approval .code")).to_have_text("touch second")
        scanned.close()

        board.stop(9)
        expect(first_tab.locator("#connection")).to_have_text("Offline")
        expect(first_tab.get_by_role("button", name="Allow")).to_have_count(0)
        board.start()
        expect(first_tab.locator("#connection")).to_have_text("Live")

        # A phone freezes a tab that is out of sight, although that tab holds the stream.
        old_tab = phone.new_cdp_session(first_tab)
        old_tab.send("Debugger.enable")
        old_tab.send("Debugger.pause")
        page = tap_in_another_app(phone, link)
        expect(page.get_by_role("button", name="Allow")).to_be_in_viewport(ratio=1)
        expect(page.locator("#connection")).to_have_text("Live")
        allow(page, "second")
        expect(page.locator(".approval .code")).to_have_text("touch third")
        old_tab.send("Debugger.disable")
        allow(page, "third")
        expect(first_tab.locator(".approval .code")).to_have_text("touch fourth")

        [browser] = json.loads(board.cli("token", "list", "--json").stdout)["browsers"]
        assert (browser["device"], browser["remembered"]) == ("Chrome on Android", True)
        board.cli("token", "revoke", browser["name"])
        expect(page.locator("#connection")).to_have_text("Signed out")
        expect(page.get_by_role("button", name="Allow")).to_have_count(0)
    assert {"first", "second", "third"} == {file.name for file in claude.project.iterdir()} - {".git", "cart.py"}


def test_the_proxy_lets_no_stranger_in_even_without_require_token(daemon, tmp_path):
    port = free_port()
    (daemon.home / "config.toml").write_text(f'server.public_url = "https://{PROXY_HOST}:{port}"')
    board = daemon.start()
    with tls_proxy(tmp_path, port, board.port), httpx2.Client(verify=False, trust_env=False) as client:
        for host in (f"{PROXY_HOST}:{port}", "localhost"):
            assert client.get(f"https://127.0.0.1:{port}/api/sessions", headers={"Host": host}).status_code == 401


def test_a_forward_needs_no_setting_if_the_links_port_is_changed(claude, model, board, phone, tmp_path):
    claude.connect(board.url, board.home, "--approvals")
    model.script["Make a file"] = [*touching("made"), Reply("Made it.")]
    terminal = claude.terminal()
    terminal.submit("Make a file")
    terminal.wait_for("Do you want to")
    near_end = f"localhost:{(port := free_port())}"
    with ssh_forward(tmp_path, port, board.port):
        page = tap_in_another_app(phone, link := f"http://{near_end}/s/{terminal.session}")
        expect(page.get_by_text("To answer here, sign in")).to_be_visible()
        page.goto(urlsplit(board.cli("open", "--print").stdout.strip())._replace(netloc=near_end).geturl())
        expect(page).to_have_url(link)
        page.get_by_role("button", name="Allow").tap()
        terminal.wait_for("Made it.")
