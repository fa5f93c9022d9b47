"""Finds Claude Code's folders, and reads the status files of its running sessions."""

import os
import re
from pathlib import Path

from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.spec import AgentProcess
from board.model.jsontext import decode
from board.model.status import Status, StatusInfo

SOURCE_NAME = "claude"

_STATUSES: dict[str, Status] = {"idle": "idle", "busy": "working", "waiting": "waiting"}
_COWORK_FOLDER = "local-agent-mode-sessions"
_PID_NAMESPACE = re.compile(r"pid:\[(\d+)\]")


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def state_files() -> list[Path]:
    """Where the CLI keeps its state, with the user's MCP servers. It prefers the first, which old releases made."""
    folder = config_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
    return [config_folder() / ".config.json", folder / ".claude.json"]


def transcript_folders() -> list[Path]:
    """The CLI's folder, and the folder of each other kind of installation that this machine has."""
    home = Path.home()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config").absolute()
    others = [
        settings / "Claude" / _COWORK_FOLDER,
        home / "Library/Application Support/Claude" / _COWORK_FOLDER,
        home / "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig/projects",
    ]
    if not os.environ.get("CLAUDE_CONFIG_DIR"):
        others.append(settings / "claude/projects")
    folders = {os.path.realpath(own := config_folder() / "projects"): own}
    for folder in others:
        if os.path.isdir(folder.parent):
            folders.setdefault(os.path.realpath(folder), folder)  # one is often a link to another
    return list(folders.values())


def is_transcript(path: str) -> bool:
    """Each Cowork session has a config folder of its own, beside an audit log and the files that it worked on."""
    _, is_cowork, inside = path.partition(f"{os.sep}{_COWORK_FOLDER}{os.sep}")
    return path.endswith(".jsonl") and (not is_cowork or f".claude{os.sep}projects{os.sep}" in inside)


def running_processes() -> list[AgentProcess]:
    """Reads `sessions/<pid>.json`, which each running terminal session keeps up to date."""
    found = []
    for path in (config_folder() / "sessions").glob("*.json"):
        try:
            record = as_object(decode(path.read_bytes())) if path.is_file() else {}
        except (OSError, ValueError):
            continue
        pid, started = as_number(record.get("pid")), as_number(record.get("startedAt"))
        if pid and started and (session_id := as_text(record.get("sessionId"))):
            status = _STATUSES.get(as_text(record.get("status")))
            since = (as_number(record.get("statusUpdatedAt")) or started) / 1000
            state = status and StatusInfo(
                status, since, "needs an answer in its terminal" if status == "waiting" else None
            )
            namespace = _PID_NAMESPACE.search(as_text(record.get("pidDomain")))
            found.append(AgentProcess(session_id, int(pid), started / 1000, namespace and namespace[1], state))
    return found
