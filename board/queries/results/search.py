"""Search hits."""

from typing import Annotated, NamedTuple

import msgspec

from board.model.event import Event
from board.queries.results.rows import SessionName
from board.queries.snippets import Snippet

SearchCursor = tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 45)], float, str, int]
"""The last hit of a page: its millisecond, time, session id and seq."""


class Hit(NamedTuple):
    """An event that matches a search."""

    session: SessionName
    seq: int
    event: Event
    snippet: Snippet


class SearchResults(NamedTuple):
    """One page of hits, newest first."""

    hits: list[Hit]
    next: SearchCursor | None
    unindexed: int
    """How many sessions have lines that a search cannot find yet."""
