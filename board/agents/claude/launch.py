"""Tells the hook how a Claude Code process was started, and whether its dialog is open.

This module is part of the installed hook.
"""

import os

from board.client.hook import Context
from board.client.processes import environment_of, started_with_any

ENTRYPOINT_VARIABLE = "CLAUDE_CODE_ENTRYPOINT"
TERMINAL_ENTRYPOINT = "cli"
MARKER_VARIABLE = "CLAUDECODE"


def describe(context: Context, marker_variables: list[str]) -> Context:
    context = context | {"entrypoint": os.environ.get(ENTRYPOINT_VARIABLE, "")}
    if not _is_claude_code(context["pid"]):
        return context | {"pid": "", "tty": ""}
    # Claude Code sets the variable after it starts. A process that started with it was run from inside another.
    is_nested = environment_of(context["pid"]).get(ENTRYPOINT_VARIABLE) == TERMINAL_ENTRYPOINT
    # Claude Code's own marker is left out, because its editor extensions also set it in a person's terminal.
    others = [name for name in marker_variables if name != MARKER_VARIABLE]
    return context | {"nested": "1" if is_nested or started_with_any(context["pid"], others) else ""}


def _is_claude_code(pid: str) -> bool:
    """With a shell prefix configured, the parent of the hook's shell may be a wrapper."""
    if "CLAUDE_PID" in os.environ:
        # CLAUDE_PID is only used as a check, because a release that does not set it inherits an outer session's.
        return os.environ["CLAUDE_PID"] == pid
    return not os.environ.get("CLAUDE_CODE_SHELL_PREFIX")


def is_dialog_open(context: Context, opened_by: float) -> bool:
    """Whether Claude Code's status file shows a dialog that has been open since that time, or longer."""
    import json  # too slow to import for every hook

    folder = os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
    try:
        os.kill(int(context["pid"]), 0)  # a killed process leaves its file behind
        with open(f"{folder}/sessions/{context['pid']}.json", "rb") as file:
            record = json.load(file)
        return bool(record["status"] == "waiting" and record["statusUpdatedAt"] / 1000 <= opened_by)
    except (OSError, ValueError, LookupError, TypeError):
        return False
