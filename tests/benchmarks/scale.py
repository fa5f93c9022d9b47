"""The same questions of a history, and of one ten times its size. It needs about 5 GB of scratch space."""

import os
import statistics
import time
import uuid

from tests.benchmarks.corpus import COMMON_WORDS, make_corpus
from tests.benchmarks.harness import Report, resident_bytes, scratch_board

SESSIONS = 1000


def multiply(paths, times):
    """Adds copies under ids of their own, which is far quicker than inventing more."""
    for path in paths:
        content, modified = path.read_bytes(), path.stat().st_mtime
        for number in range(1, times):
            copy = path.with_stem(str(uuid.uuid5(uuid.UUID(path.stem), str(number))))
            copy.write_bytes(
                content.replace(path.stem.encode(), copy.stem.encode()).replace(b"msg_", b"ms%d_" % number)
            )
            os.utime(copy, (modified, modified))


def milliseconds(board, addresses):
    times = []
    for address in addresses:
        began = time.perf_counter()
        board.http.get(address).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[1:])


def measure(times):
    with scratch_board() as board:
        paths = make_corpus(board.user_home / ".claude/projects", SESSIONS)
        multiply(paths, times)
        began = time.perf_counter()
        board.start(caught_up=False)
        while not board.get("/healthz")["caughtUp"]:
            assert time.perf_counter() - began < 1800
            time.sleep(0.5)
        figures = {("first import", "s"): time.perf_counter() - began}
        assert board.get("/api/sessions", limit=1)["total"] == times * SESSIONS
        time.sleep(6)
        board.restart()
        figures["memory after a restart", "MB"] = resident_bytes(board.process.pid) / 1e6
        return figures | {
            (what, "ms"): milliseconds(board, addresses)
            for what, addresses in {
                "listing 50 rows": ["/api/sessions?limit=50"] * 15,
                "the board's page": ["/"] * 15,
                "opening a session": [f"/api/sessions/{path.stem}/events" for path in paths[:15]],
                "searching for a common word": [f"/api/search?q={word}" for word in COMMON_WORDS[20:35]],
                "searching for a rare word": ["/api/search?q=zebraneedle&limit=10"] * 15,
                "usage by day": ["/api/usage?by=day"] * 7,
            }.items()
        }


def main():
    small, large = measure(1), measure(10)
    bounds = {"first import": 11, "listing 50 rows": 2, "opening a session": 2, "searching for a common word": 2}
    with Report() as report:
        for what, unit in small:
            report.figure(f"{what}, {SESSIONS:,} sessions", small[what, unit], unit)
            report.figure(f"  {10 * SESSIONS:,} sessions", large[what, unit], unit)
            report.figure("  growth", large[what, unit] / small[what, unit], "×", at_most=bounds.get(what))


if __name__ == "__main__":
    main()
