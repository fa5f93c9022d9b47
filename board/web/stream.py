"""The server-sent event streams: `/api/stream` for programs, and `/ui/stream` for the page."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from board.model import fields
from board.model.jsontext import encode
from board.queries.interface import ANYTHING, START_CURSOR, Filters, Queries, Unreadable
from board.web.backend import Backend, backend_of, queries_of

T = TypeVar("T")

_RETRY_SECONDS = 1
_STALLED_AFTER_SECONDS = 60
_COALESCE_SECONDS = 0.03
_LINES_PER_READ = 200
_MAX_REMEMBERED_ROWS = 10_000
_MAX_ROWS_AFTER_A_GAP = 1000

_UI_HEARTBEAT_SECONDS = 10
_UI_HEARTBEAT_DURING_IMPORT_SECONDS = 0.5
_UI_PROBLEMS_SECONDS = 1
_UI_MIN_PAUSE_SECONDS = 0.1
_UI_PAUSE_PER_WORK = 20  # so that a stream takes at most a twentieth of the daemon's time
_UI_MAX_IDS = 500


async def get_stream(request: Request) -> Response:
    """Sends rows as they change, or one session's events as they are stored."""
    queries, session_id = queries_of(request), request.query_params.get("session")
    if session_id is None:
        return _event_source(_row_frames(queries))
    try:
        fields.session_id(session_id)
    except ValueError as error:
        raise HTTPException(422, f"'session' {error}") from None
    # The cursor is fixed before the headers go out, so a client that has seen them misses no later event.
    resume_from = request.headers.get("last-event-id") or request.query_params.get("after")
    return _event_source(_event_frames(queries, session_id, resume_from or await queries.end_cursor(session_id)))


async def get_ui_stream(request: Request) -> Response:
    """Sends the ids that changed, and the current alerts and limits. All of a browser's tabs share one such stream.

    The stream carries no rows. Each visible tab fetches its own fragment when told, so a hidden or slow tab costs
    nothing, and a tab that has missed frames is up to date again after a single fetch.
    """
    backend = backend_of(request)
    return _event_source(_ui_frames(backend))


def _event_source(frames: AsyncIterator[bytes]) -> Response:
    from sse_starlette import EventSourceResponse  # imported late, because it is slow and a start needs no stream

    return EventSourceResponse(frames, sep="\n", send_timeout=_STALLED_AFTER_SECONDS)


def _frame(name: str, data: object, cursor: str | None = None) -> bytes:
    """JSON holds no raw line break, so no text in the data can end the frame or forge another."""
    head = f"event: {name}\n" if cursor is None else f"id: {cursor}\nevent: {name}\n"
    return head.encode() + b"data: " + encode(data) + b"\n\n"


async def _once_readable(ask: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """Lets a stream outlast a fault of the store, such as a database that restarts."""
    while True:
        with contextlib.suppress(Unreadable):
            return await ask(*arguments)
        await asyncio.sleep(_RETRY_SECONDS)


async def _event_frames(queries: Queries, session_id: str, cursor: str) -> AsyncIterator[bytes]:
    # An id with no data gives the client a place to resume from before any event has come.
    if cursor == await _once_readable(queries.end_cursor, session_id):
        yield f"id: {cursor}\n\n".encode()
    with queries.subscribe(session_id) as subscription:
        while True:
            lines = await _once_readable(queries.stored_after, session_id, cursor, _LINES_PER_READ)
            if lines:
                cursor = lines[-1].cursor
                if frames := b"".join(_frame("event", line.event, line.cursor) for line in lines if line.event):
                    yield frames
                await asyncio.sleep(0)
            elif lines is None and cursor != START_CURSOR:
                cursor = await _once_readable(queries.end_cursor, session_id)
                yield _frame("reset", {"session": session_id}, cursor)
            else:
                await subscription.changes()


async def _row_frames(queries: Queries) -> AsyncIterator[bytes]:
    sent: dict[str, int] = {}
    with queries.subscribe() as subscription:
        rows = {row["id"]: row for row in await _once_readable(queries.live_rows)}
        changed, heard_at = list(rows), queries.now()
        while True:
            frames = {
                one: _frame("session", rows[one]) if one in rows else _frame("gone", {"id": one}) for one in changed
            }
            # The next clock tick announces each change a second time, usually with an identical row.
            unsent = [data for session_id, data in frames.items() if sent.get(session_id) != hash(data)]
            if len(sent) > _MAX_REMEMBERED_ROWS:
                sent.clear()
            sent.update((session_id, hash(data)) for session_id, data in frames.items())
            if unsent:
                yield b"".join(unsent)
                await asyncio.sleep(_COALESCE_SECONDS)
            changed = list(await subscription.changes())
            if ANYTHING in changed:
                changed = list({*changed, *sent, *await _once_readable(_active_since, queries, heard_at)} - {ANYTHING})
            heard_at = queries.now()
            rows = await _once_readable(queries.rows, changed)


async def _active_since(queries: Queries, ts: float) -> list[str]:
    """The ids of the sessions that are live, and of the latest that have had an event since then."""
    latest = await queries.list_sessions(Filters(since=ts), _MAX_ROWS_AFTER_A_GAP)
    return [row["id"] for row in (*await queries.live_rows(), *latest.rows)]


async def _ui_frames(backend: Backend) -> AsyncIterator[bytes]:
    """A frame's `changed` is null when every page should fetch itself again.

    The stream ends if the store cannot be read, so that the page says that it is out of date.
    """
    queries = backend.queries
    changed: set[str] = set()
    with queries.subscribe() as subscription, contextlib.suppress(Unreadable):
        yield b"retry: 1000\n\n"
        while True:
            started = time.monotonic()
            ids = sorted(changed) if 0 < len(changed) <= _UI_MAX_IDS and ANYTHING not in changed else None
            # What a member has not seen yet is no news for the rest of a team.
            alerts = [alert for alert in await queries.alerts() if alert["group"] == "blocked" or not backend.is_team]
            problems = backend.storage_problems()
            shown = {"alerts": alerts, "limits": await queries.limits(), "problems": [one.text for one in problems]}
            data = _frame("update", {"now": queries.now(), "changed": ids, **shown})
            work = time.monotonic() - started
            heartbeat = _UI_HEARTBEAT_SECONDS if backend.caught_up else _UI_HEARTBEAT_DURING_IMPORT_SECONDS
            yield data
            await asyncio.sleep(max(_UI_MIN_PAUSE_SECONDS, work * _UI_PAUSE_PER_WORK))
            changed, beat_at = set(), time.monotonic() + heartbeat
            while not changed and time.monotonic() < beat_at and backend.storage_problems() == problems:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(heartbeat, _UI_PROBLEMS_SECONDS)):
                        changed = await subscription.changes()
