"""How full a session's context is, and when to warn that it will be compacted. docs/headroom.md gives the rules."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from board.model.event import Event

COMPACTED = "Compacted the conversation"
REWOUND = "Went back to an earlier point"
"""The summaries of the events after which the latest request no longer says what the context holds."""

LONG_WINDOW_MARK, LONG_WINDOW = "[1m]", 1_000_000
"""The end of a model's name that chooses its long window, and that window's size."""


class Context(TypedDict):
    used: int
    window: int | None


class LatestRequest(TypedDict):
    """The input of a session's latest own request, cached or not."""

    used: int
    model: str | None


class ContextRules(NamedTuple):
    """How an agent uses its model's context window."""

    warn_from: float = 0.8
    """The share of the window from which a compaction is near."""
    sets_own_window: bool = False
    """Whether the agent works in less than the model's listed window, so that only its own word counts."""
    known_windows: Mapping[str, int] = {}
    """The windows that the agent itself gives to models for which the price list has none."""
    usual_window: int | None = None
    """The window that it gives a model whose larger window depends on the plan or on a setting."""
    usual_window_models: tuple[str, ...] = ()
    """Those models, each by a part of its name."""
    may_compact_by: int | None = None
    """The size at which some of its releases compact, even where the window is larger."""


def is_about_context(event: Event) -> bool:
    """Whether the event outdates what was known of the context. A side request, or a cost alone, does not."""
    if event["summary"] in (COMPACTED, REWOUND):
        return True
    usage = event.get("usage")
    if not usage or event.get("facts", {}).get("usageOf") == "side":
        return False
    return bool(usage.get("input") or usage.get("output") or usage.get("cacheRead") or usage.get("cacheWrite"))


def latest_request(event: Event) -> LatestRequest | None:
    """For an event that is about the context. None where the event leaves the context's size unknown."""
    usage, facts = event.get("usage", {}), event.get("facts", {})
    used = usage.get("input", 0) + usage.get("cacheRead", 0) + usage.get("cacheWrite", 0)
    if not used or "usageOf" in facts or facts.get("requests", 1) > 1 or event["summary"] in (COMPACTED, REWOUND):
        return None
    return {"used": used, "model": usage.get("model") or event.get("model")}


def assumed_window(model: str, listed: int | None, used: int, rules: ContextRules) -> int | None:
    """The model's listed window, unless the agent may be working in a smaller one."""
    may_be_usual = listed and rules.usual_window and used <= rules.usual_window < listed
    is_in_doubt = may_be_usual and any(part in model for part in rules.usual_window_models)
    return None if rules.sets_own_window or is_in_doubt else listed


def percent_full(context: Context) -> int | None:
    return round(100 * context["used"] / context["window"]) if context["window"] else None


def compaction_warning(context: Context, rules: ContextRules) -> str | None:
    used, window = context["used"], context["window"]
    if window and used >= rules.warn_from * window:
        return f"The context is {percent_full(context)}% full, and may soon be compacted."
    usual, early = rules.usual_window, rules.may_compact_by
    holds = f"The context holds {used // 1000}k tokens"
    if window is None and usual and rules.warn_from * usual <= used <= usual:
        return f"{holds}. If its window is {usual // 1000}k, it will soon be compacted."
    if early and ContextRules().warn_from * early <= used <= early:
        return f"{holds}, and may be compacted before {early // 1000}k."
    return None
