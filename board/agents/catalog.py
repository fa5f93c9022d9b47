"""The agents that the board understands. A new agent is one folder beside this file, and one line here."""

import functools
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any, TypeVar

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

T = TypeVar("T")


class _LoadedOnUse(Sequence[T]):
    """Importing every agent takes a fifth of a start, and the daemon can list its sessions before it needs any."""

    def __init__(self, load: Callable[[], list[T]]) -> None:
        self._items = functools.cache(load)

    def __getitem__(self, index: Any) -> Any:
        return self._items()[index]

    def __len__(self) -> int:
        return len(self._items())


def _spec(folder: str) -> AgentSpec:
    spec: AgentSpec = import_module(f"board.agents.{folder}.spec").SPEC
    return spec


AGENTS: Sequence[AgentSpec] = _LoadedOnUse(lambda: list(agents_in_turn()))

WORKTREE_FOLDERS: Sequence[str] = _LoadedOnUse(lambda: [one.worktree_folder for one in AGENTS if one.worktree_folder])


def agents_in_turn() -> Iterator[AgentSpec]:
    """The same as `AGENTS`, but each is imported only when the caller gets to it."""
    return map(_spec, _FOLDERS)


def agent_named(name: str | None) -> AgentSpec | None:
    """Imports that agent alone. An agent's name is also its folder's."""
    return _spec(name) if name in _FOLDERS else None


def default_agent() -> AgentSpec:
    """The agent that is driven when a request names none, and that an empty board suggests connecting."""
    return _spec(_FOLDERS[0])


def source_title(source: str) -> str:
    """How a row's `source` is shown. A sender may give any word, and one that is not known is shown as it is."""
    spec = agent_named(source)
    return spec.title if spec else "OpenTelemetry" if source == "otel" else source
