"""Streams a family out of its logs, in one of the formats in `queries.export`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

from board.model.event import Event
from board.queries.export import archive, markdown
from board.queries.family.commits import git_work
from board.queries.family.reader import SessionReader, incompleteness
from board.queries.interface import ExportFormat
from board.queries.results.rows import Row

_EVENTS_PER_CHUNK = 100


def chunks(family: Sequence[SessionReader], row_of: Callable[[str], Row], form: ExportFormat) -> AsyncIterator[bytes]:
    """`row_of` gives the row of a member by its id."""
    ordered = [family[0], *sorted(family[1:], key=lambda one: (one.info.started or 0, one.id))]
    return _as_markdown(ordered, row_of) if form == "md" else _as_archive(ordered)


async def _as_markdown(family: list[SessionReader], row_of: Callable[[str], Row]) -> AsyncIterator[bytes]:
    for session in family:
        yield markdown.heading(row_of(session.id), incompleteness([session])).encode()
        if session is family[0]:
            yield markdown.git_sections(git_work(family)).encode()
        async for events in _batches(session):
            yield "".join(map(markdown.section, events)).encode()


async def _as_archive(family: list[SessionReader]) -> AsyncIterator[bytes]:
    for session in family:
        info = session.info
        identity = info.identity
        if info.owner and identity and identity.agent_id is None:  # an import would call it the importer's own
            identity = identity._replace(agent_id=info.owner, name=info.owner)
        yield archive.header_line(info.id, identity, session.given_title(), info.tags)
        encoder = archive.EventEncoder()
        async for events in _batches(session):
            yield b"".join(map(encoder.line, events))


async def _batches(session: SessionReader) -> AsyncIterator[list[Event]]:
    """The events that the session has at the start. If its log is replaced meanwhile, the download breaks off."""
    await session.load()
    seqs = session.timeline().order[:]
    for start in range(0, len(seqs), _EVENTS_PER_CHUNK):
        yield await session.read(seqs[start : start + _EVENTS_PER_CHUNK])
        await asyncio.sleep(0)
