"""Beside 15,000 transcripts: what idling costs, and how soon a new line reaches the stream."""

import json
import random
import statistics
import time

from board.system.watch import SWEEP_SECONDS
from tests.benchmarks.corpus import Writer, make_corpus
from tests.benchmarks.harness import Report, cpu_seconds, percentile, scratch_board
from tests.support import eventually

TRANSCRIPTS = 15_000
IDLE_SECONDS = SWEEP_SECONDS  # so that it holds one sweep of every file


def line_to_stream(board, path):
    """Milliseconds, for each of 60 lines."""
    lines = Writer(2).lines(path.stem, "/home/dev/code/billing", time.time() - 3600)
    delays = []
    with board.stream(f"/api/stream?session={path.stem}") as frames:
        for number, line in zip(range(60), (line for line in lines if line["type"] == "assistant"), strict=False):
            line["message"]["content"] = [{"type": "text", "text": f"line {number}"}]
            time.sleep(random.uniform(0.1, 0.3))
            began = time.perf_counter()
            with path.open("a") as file:
                file.write(json.dumps(line) + "\n")
            next(event for _, _, event in frames if event["summary"] == f"line {number}")
            delays.append(1000 * (time.perf_counter() - began))
    return delays


def main():
    with scratch_board() as board, Report() as report:
        paths = make_corpus(board.user_home / ".claude/projects", TRANSCRIPTS, lines=6)
        paths[1].write_text("no JSON\n")
        board.start(caught_up=False)
        eventually(lambda: board.get("/healthz")["caughtUp"], seconds=600)
        board.restart()
        time.sleep(10)
        before = cpu_seconds(board.process.pid)
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(board.process.pid) - before) / IDLE_SECONDS
        report.figure(f"idle beside {TRANSCRIPTS:,} transcripts, of one core", share, "%", at_most=1)
        delays = line_to_stream(board, paths[0])
        report.figure("transcript line to stream, median", statistics.median(delays), "ms", at_most=100)
        report.figure("  the first line after a long silence", delays[0], "ms")
        report.figure("  95th percentile", percentile(delays, 0.95), "ms")


if __name__ == "__main__":
    main()
