"""Beside a recorded run of every agent: what idling costs, and how much the other agents add to a restart."""

import shutil
import statistics
import time

from board.agents.catalog import AGENTS
from tests.benchmarks.harness import Report, cpu_seconds, scratch_board
from tests.support import FIXTURES

IDLE_SECONDS = 60
SETTLING_SECONDS = 25  # a folder is watched closely for a while after a change
RESTARTS = 9


def install(board, agents):
    for agent in agents:
        shutil.copytree(max(FIXTURES.glob(f"{agent.name}/*/home")), board.user_home, dirs_exist_ok=True)
    sources = {row["source"] for row in board.start().rows().values()}
    assert sources == {agent.name for agent in agents}, sources


def restart_seconds(board):
    """From the start of the process until it lists the sessions."""
    board.stop()
    began = time.perf_counter()
    assert board.start(caught_up=False).rows()
    seconds = time.perf_counter() - began
    board.stop()
    return seconds


def main():
    with scratch_board() as every, scratch_board() as one, Report() as report:
        install(every, AGENTS)
        time.sleep(SETTLING_SECONDS)
        before = cpu_seconds(every.process.pid)
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(every.process.pid) - before) / IDLE_SECONDS
        report.figure(f"idle beside {len(AGENTS)} agents' folders, of one core", share, "%", at_most=1)
        install(one, AGENTS[:1])
        pairs = [(restart_seconds(every), restart_seconds(one)) for _ in range(RESTARTS)]
        beside_every, beside_one = map(statistics.median, zip(*pairs, strict=True))
        report.figure("restart beside all of them, until the list", beside_every, "s")
        report.figure("  as a multiple of a restart beside one", beside_every / beside_one, "x", at_most=1.1)


if __name__ == "__main__":
    main()
