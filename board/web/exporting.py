"""A session out of the board as a download, and an export into it."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import StreamingResponse

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import MAX_BATCH, TooLarge
from board.model.event import Event
from board.model.jsontext import NotJSON, decode_all
from board.queries.export import archive, markdown
from board.queries.rows import row_of
from board.store.logfile import LogChanged
from board.web import params
from board.web.reading import session_of
from board.web.replies import JSON, daemon_of, download, read_body

_EVENTS_AT_ONCE = 100
_FORMATS = {"md": "text/markdown", "jsonl": "application/x-ndjson"}


async def get_export(request: Request) -> StreamingResponse:
    form = params.one_of(request, "format", _FORMATS)
    registry, root = daemon_of(request).registry, session_of(request, with_timeline=True)
    family = [root, *sorted(registry.descendants(root), key=lambda one: (one.state.started_at or 0, one.id))]
    if unreadable := next((one for one in family if one.log.read_error), None):
        raise HTTPException(503, f"the log of {unreadable.id} cannot be read: {unreadable.log.read_error}")
    chunks = (_as_markdown if form == "md" else _as_archive)(registry, family)
    return StreamingResponse(chunks, media_type=_FORMATS[form], headers=download(f"{root.id}.{form}"))


async def _as_markdown(registry: Registry, family: list[Session]) -> AsyncIterator[bytes]:
    for session in family:
        yield markdown.heading(row_of(registry, session)).encode()
        async for events in _timeline(registry, session):
            yield "".join(map(markdown.section, events)).encode()


async def _as_archive(registry: Registry, family: list[Session]) -> AsyncIterator[bytes]:
    for session in family:
        yield archive.header_line(session.id, session.identity, registry.marks.titles.get(session.id))
        lines = archive.EventLines()
        async for events in _timeline(registry, session):
            yield b"".join(map(lines.line, events))


async def _timeline(registry: Registry, session: Session) -> AsyncIterator[list[Event]]:
    """The events that it has now. If the log is replaced meanwhile, the download breaks off."""
    registry.opened(session.id)
    seqs, summary = session.log.timeline().order[:], session.log.summary
    for start in range(0, len(seqs), _EVENTS_AT_ONCE):
        if session.log.summary is not summary:
            raise LogChanged
        yield session.log.read(seqs[start : start + _EVENTS_AT_ONCE])
        await asyncio.sleep(0)


async def post_import(request: Request) -> JSON:
    daemon = daemon_of(request)
    lines = decode_all(await read_body(request.scope, request.receive))
    if not lines:
        raise NotJSON("it is empty; send what `board export --format jsonl` wrote")
    if len(lines) > MAX_BATCH:
        raise TooLarge(f"a request holds at most {MAX_BATCH:,} lines: `board import` sends a longer export in parts")
    registry, accepted, events = daemon.registry, 0, 0
    for given in list(archive.restorables(lines, registry.masker)):
        try:
            missing = _missing(registry, given)
            accepted += daemon.ingest.restore(given.session_id, given.identity, missing).accepted
            is_untitled = (
                given.session_id not in registry.marks.titles and given.session_id not in registry.marks.forgotten
            )
            if given.title and is_untitled and (session := registry.get(given.session_id)):
                registry.marks.titles.update({session.id: given.title})
                registry.changed(session)
        except OSError as error:
            raise HTTPException(
                507, f"it could not be stored ({error.strerror}): mend that, then import again"
            ) from None
        events += len(given.events)
    if daemon.options.fsync_always:
        await daemon.sync()
    return JSON({"ok": True, "accepted": accepted, "duplicates": events - accepted})


def _missing(registry: Registry, given: archive.Restorable) -> list[Event]:
    """Ingest knows the events that have an id. One with none is here already if enough events are just like it."""
    held: Counter[bytes] = Counter()
    if session := registry.opened(given.session_id):
        timeline = session.log.timeline()
        for ts in {event["ts"] for event, _ in given.events if "id" not in event}:
            seqs = timeline.order[timeline.position_at(ts) : timeline.position_at(math.nextafter(ts, math.inf))]
            held.update(map(archive.likeness, session.log.read(seqs)))
    return [event for event, repeat in given.events if "id" in event or held[archive.likeness(event)] <= repeat]
