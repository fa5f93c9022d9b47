"""The page under load, and a long session beside a short one. Run it as `python -m tests.benchmarks.page`."""

import argparse
import itertools
import statistics
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.browser.chromium import chromium
from tests.support import Daemon

ROWS, EVENTS_A_SECOND, BATCH = 200, 500, 10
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


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


def post_steadily(board, seconds, posts):
    started = time.monotonic()
    for batch in itertools.count():
        time.sleep(max(0, started + batch * BATCH / EVENTS_A_SECOND - time.monotonic()))
        if time.monotonic() - started > seconds:
            return
        numbers = range(batch * BATCH, (batch + 1) * BATCH)
        sent = time.monotonic()
        board.send([event(f"row-{number % ROWS}", 1 + number // ROWS % 20) for number in numbers])
        posts.append(time.monotonic() - sent)


def under_load(board, browser, seconds):
    board.send([event(f"row-{n}", 0) | {"agent": str(n), "model": "claude-opus-4-8"} for n in range(ROWS)])
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(board.url)
    tools = page.context.new_cdp_session(page)

    def memory():
        tools.send("HeapProfiler.collectGarbage")
        heap, nodes = tools.send("Runtime.getHeapUsage")["usedSize"], tools.send("Memory.getDOMCounters")["nodes"]
        return f"{heap / 1e6:.1f} MB and {nodes:,} nodes"

    posts, keys, delays = [], [], {"read": [], "wait": []}
    load = threading.Thread(target=post_steadily, args=(board, seconds, posts))
    daemon = psutil.Process(board.process.pid)
    daemon.cpu_percent()
    load.start()
    started, heaps, gaps = time.monotonic(), [], []
    page.evaluate(WATCH_FRAMES)
    while load.is_alive():
        if time.monotonic() - started > (len(heaps) + 1) * seconds / 4:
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
    print(f"{page.locator('.row').count()} rows, {len(posts) * BATCH / seconds:.0f} events a second, {seconds} s")
    timings = {f"{kind} to page": seen_after for kind, seen_after in delays.items()}
    for name, values in (timings | {"key to frame": keys, f"post of {BATCH}": posts}).items():
        print(f"  {name}: median {statistics.median(values) * 1000:.0f} ms, longest {max(values) * 1000:.0f} ms")
    print(f"  between frames: 99th percentile {percentile(gaps, 0.99):.0f} ms, longest {max(gaps):.0f} ms")
    print(f"  the page's heap after each quarter: {'; '.join(heaps)}")
    print(f"  the daemon: {cpu:.0f}% of a core")
    page.close()


def opening(board, browser):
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
    for size in sizes:
        first, median, drawn = (
            1000 * t for t in (served[size][0], *map(statistics.median, (served[size], shown[size])))
        )
        print(f"{size:>7,} events: served in {median:.0f} ms (at first {first:.0f} ms), shown in {drawn:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="how long the load lasts")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, chromium(folder) as browser:
        for name, measure in {"load": lambda *given: under_load(*given, seconds), "open": opening}.items():
            board = Daemon(Path(folder) / name)
            try:
                measure(board.start(), browser)
            finally:
                board.close()


if __name__ == "__main__":
    main()
