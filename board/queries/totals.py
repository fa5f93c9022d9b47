"""A tally of requests, in the shapes that answers give it."""

from board.queries.results.rows import TokenCounts
from board.queries.results.usage import RequestTotals
from board.store.ledger import Tally


def token_counts(tally: Tally) -> TokenCounts:
    return {
        "input": tally.input,
        "output": tally.output,
        "cacheRead": tally.cache_read,
        "cacheWrite": tally.cache_write,
    }


def request_totals(tally: Tally) -> RequestTotals:
    return {
        **token_counts(tally),
        "cost": tally.cost,
        "unpriced": tally.unpriced,
        "approximate": tally.approximate,
        "requests": tally.requests,
    }
