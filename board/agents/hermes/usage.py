"""A session's tokens and cost. Hermes keeps running totals for each model, and no record of single requests."""

from collections import Counter, defaultdict
from typing import NamedTuple

from board.agents.hermes.messages import as_time
from board.agents.shared.json_values import as_number, as_text, as_tokens
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.revision import token_count

_COLUMNS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_tokens",
    "cacheWrite": "cache_write_tokens",
    "requests": "api_call_count",
}
_LARGEST_AMOUNT = 10**11


class ModelUsage(NamedTuple):
    """The tokens, requests and cost of one model in a session."""

    model: str
    counts: Counter[str]
    cost: float | None
    last_used: float | None
    is_billed: bool = False
    """Whether the cost is what was really charged, and not Hermes's estimate."""


def usage_by_model(
    session: JSONObject, by_model: list[JSONObject], web_file: JSONObject, model: str
) -> list[ModelUsage]:
    """Tokens that are in the session's totals but in none of the `by_model` rows are counted under `model`."""
    parts = [_usage_in(row, as_text(row.get("model")) or model) for row in by_model]
    # Side tasks, such as writing a title, have rows of their own and are not in the totals.
    itemised = [part for part, row in zip(parts, by_model, strict=True) if not row.get("task")]
    totals = max(_usage_in(session, model), _usage_in(web_file, model), key=lambda part: part.counts["output"])
    rest = totals.counts - sum((part.counts for part in itemised), Counter())
    if token_count(rest):
        cost = totals.cost and totals.cost - sum(part.cost or 0 for part in itemised)
        is_cost_known = cost is not None and cost >= 0 and all(part.cost is not None for part in itemised)
        parts.append(ModelUsage(model, rest, cost if is_cost_known else None, None, totals.is_billed))
    grouped = defaultdict(list)
    for part in parts:
        if token_count(part.counts) or part.cost:
            grouped[part.model].append(part)
    return [_sum(group) for _, group in sorted(grouped.items())]


def usage_event(part: ModelUsage) -> RawEvent:
    usage = RawUsage()
    for name in ("input", "output", "cacheRead", "cacheWrite"):
        if name in part.counts:
            usage[name] = part.counts[name]
    return {
        "kind": "usage",
        "summary": f"{token_count(part.counts):,} tokens" + (f" of {part.model}" if part.model else ""),
        "usage": usage | {"model": part.model or None, "cost": part.cost if part.is_billed else None},
        "facts": {
            "usageOf": "sum",
            "requests": max(1, part.counts["requests"]),
            "agentCost": None if part.is_billed else part.cost,
        },
    }


def _usage_in(record: JSONObject, model: str) -> ModelUsage:
    counts = Counter({name: int(_amount(as_tokens(record.get(column)))) for name, column in _COLUMNS.items()})
    costs = (_amount(record.get(name)) for name in ("actual_cost_usd", "estimated_cost_usd", "estimated_cost"))
    # Hermes also writes 0 for a price that it does not know.
    cost = next(filter(None, costs), 0.0 if record.get("cost_status") == "included" else None)
    is_billed = cost == 0 or bool(_amount(record.get("actual_cost_usd")))
    return ModelUsage(model, +counts, cost, as_time(record.get("last_seen")), is_billed)


def _amount(value: object) -> float:
    return min(as_number(value) or 0, _LARGEST_AMOUNT)


def _sum(parts: list[ModelUsage]) -> ModelUsage:
    costs = [part.cost for part in parts if part.cost is not None]
    times = [part.last_used for part in parts if part.last_used is not None]
    return ModelUsage(
        parts[0].model,
        sum((part.counts for part in parts), Counter()),
        round(sum(costs), 9) if len(costs) == len(parts) else None,
        max(times) if len(times) == len(parts) else None,
        any(part.is_billed for part in parts),
    )
