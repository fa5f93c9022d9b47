"""Becomes an agent, and leaves a warden in its process group: `python -I -S warden.py LIFELINE PROGRAM ARGUMENT…`.

LIFELINE is a pipe that only the daemon holds open. However the daemon ends, the pipe closes and the warden ends the
group. While the warden lives, the group's number cannot pass to another program.
"""

import os
import signal
import sys
import time

_GRACE_SECONDS = 2


def _guard(lifeline: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.closerange(0, 3)  # or the daemon would never see the agent's output end
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _main(lifeline: int, command: list[str]) -> None:
    # Forked twice, so that the agent has no child that it does not know of.
    if (child := os.fork()) == 0:
        if os.fork() == 0:
            _guard(lifeline)
        os._exit(0)
    os.waitpid(child, 0)
    os.close(lifeline)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])
