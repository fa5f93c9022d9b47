"""Shows a forwarded session as its home told it, with the marks that were made on this board."""

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.forwarding import Summary
from board.queries import forwarded
from board.queries.local.warnings import damage_warnings
from board.queries.results.rows import Row


def summary_of(registry: Registry, session: Session) -> Summary | None:
    """None for a session of this board's own."""
    if session.forwarded is None:
        return None
    summary = session.forwarded.summary
    return forwarded.when_silent(summary) if session.forwarded.sender.is_silent(registry.clock()) else summary


def row_of(registry: Registry, session: Session, summary: Summary) -> Row:
    row = forwarded.row_of(session.id, session.owner or "", summary)
    row["title"], row["tags"] = registry.title(session), registry.marks.tags_of(session.id)
    row["warnings"] += damage_warnings(session)
    return row
