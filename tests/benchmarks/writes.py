"""How many bytes twenty small additions write, to a short session and to one fifty times as long. It needs Linux."""

import json
import time

import psutil

from tests.benchmarks.corpus import Writer
from tests.benchmarks.harness import Report, scratch_board
from tests.benchmarks.rebuild import write_log
from tests.support import eventually

LONG = 200_000
SETTLES_WITHIN = 12


def bytes_written(board, add):
    """A second passes between two additions, so that every checkpoint meanwhile has something to save."""
    board.start(caught_up=False)
    eventually(lambda: board.get("/healthz")["caughtUp"], seconds=600)
    time.sleep(SETTLES_WITHIN)
    process = psutil.Process(board.process.pid)
    before = process.io_counters().write_chars
    for _ in range(20):
        add()
        time.sleep(1)
    time.sleep(SETTLES_WITHIN)
    return process.io_counters().write_chars - before


def posts(events):
    with scratch_board() as board:
        write_log(board.sessions / "long.jsonl", 1, events)
        return bytes_written(board, lambda: board.post("long", file="src/1.py", ok=True))


def transcript_lines(count):
    with scratch_board() as board:
        path = board.user_home / ".claude/projects/-home-dev-shop/0b7e3c52-1d4a-4f6e-9a58-2c1f0e7d6b34.jsonl"
        path.parent.mkdir(parents=True)
        lines = Writer(1).lines(path.stem, "/home/dev/shop", time.time() - 60 * count)

        def append(count=1):
            with path.open("a") as file:
                file.writelines(json.dumps(next(lines)) + "\n" for _ in range(count))

        append(count)
        return bytes_written(board, append)


def main():
    with Report() as report:
        for what, measure in (("posts", posts), ("lines of a transcript", transcript_lines)):
            short, long = measure(LONG // 50), measure(LONG)
            report.figure(f"twenty {what}, after {LONG // 50:,}", short / 1e6, "MB")
            report.figure(f"  after {LONG:,}", long / 1e6, "MB")
            report.figure("  the second over the first", long / short, "x", at_most=2)


if __name__ == "__main__":
    main()
