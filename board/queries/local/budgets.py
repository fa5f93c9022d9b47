"""What was spent against the budgets of `[budget]`, and which of them have been passed."""

from collections.abc import Iterator
from typing import NamedTuple

from board.engine.change_sets import taken
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.dates import day_of, period_bound
from board.queries.results.headroom import BUDGET_TITLES, BudgetPeriod, BudgetUse, Crossing
from board.queries.results.rows import RowWarning
from board.store.ledger import Tally, total
from board.system.config import Budget

RECENT_SECONDS = 24 * 60 * 60
"""A session's own budget counts for this long after the last request of its family, so that history stays quiet."""


class _Spent(NamedTuple):
    """What a session and its subagents have cost, and when the last of them made a request."""

    tally: Tally
    last_request: float


class _Period(NamedTuple):
    name: BudgetPeriod
    budget: float
    start: float
    tally: Tally


class Budgets:
    """Keeps the spending of the recent families, and sums a family again only when one of its members has changed.

    A forwarded session counts against the budgets of its own home, and not against these.
    """

    def __init__(self, registry: Registry, budget: Budget) -> None:
        self._registry = registry
        self._budget = budget
        self._is_set = budget != Budget()
        self._changed = registry.track_changes(self._update) if self._is_set else set()
        self._repriced = registry.ledger.track_changes() if self._is_set else set()
        self._recent: dict[Session, _Spent] = {}
        self._roots: dict[Session, Session] = {}
        """Each subagent's root, which a forgotten subagent can no longer name."""
        self._over: set[Session] = set()
        self._last_request = 0.0

    def uses(self) -> list[BudgetUse]:
        now = self._update()
        uses = [_use(period.name, period.budget, period.tally, None) for period in self._periods(now)]
        if self._budget.session:
            self._recent = {root: spent for root, spent in self._recent.items() if self._spent(root, now)}
            root = max(self._recent, key=lambda one: (self._recent[one].tally.nano_cost, one.id), default=None)
            tally = self._recent[root].tally if root else Tally()
            uses.append(_use("session", self._budget.session, tally, root.id if root else None))
        return uses

    def crossings(self) -> Iterator[Crossing]:
        now = self._update()
        for name, budget, start, tally in self._periods(now):
            if _is_passed(budget, tally):
                at = min(max(start, self._last_request), now)
                text = _sentence(BUDGET_TITLES[name], name, budget, tally)
                yield Crossing(f"budget:{name}:{day_of(start, None)}:{budget!r}", "budget", text, at, None)
        self._over = {root for root in self._over if self._spent(root, now)}
        for root in sorted(self._over, key=lambda one: one.id):
            tally, at = self._recent[root]
            text = _sentence(root.label, "session", self._budget.session or 0, tally)
            yield Crossing(f"budget:session:{root.id}:{self._budget.session!r}", "budget", text, at, root.id)

    def warnings(self, session: Session, *, is_live: bool) -> Iterator[RowWarning]:
        """A subagent's spending warns on its root's row. A period's budget warns on the live rows that spent in it."""
        if not self._is_set:
            return
        now = self._update()
        spent = self._spent(session, now)
        if spent and session in self._over:
            text = _sentence("This session", "session", self._budget.session or 0, spent.tally)
            yield RowWarning(kind="budget", text=text)
        for name, budget, start, tally in self._periods(now) if is_live else ():
            if spent and spent.last_request >= start and _is_passed(budget, tally):
                yield RowWarning(kind="budget", text=_sentence(BUDGET_TITLES[name], name, budget, tally))

    def _spent(self, root: Session, now: float) -> _Spent | None:
        spent = self._recent.get(root)
        return spent if spent and now - spent.last_request < RECENT_SECONDS else None

    def _periods(self, now: float) -> Iterator[_Period]:
        periods: list[tuple[BudgetPeriod, str, float | None]] = [
            ("day", "today", self._budget.day),
            ("month", "this-month", self._budget.month),
        ]
        for name, word, budget in periods:
            if budget:
                start, end = period_bound(word, now, is_end=False), period_bound(word, now, is_end=True)
                yield _Period(
                    name, budget, start, self._registry.ledger.total_between(start, end, with_forwarded=False)
                )

    def _update(self, most: int | None = None) -> float:
        """Takes in the changes, and returns the time."""
        registry, now = self._registry, self._registry.clock()
        registry.ledger.settle()
        self._changed.update(filter(None, map(registry.get, self._repriced)))
        self._repriced.clear()
        own = [one for one in taken(self._changed, most) if not (one.forwarded or self._is_old_and_alone(one, now))]
        affected = {one for session in own for one in (self._roots.pop(session, session), session)}
        for session in affected:
            self._recent.pop(session, None)  # it may have been forgotten, or have become a subagent
            self._over.discard(session)
        for root in set(map(self._root_of, affected)):
            family = [root, *registry.descendants(root)]
            self._roots.update(dict.fromkeys(family[1:], root))
            last_request = max(one.state.usage_at or 0 for one in family)
            self._last_request = max(self._last_request, last_request)
            for member in family:  # a subagent stands for a root until its parent has been read
                self._recent.pop(member, None)
                self._over.discard(member)
            if root.exists and now - last_request < RECENT_SECONDS:
                tally = total(each for one in family for each in registry.ledger.by_model(one.id).values())
                self._recent[root] = _Spent(tally, last_request)
                if _is_passed(self._budget.session, tally):
                    self._over.add(root)
        return now

    def _is_old_and_alone(self, session: Session, now: float) -> bool:
        """Most of a long history is, so the first update need not sum it."""
        is_old = now - (session.state.usage_at or 0) >= RECENT_SECONDS and session not in self._recent
        return is_old and not (session.parent or session in self._roots or self._registry.children(session))

    def _root_of(self, session: Session) -> Session:
        passed = {session}
        while (parent := self._registry.get(session.parent or "")) and parent not in passed:
            passed.add(session := parent)
        return session


def _is_passed(budget: float | None, tally: Tally) -> bool:
    return budget is not None and (tally.cost or 0) > budget


def _use(period: BudgetPeriod, budget: float, tally: Tally, session_id: str | None) -> BudgetUse:
    return {
        "period": period,
        "budget": budget,
        "cost": tally.cost if tally.requests else 0,
        "unpriced": tally.unpriced,
        "approximate": tally.approximate,
        "passed": _is_passed(budget, tally),
        "session": session_id,
    }


def _sentence(spender: str, period: BudgetPeriod, budget: float, tally: Tally) -> str:
    cost = f"{'≈' if tally.approximate else ''}${tally.cost or 0:,.2f}"
    unpriced = f" Another {tally.unpriced:,} tokens have no price." if tally.unpriced else ""
    return f"{spender} has cost {cost}, over the {period}'s budget of ${budget:,.2f}.{unpriced}"
