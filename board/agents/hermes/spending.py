"""A session's tokens and cost. Hermes keeps running totals for each model, and no record of single requests."""

from collections import Counter, defaultdict
from typing import NamedTuple

from board.agents.hermes.messages import moment
from board.agents.shared.json_values import as_number, as_text
from board.model.event import Event, JSONObject
from board.model.revision import token_count

_COLUMNS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_tokens",
    "cacheWrite": "cache_write_tokens",
    "requests": "api_call_count",
}
_LARGEST = 10**11


class Share(NamedTuple):
    model: str
    counts: Counter[str]
    cost: float | None
    last_used: float | None


def spending_of(session: JSONObject, by_model: list[JSONObject], sidecar: JSONObject, model: str) -> list[Share]:
    """One share for each model. `model` takes what the session's totals hold beyond the rows for single models."""
    shares = [_share(row, as_text(row.get("model")) or model) for row in by_model]
    # Side tasks, such as writing a title, have rows of their own and are no part of the totals.
    itemised = [share for share, row in zip(shares, by_model, strict=True) if not row.get("task")]
    totals = max(_share(session, model), _share(sidecar, model), key=lambda share: share.counts["output"])
    rest = totals.counts - sum((share.counts for share in itemised), Counter())
    if token_count(rest):
        cost = totals.cost and totals.cost - sum(share.cost or 0 for share in itemised)
        is_stated = cost is not None and cost >= 0 and all(share.cost is not None for share in itemised)
        shares.append(Share(model, rest, cost if is_stated else None, None))
    grouped = defaultdict(list)
    for share in shares:
        if token_count(share.counts) or share.cost:
            grouped[share.model].append(share)
    return [_sum(group) for _, group in sorted(grouped.items())]


def usage_event(share: Share) -> Event:
    usage = {name: count for name, count in share.counts.items() if name != "requests"}
    return {
        "kind": "usage",
        "summary": f"{token_count(usage):,} tokens" + (f" of {share.model}" if share.model else ""),
        "usage": usage | {"model": share.model or None, "cost": share.cost},
        "facts": {"requests": max(1, share.counts["requests"])},
    }


def _share(record: JSONObject, model: str) -> Share:
    counts = Counter({name: int(_amount(record.get(column))) for name, column in _COLUMNS.items()})
    costs = (_amount(record.get(name)) for name in ("actual_cost_usd", "estimated_cost_usd", "estimated_cost"))
    # Hermes also writes 0 for a price that it does not know.
    cost = next(filter(None, costs), 0.0 if record.get("cost_status") == "included" else None)
    return Share(model, +counts, cost, moment(record.get("last_seen")))


def _amount(value: object) -> float:
    return min(as_number(value) or 0, _LARGEST)


def _sum(shares: list[Share]) -> Share:
    costs = [share.cost for share in shares if share.cost is not None]
    times = [share.last_used for share in shares if share.last_used is not None]
    return Share(
        shares[0].model,
        sum((share.counts for share in shares), Counter()),
        round(sum(costs), 9) if len(costs) == len(shares) else None,
        max(times) if len(times) == len(shares) else None,
    )
