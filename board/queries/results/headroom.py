"""Plans' limits, budgets, and those of either that have been passed."""

from typing import Literal, NamedTuple, TypedDict

BudgetPeriod = Literal["day", "month", "session"]

BUDGET_TITLES: dict[BudgetPeriod, str] = {"day": "Today", "month": "This month", "session": "Costliest recent session"}


class Limit(TypedDict):
    """One window of a plan, as the agent last reported it."""

    source: str
    name: str | None
    """None for the plan's main limit. A plan may have further ones, such as for one model."""
    windowMinutes: int
    usedPercent: float
    resetsAt: float | None
    at: float
    """When the agent reported it."""


class BudgetUse(TypedDict):
    """One budget, and what was spent against it, in US dollars."""

    period: BudgetPeriod
    budget: float
    cost: float | None
    unpriced: int
    approximate: int
    passed: bool
    session: str | None
    """For the budget of a session: the costliest of those that made a request in the last 24 hours."""


class Crossing(NamedTuple):
    """A budget that has been passed, or a plan's limit that is nearly or wholly used."""

    id: str
    """The same after a restart. Another period or a changed budget gives another id."""
    type: Literal["budget", "limit"]
    text: str
    at: float
    """The time of the latest request or reading that counts towards it."""
    session: str | None
    resets_at: float | None = None
    """Tells a plan's windows apart. It is no part of the id, since it moves a little from one reading to the next."""
