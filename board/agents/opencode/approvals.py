"""Makes a driven OpenCode ask for permission. Each of its own modes allows commands and edits by default."""

import json
import os

from board.agents.shared.json_values import as_object

ASKING_MODE = "board-ask"

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
# `*_*` covers the tools of MCP servers. A subagent would not be bound by these rules, and OpenCode does not pass a
# subagent's requests on to an ACP client, so this mode has no subagents.
_PERMISSIONS = dict.fromkeys(("bash", "edit", "webfetch", "websearch", "codesearch", "*_*"), "ask") | {"task": "deny"}


def asking_variables() -> dict[str, str]:
    """Defines the mode, as an OpenCode agent. An agent's rules come after those in the user's settings, and so win."""
    try:
        settings = as_object(json.loads(os.environ.get(_VARIABLE) or "{}"))
    except ValueError:
        return {}  # the mode is then missing, and the board refuses to drive OpenCode
    mode = {"mode": "primary", "description": "Asks before it acts", "permission": _PERMISSIONS}
    return {_VARIABLE: json.dumps(settings | {"agent": as_object(settings.get("agent")) | {ASKING_MODE: mode}})}
