"""How an agent CLI is told of `board mcp`. `board connect --mcp`, `disconnect` and `doctor` work from this."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from board.model.event import JSONObject

SERVER_NAME = "agent-board"


def command_and_args(words: Sequence[str]) -> JSONObject:
    """The entry that most CLIs take."""
    return {"command": words[0], "args": list(words[1:])}


class McpSettings(NamedTuple):
    """Where an agent CLI lists its MCP servers. A file's suffix says whether it is JSON, TOML or YAML."""

    user_files: Callable[[], Sequence[Path]]
    """The files that the CLI reads. The server is added to the first that exists, or else to the last."""
    project_files: Sequence[str] = ()
    """The same, relative to a project. Empty if the CLI reads no servers from a project."""
    key: str = "mcpServers"
    """The top-level setting that holds the servers by name."""
    entry: Callable[[Sequence[str]], JSONObject] = command_and_args
    """Gives the server's settings, for the words of its command."""
    allows_comments: bool = False
    session_key: str | None = None
    """The key in the `_meta` of a tool call under which the CLI names the calling session."""
    advice: str | None = None
    """What else the user may have to do before the CLI uses the server."""
