"""One event's usage as the ledger keeps it, and what it costs."""

from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple
from zlib import crc32

import msgspec

from board.model.event import AgentTotal, Event, Facts
from board.model.fields import TOKEN_FIELDS
from board.model.forwarding import PricedRequest
from board.model.prices import Prices, Tokens

UNKNOWN_MODEL = "unknown"
NANO = 10**9  # costs are whole billionths of a dollar, so that sums do not depend on their order

_MOST_DOLLARS_A_REQUEST = 10**6
_TOKEN_COUNTS = (*TOKEN_FIELDS, "cacheWrite1h")
_NO_FACTS: Facts = {}


class AgentFigure(NamedTuple):
    """What an agent said that a model had cost, up to the time of a request."""

    ts: float
    dollars: float
    tokens: Tokens


_FIGURES = msgspec.msgpack.Decoder(dict[str, AgentFigure])


class Claim(NamedTuple):
    """A row of the table `claims`."""

    session: str
    seq: int
    request: str | None
    model: str
    ts: float
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    searches: int
    request_hash: int | None
    """The table's index holds this, and not the request. Requests' ids are random, so each write changes pages all
    over the index, and an index of small entries has few pages."""
    cost: int | None
    copied: bool = False
    agent_figures: bytes | None = None
    """The agent's running totals that came with the event, for the models that have no exact price."""
    totalled_in: str | None = None
    """For a request with no exact price, the session whose agent's totals may give it one."""
    estimate: int | None = None
    """For such a request, its cost until they do."""
    is_approximate: bool = False
    counted: bool = True
    """False for a smaller claim to the same request."""

    @property
    def size(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def claim_of(session: str, seq: int, event: Event, prices: Prices) -> Claim:
    usage, facts, ts = event["usage"], event.get("facts", _NO_FACTS), event["ts"]
    model = usage.get("model") or event.get("model") or UNKNOWN_MODEL
    tokens = Tokens(
        usage.get("input", 0),
        usage.get("output", 0),
        usage.get("cacheRead", 0),
        usage.get("cacheWrite", 0),
        usage.get("cacheWrite1h", 0),
        facts.get("searches", 0),
    )
    dollars, is_exact = usage.get("cost"), True
    if dollars is None:
        tier = facts.get("tier", "").lower()
        dollars = prices.cost(model, tokens, ts, facts.get("requests") or 1, tier)
        is_exact = prices.is_exact(model, tier)
    # Agents write 0 where they have no price.
    if not is_exact and facts.get("agentCost"):
        dollars, is_exact = facts["agentCost"], True
    cost = None if dollars is None else _nano(dollars)
    figures = _encoded(facts["agentTotals"], ts, prices) if "agentTotals" in facts else None
    totalled_in, estimate = (None, None) if is_exact else (facts.get("totalledIn", session), cost)
    request = usage.get("request")
    request_hash = crc32(request.encode()) if request else None
    rare = facts.get("copied", False), figures, totalled_in, estimate, estimate is not None
    return Claim(session, seq, request, model, ts, *tokens, request_hash, cost, *rare)


def priced_claim(session: str, given: PricedRequest) -> Claim:
    return Claim(
        *(session, given.seq, None, given.model, given.ts),
        *(given.input, given.output, given.cache_read, given.cache_write, 0, 0),
        request_hash=None,
        cost=given.nano_cost,
        is_approximate=given.is_approximate,
    )


def _encoded(totals: list[AgentTotal], ts: float, prices: Prices) -> bytes | None:
    figures: dict[str, AgentFigure] = {}
    for total in totals:
        model, dollars = total["model"], total["cost"]
        if dollars and not prices.is_exact(model):
            tokens = Tokens._make(map(total.get, (*_TOKEN_COUNTS, "searches"), repeat(0)))
            # An agent may list a model twice, once for each size of context.
            if same := figures.get(model):
                dollars, tokens = dollars + same.dollars, Tokens._make(map(sum, zip(tokens, same.tokens, strict=True)))
            figures[model] = AgentFigure(ts, dollars, tokens)
    return msgspec.msgpack.encode(figures) if figures else None


def latest_figures(oldest_first: Iterable[bytes]) -> dict[str, AgentFigure]:
    return {model: figure for encoded in oldest_first for model, figure in _FIGURES.decode(encoded).items()}


def with_agent_figure(claim: Claim, figure: AgentFigure | None, prices: Prices) -> Claim:
    """The claim at its share of the agent's figure, or at its estimate where no figure covers it.

    The figure is never added to a total itself, because it also covers subagents and what a fork inherited.
    """
    if figure and claim.ts <= figure.ts:
        share = prices.share_of(claim.model, Tokens(*claim[5:11]), figure.tokens, figure.ts)
        if share is not None:
            return claim._replace(cost=_nano(share * figure.dollars), is_approximate=False)
    return claim._replace(cost=claim.estimate, is_approximate=claim.estimate is not None)


def _nano(dollars: float) -> int:
    return round(min(dollars, _MOST_DOLLARS_A_REQUEST) * NANO)
