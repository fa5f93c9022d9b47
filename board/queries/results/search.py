"""Search hits."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from board.model.event import Event
from board.queries.results.rows import SessionName

if TYPE_CHECKING:
    from board.queries.snippets import Snippet

SearchCursor = tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 45)], float, str, int]
"""The last hit of a page: its millisecond, time, session id and seq."""

TITLE_KIND = "title"
"""The kind of a hit in the owner's title. Such a hit has the seq and time of the session's first event."""


class Hit(NamedTuple):
    """An event that matches a search."""

    session: SessionName
    seq: int
    event: Event
    snippet: "Snippet"

    @property
    def is_in_title(self) -> bool:
        """The owner's title, or one that the agent gave, which an event carries and does not show."""
        return self.event["kind"] == TITLE_KIND or self.snippet.text == self.event.get("title") != self.event["summary"]


class SearchResults(NamedTuple):
    """One page of hits, newest first."""

    hits: list[Hit]
    next: SearchCursor | None
    unindexed: int
    """How many sessions have lines that a search cannot find yet."""
