"""Turns `Filters` into a condition on the table `sessions`. What a user typed is only ever a parameter."""

import math
from collections.abc import Iterable

from board.queries.interface import Filters
from board.team.session_columns import facets

IS_SILENT = "(sessions.owner, sessions.home) IN (SELECT owner, home FROM senders WHERE is_silent)"
_WAS_LIVE = "sessions.status IN ('waiting', 'working', 'idle')"
IS_LIVE = f"({_WAS_LIVE} AND NOT {IS_SILENT})"

FACET_FILTERS = ("source", "agent", "model", "project", "task", "outcome", "tag", "ticket", "branch", "host", "owner")


class Values(dict[str, object]):
    """The parameters of one statement, gathered while its text is put together."""

    def add(self, value: object, sql_type: str) -> str:
        """Returns the placeholder."""
        name = f"v{len(self)}"
        self[name] = value
        return f"%({name})s::{sql_type}"

    def text(self, text: str) -> str:
        return self.add(_storable(text), "text")

    def texts(self, texts: Iterable[str]) -> str:
        return self.add(list(map(_storable, texts)), "text[]")

    def time(self, ts: float) -> str:
        return self.add(float(ts), "float8")


def _storable(text: str) -> str:
    """PostgreSQL takes no NUL and no lone surrogate. A NUL that a member sent was stored in this same way."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def condition(filters: Filters, values: Values) -> str:
    parts = [
        f"sessions.facets && {values.texts(facets(name, chosen))}"
        for name in FACET_FILTERS
        if name != "owner" and (chosen := getattr(filters, name))
    ]
    if len(filters.owner) == 1:  # only with `=` does the owner's index give the sessions in their order
        parts.append(f"sessions.owner = {values.text(*filters.owner)}")
    elif filters.owner:
        parts.append(f"sessions.owner = ANY({values.texts(filters.owner)})")
    if filters.session:
        parts.append(f"sessions.id = ANY({values.texts(filters.session)})")
    if filters.status:
        as_told = f"sessions.status = ANY({values.texts(filters.status)})"
        is_silenced = f"({_WAS_LIVE} AND {IS_SILENT})"
        parts.append(f"({as_told} {'OR' if 'quiet' in filters.status else 'AND NOT'} {is_silenced})")
    if filters.since is not None or filters.until is not None:
        since, until = filters.since or 0, math.inf if filters.until is None else filters.until
        period = f"period({values.time(since)}, {values.time(max(since, until))})"
        parts.append(f"sessions.last_active >= {values.time(since)} AND sessions.active && {period}")
    if filters.words:
        words = f"unnest({values.texts(set(filters.words))}) AS word"
        parts.append(f"NOT EXISTS (SELECT FROM {words} WHERE strpos(sessions.filter_text, word) = 0)")
    return f"({' AND '.join(parts) or 'true'})"
