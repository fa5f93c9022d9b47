"""The agents that the board understands. A new agent is one folder beside this file, and one line here.

Listing the sessions must not wait for any agent's parser to be imported. So the two things that a row needs are
optional constants in the folder's `__init__.py`: `CONTEXT_RULES` and `WORKTREE_FOLDER`.
"""

import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from board.model.context import ContextRules

if TYPE_CHECKING:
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
    """One item for each agent, which is imported only when the caller gets to it."""

    def __init__(self, load: Callable[[str], T]) -> None:
        self._load = load

    def __getitem__(self, index: Any) -> Any:
        return [*map(self._load, _FOLDERS[index])] if isinstance(index, slice) else self._load(_FOLDERS[index])

    def __len__(self) -> int:
        return len(_FOLDERS)


def _spec(folder: str) -> "AgentSpec":
    spec: AgentSpec = import_module(f"board.agents.{folder}.spec").SPEC
    return spec


AGENTS: "Sequence[AgentSpec]" = _LoadedOnUse(_spec)


def worktree_folders() -> list[str]:
    """The agents' `…/worktrees` folders. A session that works in one belongs to the project of its repository."""
    packages = (import_module(f"board.agents.{folder}") for folder in _FOLDERS)
    return [package.WORKTREE_FOLDER for package in packages if hasattr(package, "WORKTREE_FOLDER")]


@functools.lru_cache(maxsize=64)
def context_rules(name: str | None) -> ContextRules:
    package = import_module(f"board.agents.{name}") if name in _FOLDERS else None
    return getattr(package, "CONTEXT_RULES", ContextRules())


def agent_named(name: str | None) -> "AgentSpec | None":
    """Imports that agent alone. An agent's name is also its folder's."""
    return _spec(name) if name in _FOLDERS else None


def default_agent() -> "AgentSpec":
    """The agent that is driven when a request names none, and that an empty board suggests connecting."""
    return _spec(_FOLDERS[0])


def source_title(source: str) -> str:
    """How a row's `source` is shown. A sender may give any word, and one that is not known is shown as it is."""
    spec = agent_named(source)
    return spec.title if spec else "OpenTelemetry" if source == "otel" else source
