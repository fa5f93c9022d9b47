"""What a sender takes from its environment: the board to send to, its labels, and facts about its process."""

import _socket
import contextlib
import os
import time

from board.client.destination import Destination, own_port
from board.client.hook import LABEL_VARIABLES
from board.client.processes import pid_namespace

# The client may not import `board.system.home`, which has the same defaults.
_DEFAULT_HOME = "~/.agent-board"
_DEFAULT_PORT = 26071


def locate(url: str | None, token: str | None, home: str | os.PathLike[str] | None) -> Destination:
    """The address is the first of: `url`, $BOARD_URL, $BOARD_PORT, the home's daemon, the default."""
    folder = os.path.expanduser(home or os.environ.get("BOARD_HOME") or _DEFAULT_HOME)
    if not (url := url or os.environ.get("BOARD_URL")):
        url = f"http://127.0.0.1:{os.environ.get('BOARD_PORT') or own_port(folder) or _DEFAULT_PORT}"
    return Destination(folder, url, os.environ.get("BOARD_TOKEN", "") if token is None else token)


def labels(
    agent: str | None, name: str | None, model: str | None, task: str | None, *, is_subagent: bool = False
) -> dict[str, str]:
    """Fills missing labels from the environment. A subagent, or an agent with another id, inherits no id or name."""
    found = {label: os.environ.get(variable) for label, variable in LABEL_VARIABLES.items()}
    if is_subagent or (agent and agent != found["agent"]):
        found["agent"] = found["name"] = None
    given = {"agent": agent, "name": name, "model": model, "task": task}
    return {label: text for label in given if (text := str(given[label] or found[label] or "").strip())}


def process_fields(pid: int) -> dict[str, object]:
    """The event fields that tell the board a session's folder and machine, and which process to watch for its end."""
    process: dict[str, object] = {"pid": pid, "seen": time.time()}
    fields: dict[str, object] = {"facts": {"host": _socket.gethostname(), "process": process}}
    if namespace := pid_namespace():
        process["namespace"] = namespace
    with contextlib.suppress(OSError):
        fields["cwd"] = os.getcwd()
    return fields
