"""Derives a session's columns from its summary: what listings, filters and groupings need without decoding it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from board.engine.projects import Project
from board.model.commits import SHORTEST_HASH
from board.model.event import Event
from board.model.forwarding import MAX_NAME_CHARS, Summary
from board.model.identity import chip
from board.model.jsontext import encode
from board.queries.forwarded import agent_names
from board.queries.results.search import TITLE_KIND
from board.team.connecting import Connection
from board.team.words import words_of

_CLOCK_TOLERANCE = 5 * 60
_COUNT_FACETS = """
WITH stored AS (
    INSERT INTO facet_counts AS held
    SELECT * FROM unnest(%s::text[], %s::text[], %s::integer[], %s::float8[]) ORDER BY 1, 2
    ON CONFLICT (name, value) DO UPDATE
    SET sessions = held.sessions + excluded.sessions, last_active = greatest(held.last_active, excluded.last_active)
    RETURNING ctid, sessions
)
SELECT array_agg(ctid)::text FROM stored WHERE sessions = 0
"""

decode_summary = msgspec.json.Decoder(Summary).decode


class SessionColumns(NamedTuple):
    """A row of `sessions`."""

    key: int
    id: str
    owner: str
    home: str
    parent: str | None
    root: str | None
    status: str
    """As its sender last said. A reader applies `senders.is_silent`."""
    family_group: str | None
    """None for a subagent."""
    is_dismissed: bool
    last_active: float
    finished_at: float | None
    """Neither of these two is far ahead of the time at which it arrived."""
    project: str | None
    agent: str
    task: str | None
    source: str | None
    branch: str | None
    host: str | None
    ticket: str | None
    tags: list[str]
    """`owner`, and the columns from `project` to here, are the session's keys in the groupings of usage."""
    facets: list[str]
    """Each value by which a filter chooses the session. `status` and `session` have their own columns."""
    active: str
    """The periods in which it had events, for `since` and `until`."""
    filter_text: str
    """Case-folded, for `Filters.words`."""
    title_words: str | None
    """As `events.words`, for a title that the owner gave, which no event holds."""
    summary: str


def facets(name: str, values: Iterable[str | None]) -> list[str]:
    """For `sessions.facets && …`. The name is a field of `Filters`, or `commit` for the start of a hash.

    Where a filter knows a session by several values, `shown_` before its name marks those that its menu offers.
    """
    return [f"{name}={value[:MAX_NAME_CHARS]}" for value in values if value]


def not_ahead(ts: float, now: float) -> float:
    """A time from a clock that runs ahead would keep its row at the top of every list until that time came."""
    return now if ts > now + _CLOCK_TOLERANCE else ts


def columns_of(key: int, session_id: str, owner: str, home: str, summary: Summary, now: float) -> SessionColumns:
    texts = (session_id, summary.label, summary.title, summary.project, summary.agent_model, summary.branch)
    more_texts = (owner, summary.source, summary.task, *summary.models, summary.ticket, *summary.counted_tags)
    periods = [*summary.active_periods, *((ts, ts) for ts in (summary.started, summary.last_active) if ts)]
    title: Event = {"kind": TITLE_KIND, "summary": summary.title or ""}
    return SessionColumns(
        key=key,
        id=session_id,
        owner=owner,
        home=home,
        parent=summary.parent,
        root=summary.root,
        status=summary.status,
        family_group=None if summary.root else summary.group,
        is_dismissed=summary.is_dismissed,
        last_active=not_ahead(summary.last_active, now),
        finished_at=summary.finished_at and not_ahead(summary.finished_at, now),
        project=summary.project,
        agent=summary.label.partition(" · ")[0],
        task=summary.task,
        source=summary.source,
        branch=summary.branch,
        host=summary.host,
        ticket=summary.ticket,
        tags=list(dict.fromkeys(filter(None, summary.counted_tags))),
        facets=list(dict.fromkeys(_facets_of(owner, summary))),
        active="{" + ",".join(f"[{min(period)!r},{max(period)!r}]" for period in periods) + "}",
        filter_text="\n".join(filter(None, (*texts, *more_texts))).casefold(),
        title_words=words_of(title).decode() if summary.is_title_given else None,
        summary=encode(summary).decode(),
    )


def _facets_of(owner: str, summary: Summary) -> Iterator[str]:
    models = [summary.agent_model, *summary.models]
    yield from facets("owner", [owner])
    yield from facets("agent", agent_names(owner, summary))
    yield from facets("model", [*models, *map(chip, models)])
    yield from facets("project", Project(summary.project, summary.project_path).names if summary.project else ())
    yield from facets("tag", [tag.casefold() for tag in summary.counted_tags])
    yield from facets("commit", [sha[:SHORTEST_HASH] for sha in summary.commits])
    yield from facets("shown_project", [summary.project])
    yield from facets("shown_agent", agent_names(owner, summary)[:1])
    yield from facets("shown_model", map(chip, models))
    yield from facets("shown_tag", summary.tags)
    for name in ("source", "task", "outcome", "ticket", "branch", "host"):
        yield from facets(name, [getattr(summary, name)])


class FacetChanges:
    """Gathers what one transaction changes in `facet_counts`."""

    def __init__(self) -> None:
        self._steps: Counter[str] = Counter()
        self._times: dict[str, float] = {}

    def add(self, old: list[str], new: list[str], last_active: float) -> None:
        self._steps.subtract(old)
        self._steps.update(new)
        for facet in new:
            self._times[facet] = max(last_active, self._times.get(facet, 0.0))

    def write(self, connection: Connection) -> None:
        rows = [
            (*facet.split("=", 1), step, float(self._times.get(facet, 0)))
            for facet, step in self._steps.items()
            if step and not facet.startswith("commit=")
        ]
        if rows:
            [(emptied,)] = connection.execute(_COUNT_FACETS, list(map(list, zip(*rows, strict=True))))
            if emptied:
                connection.execute("DELETE FROM facet_counts WHERE ctid = ANY(%s::tid[])", [emptied])
