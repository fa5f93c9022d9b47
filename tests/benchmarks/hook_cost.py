"""What one run of the installed hook costs, beside an interpreter that does nothing.

Run: python -m tests.benchmarks.hook_cost. Exits 1 if a delivery costs more than 1.5 times the bare interpreter,
or if the hook takes more than 200 ms to give up on a daemon that does not answer.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from board.install.connect.hook_copy import HookCopy
from board.system.home import Home
from board.system.lock import Keys, note_url

ROUNDS = 100
PAYLOAD = json.dumps({"session_id": "s", "hook_event_name": "PostToolUse", "tool_response": "a line\n" * 300}).encode()


def acknowledge(listener, delivered):
    """The least that a daemon can do, so that the figure is the hook's own."""
    while True:
        with listener.accept()[0] as link:
            link.recv(65536)
            delivered.append(True)
            link.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")


def milliseconds(command, server):
    environment = {
        "BOARD_PORT": str(server.getsockname()[1]),
        "BOARD_HOOK_PARENT": str(os.getpid()),
        "LANG": "C.UTF-8",
    }
    start = time.perf_counter()
    subprocess.run(command, input=PAYLOAD, env=environment, check=True)
    return (time.perf_counter() - start) * 1000


def main(folder):
    copy = HookCopy(Home(folder))
    copy.install("http://127.0.0.1:0")
    up, silent, down = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0)), socket.socket()
    down.bind(("127.0.0.1", 0))
    note_url(copy.home, f"http://127.0.0.1:{up.getsockname()[1]}", Keys("hook", "seal", "commands"))
    delivered = []
    threading.Thread(target=acknowledge, args=(up, delivered), daemon=True).start()
    python = [copy.interpreter, "-S", "-E"]
    hook = [*python, copy.script, "claude"]
    cases = {
        "python -S -E -c pass": ([*python, "-c", "pass"], up),
        "delivered": (hook, up),
        "delivered, with the shell": (["/bin/sh", "-c", copy.command("claude")], up),
        "daemon down": (hook, down),
        "daemon silent": (hook, silent),
    }
    # In turns, so that a busy moment of the machine falls on all alike.
    rounds = [{name: milliseconds(*case) for name, case in cases.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in cases}
    bare = medians["python -S -E -c pass"]
    for name, median in medians.items():
        print(f"{name:28}{median:7.1f} ms {median / bare:6.2f}x")
    spooled = len(list(copy.home.spool.glob("*.hook")))
    print(f"{len(delivered)} delivered and {spooled} spooled, of {2 * ROUNDS} each")
    complete = len(delivered) == 2 * ROUNDS and spooled >= 2 * ROUNDS
    return complete and medians["delivered"] <= 1.5 * bare and medians["daemon silent"] <= 200


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
