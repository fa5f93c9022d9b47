"""The tokens of one assistant message."""

from board.agents.opencode.records import SOURCE_NAME, Message
from board.agents.shared.json_values import as_number, as_object, as_tokens
from board.model.event import JSONObject, RawEvent, RawUsage


def usage_of(message: Message, version: str) -> RawEvent:
    """Gives `usage` and `facts`, or nothing while the request is not over.

    A message that took several requests keeps only the tokens of the last, so its `step-finish` parts count first.
    """
    steps = [step for step in message.parts_of("step-finish") if "tokens" in step] or [message.info]
    # Before 1.2, `output` was the provider's own figure, and only Google's leaves reasoning out.
    is_reasoning_apart = not version.startswith(("0.", "1.0.", "1.1.")) or "gemini" in message.model
    counts = [_counts(as_object(step.get("tokens")), is_reasoning_apart) for step in steps]
    fresh, output, read, written = totals = [sum(column) for column in zip(*counts, strict=True)]
    if not any(totals):
        return {}
    usage: RawUsage = {"input": fresh, "output": output, "cacheRead": read, "cacheWrite": written}
    # A fork's copy of a message has a new id, but keeps its time and tokens.
    request = "-".join(map(str, (SOURCE_NAME, round(message.created * 1000), *totals)))
    return {
        "usage": usage | {"model": message.model or None, "request": request},
        "facts": {
            "agentCost": as_number(message.info.get("cost")) or None,
            "requests": len(steps) if len(steps) > 1 else None,
        },
    }


def _counts(tokens: JSONObject, is_reasoning_apart: bool) -> tuple[int, int, int, int]:
    cache = as_object(tokens.get("cache"))
    fresh, output, reasoning, total = (
        as_tokens(tokens.get(name)) for name in ("input", "output", "reasoning", "total")
    )
    read, written = as_tokens(cache.get("read")), as_tokens(cache.get("write"))
    if total:  # the provider's own sum settles it, whichever release wrote the message
        is_reasoning_apart = total != fresh + output + read + written
    return fresh, output + reasoning if is_reasoning_apart or reasoning > output else output, read, written
