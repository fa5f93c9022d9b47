"""What a sender takes from where it runs: its board, its labels, its machine and its process."""

import contextlib
import os
import time

from board.client import hook
from board.client.destination import Destination, own_port

LABEL_VARIABLES = {label: hook.VARIABLES[label] for label in ("agent", "name", "model", "task")}


def locate(url: str | None, token: str | None, home: str | os.PathLike[str] | None) -> Destination:
    """The address is the one given, else $BOARD_URL, $BOARD_PORT, that of the home's daemon, the default."""
    folder = os.path.expanduser(home or os.environ.get("BOARD_HOME") or hook.CONNECTED_HOME)
    if not (url := url or os.environ.get("BOARD_URL")):
        port = os.environ.get("BOARD_PORT") or own_port(folder)
        url = f"http://127.0.0.1:{port}" if port else hook.CONNECTED_URL
    return Destination(folder, url, os.environ.get("BOARD_TOKEN", "") if token is None else token)


def labels(
    agent: str | None, name: str | None, model: str | None, task: str | None, *, is_subagent: bool = False
) -> dict[str, str]:
    """Those given, over the environment's. A subagent, and one that has an id of its own, is not that agent."""
    found = {label: os.environ.get(variable) for label, variable in LABEL_VARIABLES.items()}
    if is_subagent or (agent and agent != found["agent"]):
        found["agent"] = found["name"] = None
    given = {"agent": agent, "name": name, "model": model, "task": task}
    return {label: text for label in given if (text := str(given[label] or found[label] or "").strip())}


def whereabouts(pid: int) -> dict[str, object]:
    """The fields by which a row names its folder and machine, and ends when its process does."""
    import _socket

    process: dict[str, object] = {"pid": pid, "seen": time.time()}
    fields: dict[str, object] = {"facts": {"host": _socket.gethostname(), "process": process}}
    with contextlib.suppress(OSError):
        process["namespace"] = str(os.stat("/proc/self/ns/pid").st_ino)
    with contextlib.suppress(OSError):
        fields["cwd"] = os.getcwd()
    return fields
