"""`GET /api/stream`: rows as they change, or one session's events as they are stored."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.registry import Registry
from board.model import fields
from board.model.event import Event
from board.model.jsontext import encode
from board.queries.rows import row_of
from board.web.replies import daemon_of

_COALESCE_SECONDS = 0.03
_LINES_AT_ONCE = 200
_STALLED_AFTER_SECONDS = 60
_START = "0-0"


def frame(name: str, data: Any, cursor: str | None = None) -> bytes:
    """JSON holds no raw line break, so no text in it can end the frame or forge another."""
    head = f"event: {name}\n" if cursor is None else f"id: {cursor}\nevent: {name}\n"
    return head.encode() + b"data: " + encode(data) + b"\n\n"


def event_source(frames: AsyncIterator[bytes]) -> EventSourceResponse:
    return EventSourceResponse(frames, sep="\n", send_timeout=_STALLED_AFTER_SECONDS)


async def get_stream(request: Request) -> EventSourceResponse:
    registry = daemon_of(request).registry
    session_id = request.query_params.get("session")
    if session_id is None:
        return event_source(_row_frames(registry))
    try:
        fields.session_id(session_id)
    except ValueError as error:
        raise HTTPException(422, f"'session' {error}") from None
    # Settled before the reply's headers go out, so that an event posted once they are seen is never missed.
    cursor = request.headers.get("last-event-id") or request.query_params.get("after") or end_of(registry, session_id)
    return event_source(_event_frames(registry, session_id, cursor))


def end_of(registry: Registry, session_id: str) -> str:
    session = registry.opened(session_id)
    return session.log.cursor() if session else _START


async def stored_events(
    registry: Registry, session_id: str, cursor: str
) -> AsyncIterator[list[tuple[str, Event]] | str]:
    """Batches of cursors and events, for ever. A lone cursor says that the old one is unknown, and starts anew."""
    with registry.subscribe(session_id) as subscription:
        while True:
            session = registry.opened(session_id)
            try:
                lines = session.log.stored_after(cursor, _LINES_AT_ONCE) if session else None
            except OSError:
                await asyncio.sleep(1)
                continue
            if lines:
                cursor = lines[-1][0]
                yield [(line_cursor, event) for line_cursor, event in lines if event]
                await asyncio.sleep(0)
            elif lines is None and cursor != _START:
                cursor = end_of(registry, session_id)
                yield cursor
            else:
                await subscription.changes()


async def _event_frames(registry: Registry, session_id: str, cursor: str) -> AsyncIterator[bytes]:
    # An id with no data gives the client a place to resume from before any event has come.
    if cursor == end_of(registry, session_id):
        yield f"id: {cursor}\n\n".encode()
    async for batch in stored_events(registry, session_id, cursor):
        if isinstance(batch, str):
            yield frame("reset", {"session": session_id}, batch)
        elif batch:
            yield b"".join(frame("event", event, line_cursor) for line_cursor, event in batch)


async def _row_frames(registry: Registry) -> AsyncIterator[bytes]:
    changed = [session.id for session in registry.live()]
    sent: dict[str, int] = {}
    with registry.subscribe() as subscription:
        while True:
            frames = {session_id: _row_frame(registry, session_id) for session_id in changed}
            # A change is announced again when the clock next looks at it, and seldom differs then.
            news = [data for session_id, data in frames.items() if sent.get(session_id) != hash(data)]
            if len(sent) > 10_000:
                sent.clear()
            sent.update((session_id, hash(data)) for session_id, data in frames.items())
            if news:
                yield b"".join(news)
                await asyncio.sleep(_COALESCE_SECONDS)
            changed = list(await subscription.changes())


def _row_frame(registry: Registry, session_id: str) -> bytes:
    session = registry.get(session_id)
    return frame("session", row_of(registry, session)) if session else frame("gone", {"id": session_id})
