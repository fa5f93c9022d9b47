"""What one `board status` costs beside an interpreter that does nothing, with 10,000 sessions of history."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.harness import Report, scratch_board

HISTORY, RECENT, ROUNDS = 10_000, 50, 60


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def main():
    now, usage = time.time(), {"input": 1000, "output": 100, "cost": 0.01}
    with scratch_board() as board, Report() as report:
        board.start("--no-follow", "--require-token").http.headers.update(board.owner())
        old = [{"session": f"old-{n}", "ts": now - 5 * 86400 - 600 * n, "usage": usage} for n in range(HISTORY)]
        for start in range(0, HISTORY, 500):
            board.send(old[start : start + 500])
        board.send([{"session": f"new-{n}", "kind": "wait", "usage": usage} for n in range(RECENT)])
        while not board.get("/healthz")["caughtUp"]:
            time.sleep(0.5)
        assert board.get("/api/status")["waiting"] == RECENT

        def run(command):
            subprocess.run(command, env=board.env, stdout=subprocess.DEVNULL, check=True)

        commands = [[sys.executable, "-c", "pass"], [Path(sys.executable).with_name("board"), "status"]]
        # In turns, so that a busy moment of the machine falls on both alike.
        rounds = [[seconds(run, command) for command in commands] for _ in range(ROUNDS)]
        bare, status = map(statistics.median, zip(*rounds, strict=True))
        route = statistics.median(seconds(board.get, "/api/status") for _ in range(ROUNDS))
        report.figure(f"GET /api/status, {HISTORY:,} old sessions and {RECENT} live", 1000 * route, "ms")
        report.figure("python -c pass", 1000 * bare, "ms")
        report.figure("board status", 1000 * status, "ms")
        report.figure("  times a bare start", status / bare, "×", at_most=3)


if __name__ == "__main__":
    main()
