"""`POST /api/import`, which stores what another board exported."""

import math
from collections import Counter

from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.engine.registry import Registry
from board.model.cleaning import MAX_BATCH, TooLarge
from board.model.event import Event
from board.model.jsontext import NotJSON, decode_all
from board.queries.export import archive
from board.web.replies import JSON, daemon_of, read_body


async def post_import(request: Request) -> JSON:
    daemon = daemon_of(request)
    lines = decode_all(await read_body(request.scope, request.receive))
    if not lines:
        raise NotJSON("it is empty; send what `board export --format jsonl` wrote")
    if len(lines) > MAX_BATCH:
        raise TooLarge(f"a request holds at most {MAX_BATCH:,} lines: `board import` sends a longer export in parts")
    registry, accepted, events = daemon.registry, 0, 0
    sessions = list(archive.read_sessions(lines, registry.masker))
    await daemon.loader.load([exported.session_id for exported in sessions])
    for exported in sessions:
        try:
            new_events = _new_events(registry, exported)
            accepted += daemon.ingest.restore(exported.session_id, exported.identity, new_events).accepted
            is_untitled = (
                exported.session_id not in registry.marks.titles and exported.session_id not in registry.marks.forgotten
            )
            if exported.title and is_untitled and (session := registry.get(exported.session_id)):
                registry.marks.titles.update({session.id: exported.title})
                registry.changed(session)
        except OSError as error:
            raise HTTPException(
                507, f"it could not be stored ({error.strerror}): mend that, then import again"
            ) from None
        events += len(exported.events)
    if daemon.options.fsync_always:
        await daemon.sync()
    return JSON({"ok": True, "accepted": accepted, "duplicates": events - accepted})


def _new_events(registry: Registry, exported: archive.ExportedSession) -> list[Event]:
    """Leaves out each event with no id that the session already holds. Ingest finds the duplicates among the rest."""
    stored: Counter[bytes] = Counter()
    if session := registry.opened(exported.session_id):
        timeline = session.log.timeline()
        for ts in {event["ts"] for event, _ in exported.events if "id" not in event}:
            seqs = timeline.order[timeline.position_at(ts) : timeline.position_at(math.nextafter(ts, math.inf))]
            stored.update(map(archive.content_key, session.log.read(seqs)))
    return [event for event, repeat in exported.events if "id" in event or stored[archive.content_key(event)] <= repeat]
