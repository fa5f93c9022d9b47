"""Delivers the payloads of a plugin that runs inside an agent, one after another. Part of the installed hook.

Each line of stdin is `<epoch microseconds> <the session's folder, in hex> <payload as JSON>`. The plugin's side is
`install/connect/send_to_board.js`.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread


def relay(send: Callable[[int, bytes], object]) -> None:
    """Returns when stdin has ended and every payload is sent."""
    # An agent that exits may end its children, just when its last payloads are on their way.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    lines: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_read, args=(lines,), daemon=True).start()
    while line := lines.get():
        with suppress(Exception):  # a payload that can be neither posted nor spooled must cost no other
            microseconds, folder, payload = line.split(b" ", 2)
            _enter(bytes.fromhex(folder.decode()))
            send(int(microseconds), payload)


def _read(lines: "SimpleQueue[bytes]") -> None:
    """Keeps the pipe empty while the board is slow. An agent that exits loses whatever did not fit into the pipe."""
    try:
        for line in sys.stdin.buffer:
            lines.put(line)
    finally:
        lines.put(b"")


def _enter(folder: bytes) -> None:
    """The hook reports the git checkout of its working folder."""
    try:
        os.chdir(folder)
    except OSError:
        os.chdir("/")
