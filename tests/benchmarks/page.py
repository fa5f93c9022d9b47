"""The page under load, and a long session beside a short one."""

import itertools
import statistics
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import Report, percentile
from tests.browser.chromium import chromium
from tests.support import Daemon

ROWS, EVENTS_A_SECOND, BATCH, SECONDS = 200, 500, 10, 60
KINDS = ("read", "read", "search", "thinking", "edit", "command", "test", "message")
SHOWS = "([id, mark]) => document.getElementById(id)?.textContent.includes(mark)"
WATCH_FRAMES = """
window.gaps = [];
let last = performance.now();
requestAnimationFrame(function frame() {
  gaps.push(performance.now() - last);
  last = performance.now();
  requestAnimationFrame(frame);
});
"""


def event(session, number):
    """Turns of 50 events, with a wait in every tenth."""
    kind = {0: "prompt", 49: "idle"}.get(number % 50) or ("wait" if number % 500 == 25 else KINDS[number % 8])
    fields = {
        "edit": {"file": f"/src/{session}/module_{number % 300}.py", "diff": "@@ -1 +1,2 @@\n-a = 1\n+a = 2\n+b = 3"},
        "test": {"cmd": "pytest -q", "ok": number % 5 > 0, "duration": 2, "detail": "." * 400},
        "message": {"detail": "A **reply** with `code`.\n\n- one\n- two", "usage": {"input": 900, "output": 80}},
    }
    return {"session": session, "kind": kind, "summary": f"step {number}", **fields.get(kind, {})}


def post_steadily(board, posts):
    started = time.monotonic()
    for batch in itertools.count():
        time.sleep(max(0, started + batch * BATCH / EVENTS_A_SECOND - time.monotonic()))
        if time.monotonic() - started > SECONDS:
            return
        numbers = range(batch * BATCH, (batch + 1) * BATCH)
        sent = time.monotonic()
        board.send([event(f"row-{number % ROWS}", 1 + number // ROWS % 20) for number in numbers])
        posts.append(time.monotonic() - sent)


def under_load(board, browser, report):
    board.send([event(f"row-{n}", 0) | {"agent": str(n), "model": "claude-opus-4-8"} for n in range(ROWS)])
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(board.url)
    tools = page.context.new_cdp_session(page)

    def memory():
        tools.send("HeapProfiler.collectGarbage")
        return tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6, tools.send("Memory.getDOMCounters")["nodes"]

    posts, keys, delays = [], [], {"read": [], "wait": []}
    load = threading.Thread(target=post_steadily, args=(board, posts))
    daemon = psutil.Process(board.process.pid)
    daemon.cpu_percent()
    load.start()
    started, heaps, gaps = time.monotonic(), [], []
    page.evaluate(WATCH_FRAMES)
    while load.is_alive():
        if time.monotonic() - started > (len(heaps) + 1) * SECONDS / 4:
            gaps += page.evaluate("gaps.splice(0)")
            heaps.append(memory())
            page.evaluate("new Promise(requestAnimationFrame).then(() => gaps.splice(0))")  # the collector's pause
        for kind, seen_after in delays.items():
            mark, sent = f"mark {len(keys)}", time.monotonic()
            board.post(kind, mark, kind)
            page.wait_for_function(SHOWS, arg=[f"row-{kind}", mark], polling=10)
            seen_after.append(time.monotonic() - sent)
            time.sleep(0.137 * (len(keys) % 7))
        pressed = time.monotonic()
        page.keyboard.press("j")
        page.evaluate("new Promise(requestAnimationFrame)")
        keys.append(time.monotonic() - pressed)
    gaps, cpu = gaps + page.evaluate("gaps.splice(0)"), daemon.cpu_percent()
    heaps[3:] = [memory()]  # before the first locator, which loads a script of Playwright's into the page
    report.figure("rows on the page", page.locator(".row").count(), at_least=ROWS)
    report.figure("events a second", len(posts) * BATCH / SECONDS, "/s", at_least=EVENTS_A_SECOND - BATCH)
    for what, seconds, most in (
        ("from a post to the page", delays["read"], 1000),
        ("from a wait to the page", delays["wait"], 1000),
        ("from a key to the next frame", keys, 100),
        (f"a post of {BATCH} events", posts, 50),
    ):
        report.figure(f"{what}, median", 1000 * statistics.median(seconds), "ms", at_most=most)
        report.figure("  longest", 1000 * max(seconds), "ms")
    report.figure("between frames, 99th percentile", percentile(gaps, 0.99), "ms")
    for what, unit, first, last in zip(("the page's heap", "its nodes"), ("MB", ""), heaps[0], heaps[-1], strict=True):
        report.figure(f"{what} at the end", last, unit)
        report.figure("  growth since the first quarter", last / first, "×", at_most=1.25)
    report.figure("the daemon, of one core", cpu, "%")
    page.close()


def opening(board, browser, report):
    sizes = (200, 100_000)
    for size in sizes:
        start = time.time() - 3 * size
        for first in range(0, size, 5000):
            board.send([event(str(size), n) | {"ts": start + 3 * n} for n in range(first, min(size, first + 5000))])
    board.restart()
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    served, shown = ({size: [] for size in sizes} for _ in range(2))
    board.post("warm-up", kind="message")
    page.goto(f"{board.url}/s/warm-up")
    for size in sizes * 9:
        page.goto("about:blank")
        started = time.monotonic()
        board.http.get(f"/s/{size}").raise_for_status()
        served[size].append(time.monotonic() - started)
        started = time.monotonic()
        page.goto(f"{board.url}/s/{size}")
        page.evaluate("new Promise(requestAnimationFrame)")
        shown[size].append(time.monotonic() - started)
    for what, seconds in (("served", served), ("shown", shown)):
        short, long = (1000 * statistics.median(seconds[size]) for size in sizes)
        report.figure(f"a session of {sizes[0]:,} events is {what} in", short, "ms")
        report.figure(f"  of {sizes[1]:,} events", long, "ms")
        report.figure("  the second over the first", long / short, "×", at_most=1.5)


def main():
    with tempfile.TemporaryDirectory() as folder, chromium(folder) as browser, Report() as report:
        for measure in (under_load, opening):
            board = Daemon(Path(folder) / measure.__name__)
            try:
                measure(board.start(), browser, report)
            finally:
                board.close()


if __name__ == "__main__":
    main()
