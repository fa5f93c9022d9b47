"""What it costs to ask for the passed budgets and limits beside 10,000 sessions, while one of them works."""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from board.system.config import Budget, Config
from tests.benchmarks.harness import Report
from tests.inprocess import Engine, at_once

SESSIONS = 10_000


def main():
    config = Config(budget=Budget(day=10, month=100, session=5))
    with tempfile.TemporaryDirectory() as folder, closing(Engine(Path(folder), config)) as engine:

        def request(number):
            engine.now += 1
            reading = {"source": "codex", "windowMinutes": 10080, "usedPercent": 95, "at": engine.now}
            engine.post(f"s{number}", usage={"input": 1000, "cost": 0.1}, facts={"limits": [reading]})

        def milliseconds():
            began = time.perf_counter()
            assert at_once(engine.queries.crossings())
            return 1000 * (time.perf_counter() - began)

        for number in range(SESSIONS):
            request(number)
        first = milliseconds()
        later = [request(0) or milliseconds() for _ in range(50)]
    with Report() as report:
        report.figure("the first call", first, "ms")
        report.figure("a call after a new request", statistics.median(later), "ms", at_most=2)


if __name__ == "__main__":
    main()
