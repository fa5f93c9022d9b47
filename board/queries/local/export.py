"""Streams a family out of its logs, in one of the formats in `queries.export`."""

import asyncio
from collections.abc import AsyncIterator

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.queries.export import archive, markdown
from board.queries.interface import ExportFormat, Unreadable
from board.queries.local.commits import Commits
from board.queries.local.rows import Rows
from board.queries.local.timelines import Timelines
from board.queries.results.commits import GitWork
from board.store.jsonl import LogChanged

_EVENTS_PER_CHUNK = 100


def chunks(
    registry: Registry, rows: Rows, timelines: Timelines, commits: Commits, root: Session, form: ExportFormat
) -> AsyncIterator[bytes]:
    """Raises Unreadable at once if any of the family's logs is known to be unreadable."""
    family = [root, *sorted(registry.descendants(root), key=lambda one: (one.state.started_at or 0, one.id))]
    if unreadable := next((one for one in family if one.log.read_error), None):
        raise Unreadable(f"the log of {unreadable.id} cannot be read: {unreadable.log.read_error}")
    if form == "md":
        return _as_markdown(rows, timelines, family, commits.of(family))
    return _as_archive(registry, timelines, family)


async def _as_markdown(rows: Rows, timelines: Timelines, family: list[Session], git: GitWork) -> AsyncIterator[bytes]:
    for session in family:
        yield markdown.heading(rows.row(session)).encode()
        if session is family[0]:
            yield markdown.git_sections(git).encode()
        async for events in _batches(timelines, session):
            yield "".join(map(markdown.section, events)).encode()


async def _as_archive(registry: Registry, timelines: Timelines, family: list[Session]) -> AsyncIterator[bytes]:
    for session in family:
        title, tags = registry.marks.titles.get(session.id), registry.marks.tags_of(session.id)
        yield archive.header_line(session.id, session.identity, title, tags)
        encoder = archive.EventEncoder()
        async for events in _batches(timelines, session):
            yield b"".join(map(encoder.line, events))


async def _batches(timelines: Timelines, session: Session) -> AsyncIterator[list[Event]]:
    """The events that the session has at the start. If its log is replaced meanwhile, the download breaks off."""
    await timelines.find(session.id)
    seqs, summary = session.log.timeline().order[:], session.log.summary
    for start in range(0, len(seqs), _EVENTS_PER_CHUNK):
        if session.log.summary is not summary:
            raise LogChanged
        yield session.log.read(seqs[start : start + _EVENTS_PER_CHUNK])
        await asyncio.sleep(0)
