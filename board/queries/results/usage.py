"""Tokens and cost, summed."""

from datetime import date
from typing import Literal, NamedTuple, TypedDict

from board.queries.results.rows import SessionName, TokenCounts

Measure = Literal["cost", "tokens"]


class RequestTotals(TokenCounts):
    cost: float | None
    unpriced: int
    approximate: int
    requests: int


class UsageTotals(RequestTotals):
    waited: float
    """Seconds for which agents waited on the owner."""


class SessionNames(TypedDict, total=False):
    """What a row by session has beside its key."""

    label: str
    title: str | None


class UsageRow(UsageTotals, SessionNames):
    key: str | None


class UsageReport(TypedDict):
    rows: list[UsageRow]
    total: UsageTotals


class UsageShare(NamedTuple):
    """One group's usage, and its fraction of the total by the chosen measure."""

    key: str | None
    totals: UsageTotals
    share: float


class UsageBreakdown(NamedTuple):
    """Usage ranked by one measure and spread over the days of one time zone."""

    measure: Measure
    total: UsageTotals
    session_count: int
    waited_by_day: dict[date, float]
    """Has every day with any usage."""
    groups: list[UsageShare]
    """Largest first, or for days, latest first."""
    more_groups: int
    unpriced_models: list[str]
    approximate_models: list[str]
    top_keys: list[str | None]
    """The keys of the largest groups. Empty when grouping by day."""
    series: list[dict[date, float]]
    """The measure by day for each of `top_keys`, then for all other groups together."""
    top_sessions: list[UsageShare]
    names: dict[str, SessionName]
    """For each session id that is a key in `groups` or `top_sessions`."""
