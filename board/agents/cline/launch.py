"""Tells the hook which Cline process a session belongs to. This module is part of the installed hook.

Once Cline's background hub is up, the hub runs most sessions and their hooks. Its pid and environment are those of
whichever terminal happened to start it, so the hook looks for the terminal's own process instead.
"""

import os
import time

from board.client.hook import VARIABLES, Context
from board.client.processes import arguments_of, environment_of, hook_parent, terminal_of

HUB_FLAG = "--cline-hub-daemon"
_INHERITED = ("pid", "tty", "pane", "agent", "name", "model", "task")


def describe(context: Context) -> Context:
    pid = hook_parent()
    if HUB_FLAG in arguments_of(pid):
        context = context | dict.fromkeys(_INHERITED, "") | {"hub": pid}
        if not (pid := _only_client(pid)):
            return context
        environment, arguments = environment_of(pid), arguments_of(pid)
        context |= {key: environment.get(name, "") for key, name in VARIABLES.items() if key in _INHERITED}
        # With these two, the board checks that the session is this client's.
        context |= {"pid": pid, "tty": terminal_of(pid), "clientStarted": _start_time(pid)}
        context["clientResumed"] = arguments[arguments.index("--id") + 1] if "--id" in arguments[:-1] else ""
    return context


def _only_client(hub: str) -> str:
    """The other Cline process in the session's folder, if there is exactly one. This needs Linux's /proc."""
    program, folder = _link(hub, "exe"), _link("self", "cwd")
    pids = filter(str.isdigit, os.listdir("/proc")) if program else ()
    clients = [pid for pid in pids if _link(pid, "exe") == program and _link(pid, "cwd") == folder and pid != hub]
    return clients[0] if len(clients) == 1 else ""


def _link(pid: str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def _start_time(pid: str) -> str:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
    except (OSError, ValueError, IndexError):
        return "0"
    return f"{time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf('SC_CLK_TCK'):.2f}"
