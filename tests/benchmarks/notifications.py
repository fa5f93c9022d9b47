"""What a `[[notify]]` adds to a restart and to an idle daemon, beside 10,000 sessions of the last hundred days."""

import time

from tests.benchmarks.harness import Report, cpu_seconds, scratch_board
from tests.support import json_lines

SESSIONS = 10_000
IDLE_SECONDS = 20
TARGET = '[[notify]]\ncommand = ["true"]\non = ["waiting", "failed", "died", "done", "warning", "budget", "limit"]\n'


def measure(board):
    """The CPU seconds of a restart and the five seconds after it, and then the idle share of a core."""
    board.start("--no-follow")
    time.sleep(6)
    board.restart()
    time.sleep(5)
    restart = cpu_seconds(board.process.pid)
    time.sleep(IDLE_SECONDS)
    idle = 100 * (cpu_seconds(board.process.pid) - restart) / IDLE_SECONDS
    board.stop()
    return restart, idle


def main():
    with scratch_board() as board, Report() as report:
        now = time.time()
        for number in range(SESSIONS):
            common = {"session": f"s{number}", "ts": now - 100 * 86400 * number / SESSIONS, "summary": "work"}
            events = (common | {"kind": kind} for kind in ("prompt", "edit", "report"))
            (board.sessions / f"s{number}.jsonl").write_text(json_lines(*events))
        bare_restart, bare_idle = measure(board)
        (board.home / "config.toml").write_text("[budget]\nday = 50\nsession = 5\n" + TARGET)
        restart, idle = measure(board)
        report.figure("CPU for a restart, with no target", bare_restart, "s")
        report.figure("  with a target", restart, "s")
        report.figure("  growth", restart / bare_restart, "×", at_most=1.25)
        report.figure("idle, with no target", bare_idle, "%")
        report.figure("  with a target", idle, "%", at_most=1)


if __name__ == "__main__":
    main()
