"""The agents that the board understands. A new agent is one folder beside this file, and one line here."""

from importlib import import_module

from board.agents.spec import AgentSpec

_FOLDERS = [
    "claude",
    "codex",
    "gemini",
    "hermes",
    "opencode",
    "copilot",
    "pi",
    "qwen",
    "cline",
]

AGENTS: tuple[AgentSpec, ...] = tuple(import_module(f"board.agents.{folder}.spec").SPEC for folder in _FOLDERS)

WORKTREE_FOLDERS = [spec.worktree_folder for spec in AGENTS if spec.worktree_folder]

DEFAULT_AGENT = AGENTS[0]
"""The agent that is driven when a request names none, and that an empty board suggests connecting."""

_TITLES = {"otel": "OpenTelemetry"} | {spec.name: spec.title for spec in AGENTS}


def source_title(source: str) -> str:
    """How a row's `source` is shown. A sender may give any word, and one that is not known is shown as it is."""
    return _TITLES.get(source, source)
