"""What live sessions in tmux add to an idle daemon, with the tmux commands that it runs."""

import time
from contextlib import closing

import psutil

from tests.benchmarks.harness import Report, scratch_board
from tests.support import eventually
from tests.terminal.panes import Tmux

SESSIONS = 10
IDLE_SECONDS = 30


def idle_share(board):
    daemon = psutil.Process(board.process.pid)
    time.sleep(5)
    before = sum(daemon.cpu_times()[:4])  # its own time, and that of its finished children
    time.sleep(IDLE_SECONDS)
    return 100 * (sum(daemon.cpu_times()[:4]) - before) / IDLE_SECONDS


def main():
    with scratch_board() as board, Report() as report, closing(Tmux()) as one, closing(Tmux()) as other:
        report.figure("idle with no session, of one core", idle_share(board.start()), "%")
        for number in range(SESSIONS):
            pid = int((one, other)[number % 2]("new-window", "-d", "-P", "-F", "#{pane_pid}", "exec cat"))
            board.post(f"s{number}", kind="wait", facts={"process": {"pid": pid, "seen": time.time()}})
        eventually(lambda: all(row["tmux"] for row in board.rows().values()))
        report.figure(f"  with {SESSIONS} that wait in two tmux servers", idle_share(board), "%", at_most=1)


if __name__ == "__main__":
    main()
