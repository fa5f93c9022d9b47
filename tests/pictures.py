"""Takes the manual's pictures, on sample data: `python -m tests.pictures [NAME...]`.

This needs Chromium, tmux, pngquant and, for the team's board, PostgreSQL. Each board runs in a scratch HOME.
"""

import contextlib
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.support import BOARD, Daemon, eventually
from tests.terminal.panes import Agent, Tmux

DOCS = Path(__file__).parents[1] / "docs"
DESK = {"viewport": {"width": 1440, "height": 860}}
PHONE = {"viewport": {"width": 390, "height": 730}, "is_mobile": True, "has_touch": True}
DIALOG = "Bash command\n\n  npm install decimal.js\n  Add a library for exact sums\n\nDo you want to proceed?\n{menu}"


def visit(browser, address, device=DESK):
    page = browser.new_context(locale="en-GB", reduced_motion="reduce", **device).new_page()
    page.goto(address)
    return page


def save(page, name, height=None, part=None):
    expect(page.locator("#connection")).to_have_text("Live", timeout=30_000)
    page.wait_for_timeout(1500)  # a button that has just appeared is dimmed
    clip = height and {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": height}
    picture = page.locator(part).screenshot() if part else page.screenshot(clip=clip)
    subprocess.run(["pngquant", "--force", "--nofs", "-o", DOCS / f"images/{name}.png", "-"], input=picture, check=True)


@contextlib.contextmanager
def playing(daemon, *command):
    """Runs a sample on the daemon's port, and yields a function that waits for a pattern in what the sample prints."""
    output = daemon.user_home / "output"

    def printed(pattern):
        eventually(lambda: bool(re.search(pattern, output.read_text())) or output.read_text(), seconds=60)
        return re.search(pattern, output.read_text())[1]

    arguments = [*BOARD, *command, "--port", str(daemon.port), "--no-open"]
    with output.open("w") as file, subprocess.Popen(arguments, env=daemon.env, stdout=file, stderr=file) as process:
        try:
            yield printed
        finally:
            process.send_signal(signal.SIGTERM)


def demo(browser, daemon):
    with playing(daemon, "demo") as printed:
        home = printed(r"board open --home (\S+)\n")

        def signed_in(device):
            page = visit(browser, daemon.cli("open", "--print", "--home", home).stdout.strip(), device)
            expect(page.get_by_role("button", name="Allow")).to_be_visible(timeout=60_000)
            return page

        desk = signed_in(DESK)
        save(desk, "board", 815)
        desk.goto(f"{daemon.url}/report")
        save(desk, "report", 526)
        phone = signed_in(PHONE)
        phone.goto(f"{daemon.url}/s/{daemon.get('/api/approvals')['approvals'][0]['session']}")
        save(phone, "phone")


def worktrees(browser, daemon):
    (daemon.home / "config.toml").write_text("[terminal]\nreply = true\n")
    daemon.start("--no-follow")
    with contextlib.closing(Tmux()) as tmux:
        for name, task, window, prompt, last in [
            ("Nell", "45-fix-cart", "cart", "Fix the cart's total", ("wait", "wants to run npm install decimal.js")),
            ("Ivo", "46-search", "search", "Add a search box", ("read", "Read src/catalog.js")),
        ]:
            folder = f"/home/dev/shop-{window}"
            about = {"name": name, "task": task, "branch": task, "cwd": folder, "source": "claude", "title": prompt}
            agent = Agent(daemon, tmux, DIALOG, kind="thinking", model="claude-opus-4-8", file="index.js", **about)
            tmux("rename-window", "-t", agent.pane, window)
            facts = {"repository": "/home/dev/shop", "project": "shop"}
            daemon.post(agent.id, "Edit", file="index.js", diff="-a\n+b\n+c", facts=facts, usage={"input": 80_000})
            daemon.post(agent.id, "npm test", "test", cmd="npm test", ok=True)
            daemon.post(agent.id, last[1], last[0])
        page = visit(browser, daemon.sign_in_link())
        expect(page.get_by_role("button", name="Go to work:2 search in tmux")).to_be_visible(timeout=30_000)
        save(page, "worktrees", 305)
        page.set_viewport_size({"width": 900, "height": 420})
        page.get_by_role("button", name="Reply").click()
        expect(page.locator("#terminal-screen")).to_contain_text("Do you want to proceed?")
        save(page, "reply", part="#terminal")


def own_agent(browser, daemon):
    """Runs the guide's own example."""
    daemon.start("--no-follow")
    example = re.search(r"```python\n(.*?)```", (DOCS / "guides/own-agents.md").read_text(), re.DOTALL)[1]
    in_sample_folder = f"import os; os.getcwd = lambda: '/home/dev/shop'\n{example}"
    subprocess.run([sys.executable, "-c", in_sample_folder], env=daemon.env, check=True)
    [session] = daemon.rows()
    save(visit(browser, f"{daemon.url}/s/{session}"), "own-agent", 570)


def team(browser, daemon):
    # The sample's members would otherwise show under the name of the machine that takes the picture.
    (daemon.user_home / "sitecustomize.py").write_text("import socket\nsocket.gethostname = lambda: 'devbox'\n")
    daemon.env["PYTHONPATH"] = str(daemon.user_home)
    with playing(daemon, "team", "demo") as printed:
        token = printed(r"this token:\s+(\S+)\n")
        page = visit(browser, daemon.url)
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#group-blocked .wait-head")).to_have_count(2, timeout=60_000)
        save(page, "team", 520)


def main(names):
    for scene in (demo, worktrees, own_agent, team):
        if scene.__name__ in names or not names:
            with (
                tempfile.TemporaryDirectory() as folder,
                chromium(folder) as browser,
                contextlib.closing(Daemon(folder)) as daemon,
            ):
                scene(browser, daemon)


if __name__ == "__main__":
    main(sys.argv[1:])
