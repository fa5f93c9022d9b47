"""Starts an agent with a watchdog in its process group: `python -I -S watchdog.py PIPE PROGRAM ARGUMENT…`.

PIPE is the read end of a pipe that only the daemon holds open. However the daemon ends, the pipe closes and the
watchdog kills the group. While the watchdog lives, the system cannot give the group's id to another program.
"""

import os
import signal
import sys
import time

_GRACE_SECONDS = 2


def _watch(daemon_pipe: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.closerange(0, 3)  # or the daemon would never see the agent's output end
    os.read(daemon_pipe, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _main(daemon_pipe: int, command: list[str]) -> None:
    # Forked twice, so that the watchdog is not a child of the agent.
    if (child := os.fork()) == 0:
        if os.fork() == 0:
            _watch(daemon_pipe)
        os._exit(0)
    os.waitpid(child, 0)
    os.close(daemon_pipe)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])
