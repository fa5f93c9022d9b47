"""What following Hermes costs beside 2,000 sessions, and beside 20.

Each session has 30 messages and a system prompt of 12 kB, and every other one also has a web UI file. Both boards run
at once and get the same messages in turns, so that a busy moment of the machine falls on both alike.
"""

import contextlib
import itertools
import time

import psutil

from tests.agents.hermes.stores import HermesHome, assistant, call, result, user
from tests.benchmarks.harness import Report, cpu_seconds, percentile, scratch_board
from tests.support import eventually

SIZES = (20, 2000)
IDLE_SECONDS = 30
MESSAGES = 150
NOISE = 1.15  # the allowance for measuring CPU time in ticks of 10 ms on a shared machine


def conversation(start):
    for turn in range(6):
        ts = start + 10 * turn
        yield user(f"Please look at part {turn} of the garden.", ts)
        yield call(f"c{turn}", "terminal", ts + 1, command=f"cat bed-{turn}.txt")
        yield result(f"c{turn}", ts + 2, output="basil and mint\n" * 40, exit_code=0)
        yield assistant("Reading it.", ts + 3)
        yield assistant(f"Bed {turn} has herbs. " * 10, ts + 4, finish_reason="stop")


class Setup:
    """A board that follows a Hermes home of `size` sessions."""

    def __init__(self, stack, size):
        self.board = stack.enter_context(scratch_board())
        self.hermes = stack.enter_context(contextlib.closing(HermesHome(self.board.user_home / ".hermes")))
        self.saved = {}
        for number in range(size):
            messages = list(conversation(time.time() - 86400 - 100 * number))
            self.hermes.start(f"s{number}", *messages, model="gpt-5.4", system_prompt="Be good. " * 1400)
            if number % 2:
                self.hermes.save(f"s{number}", *messages)
                self.saved[f"s{number}"] = messages
        self.lags = []

    def cpu(self):
        return cpu_seconds(self.board.process.pid)

    def has_workers(self):
        return bool(psutil.Process(self.board.process.pid).children())

    def grow(self, session, text, frames):
        """Adds a prompt to the session's web UI file, or to the database if it has none, and waits for the board."""
        began = time.perf_counter()
        if session in self.saved:
            self.saved[session].append(user(text, time.time()))
            self.hermes.save(session, *self.saved[session])
        else:
            self.hermes.append(session, user(text, time.time()))
        next(row for _, _, row in frames if row.get("lastSummary") == text)
        self.lags.append(time.perf_counter() - began)


def main(stack, report):
    small, large = setups = [Setup(stack, size) for size in SIZES]
    for setup, size in zip(setups, SIZES, strict=True):
        began = time.perf_counter()
        setup.board.start(caught_up=False)
        eventually(lambda setup=setup: time.sleep(0.2) or setup.board.get("/healthz")["caughtUp"], seconds=600)
        assert setup.board.get("/api/sessions", limit=1)["total"] == size
        report.figure(f"start, import and indexing of {size:,} sessions", time.perf_counter() - began, "s")
    eventually(large.has_workers, False, seconds=120)
    time.sleep(10)  # the last checkpoint of the import

    before = large.cpu()
    time.sleep(IDLE_SECONDS)
    report.figure("idle beside 2,000 sessions, of a core", 100 * (large.cpu() - before) / IDLE_SECONDS, "%", at_most=1)

    streams = [stack.enter_context(setup.board.stream("/api/stream")) for setup in setups]
    costs = [-setup.cpu() for setup in setups]
    for number, session in zip(range(MESSAGES), itertools.cycle(range(20))):
        if number % 50 == 49:  # a test stream lasts a minute
            streams = [stack.enter_context(setup.board.stream("/api/stream")) for setup in setups]
        for setup, frames in zip(setups, streams, strict=True):
            setup.grow(f"s{session}", f"message {number}", frames)
    costs = [1000 * (cost + setup.cpu()) / MESSAGES for cost, setup in zip(costs, setups, strict=True)]
    for size, cost in zip(SIZES, costs, strict=True):
        report.figure(f"CPU for one new message beside {size:,} sessions", cost, "ms")
    report.figure("  the second over the first", costs[1] / costs[0], "x", at_most=NOISE)
    report.figure("from a write to the stream beside 2,000, median", 1000 * percentile(large.lags, 0.5), "ms")
    report.figure("  the slowest on either board", 1000 * max(small.lags + large.lags), "ms", at_most=1000)


if __name__ == "__main__":
    with Report() as report, contextlib.ExitStack() as stack:
        main(stack, report)
