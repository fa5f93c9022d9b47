"""Who a session is, and the label and chip that follow from it."""

import re
from collections.abc import Collection
from typing import NamedTuple

from board.model.event import Event

HEADLESS = "headless"
"""The default agent id for a run that a program started. A real agent id replaces it."""

_TASK_NUMBER = re.compile(r"#?([0-9]+)(?:[-_]|\Z)")


class Identity(NamedTuple):
    """The four values in a sidecar.

    An `agent_id` of None means that a person opened the session. A session whose opener is unknown has no Identity at
    all.
    """

    agent_id: str | None = None
    name: str | None = None
    model: str | None = None
    task: str | None = None

    def updated(self, newer: "Identity") -> "Identity":
        """Each value that `newer` gives replaces the old value. A missing value erases nothing."""
        name = newer.name or self.name
        agent_id = newer.agent_id or self.agent_id or name
        return Identity(agent_id, name, newer.model or self.model, newer.task or self.task)


def named_by(event: Event) -> Identity:
    return Identity(event.get("agent"), event.get("name"), event.get("model"), event.get("task"))


def reveals_identity(event: Event, *, opens_session: bool, is_subagent: bool) -> bool:
    """Whether the event says who opened a session that has no identity yet.

    An event with no `origin` counts as a person's only if it is the session's first.
    """
    if "agent" in event or "name" in event:
        return True
    if is_subagent:
        return False  # a subagent is never the person
    return bool(event.get("origin", "person" if opens_session else "unknown") == "person")


def label(session_id: str, identity: Identity | None) -> str:
    if identity is None or identity.agent_id is None:
        return f"{'Session' if identity is None else 'You'} · {session_id[:8]}"
    word = identity.name or ("Review" if identity.agent_id.startswith("review-") else "Agent")
    number = _TASK_NUMBER.match(identity.task or "")
    return f"{word} · #{number[1]}" if number else word


def chip(model: str | None) -> str | None:
    return (model or "").rpartition("/")[2].removeprefix("claude-") or None


def is_model_called(model: str | None, names: Collection[str]) -> bool:
    return model in names or chip(model) in names
