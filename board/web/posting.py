"""The routes that store events: posts, hooks, launch records, and another board's export."""

import contextlib
import functools
import math
import socket
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from board.agents.catalog import agent_named
from board.daemon import Daemon
from board.engine.ingest import NotStored, Receipt, refuse_forwarded
from board.engine.registry import Registry
from board.engine.session import Session
from board.model import fields
from board.model.cleaning import BadEvent, events_in, fit
from board.model.event import Event, JSONObject
from board.model.identity import Identity
from board.model.text import counted, one_line
from board.queries.export import archive
from board.system.time_slice import in_slices
from board.web.replies import JSON, REFUSALS, daemon_of, read_body, read_json, refusal

_MOST_WARNINGS = 20


class PostEvents:
    """`POST /api/events`. It is plain ASGI, because agents wait for this route at every event."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._groups = daemon.engine.batches.single_posts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        daemon, batches = self._daemon, self._daemon.engine.batches
        warnings: list[str] = []
        forgotten: Counter[str] | None = Counter() if b"merge=true" in scope["query_string"].split(b"&") else None
        try:
            events = await batches.read(events_in, await read_body(scope, receive), warnings)
            refuse_forwarded(events)
            host = remote_host(scope)
            if len(events) != 1 or not daemon.loader.is_ready(events[0]["session"]):
                receipt = await batches.store(events, functools.partial(self._write, host, forgotten))
            elif host or forgotten is not None:
                receipt = self._write(host, forgotten, events)
            else:
                receipt = await self._groups.post(events[0])
            if daemon.options.fsync_always:
                await daemon.sync()
        except REFUSALS as error:
            if isinstance(error, NotStored) and forgotten is None:  # an import's file is still there
                daemon.engine.outages.note_refused(error.events)
            return await refusal(error)(scope, receive, send)
        if warnings or forgotten:
            return await _reply(receipt.accepted, len(events), warnings, forgotten)(scope, receive, send)
        body = b'{"ok":true,"accepted":%d,"duplicates":%d}' % receipt
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    def _write(self, host: str | None, forgotten: Counter[str] | None, events: Sequence[Event]) -> Receipt:
        """With `forgotten`, the events are merged, and those that are left out are counted in it."""
        daemon = self._daemon
        self._groups.store_waiting()
        if host:
            _add_host(events, host, daemon.registry)
        if forgotten is None:
            return daemon.ingest.post(events)
        forgotten.update(daemon.ingest.count_forgotten(events))
        receipt = daemon.ingest.merge(events)
        if daemon.notifier:
            daemon.notifier.note_import({event["session"] for event in events})
        return receipt


def _reply(accepted: int, sent: int, warnings: list[str], forgotten: Counter[str] | None) -> JSON:
    """`warnings` and `forgotten` are left out when empty, so that an ordinary reply stays as short as it can be."""
    refused = forgotten.total() if forgotten else 0
    reply: JSONObject = {"ok": True, "accepted": accepted, "duplicates": max(0, sent - accepted - refused)}
    if forgotten:
        reply["forgotten"] = forgotten
        warnings = [f"left out {counted(refused, 'event')} from before a session was forgotten", *warnings]
    if warnings:
        reply["warnings"] = list(dict.fromkeys(warnings))[:_MOST_WARNINGS]
    return JSON(reply)


async def post_hook(request: Request) -> Response:
    daemon = daemon_of(request)
    cli = request.path_params["cli"]
    if not daemon.hooks.handler_of(cli):
        raise HTTPException(404, f"there are hook routes for {', '.join(daemon.hooks.agent_names())} only")
    body = await read_body(request.scope, request.receive)
    is_remote = remote_host(request.scope) is not None
    await daemon.hooks.deliver(cli, body, request.headers.get("board-hook", ""), is_remote=is_remote)
    if daemon.options.fsync_always:
        await daemon.sync()
    return Response(status_code=204)


async def post_status_line(request: Request) -> Response:
    daemon, spec = daemon_of(request), agent_named(request.path_params["cli"])
    if not (spec and spec.read_status_line):
        raise HTTPException(404, "the board reads no status line of this agent")
    payload = await read_json(request)
    if type(payload) is not dict:
        raise BadEvent("a status line's input must be a JSON object")
    await daemon.status_lines.receive(spec.read_status_line(payload, daemon.registry.clock()))
    return Response(status_code=204)


async def post_agent(request: Request) -> JSON:
    daemon = daemon_of(request)
    given = await read_json(request)
    if type(given) is dict:
        given = {name: given.get(name) for name in ("id", "name", "model", "task")}
    try:
        record = {name: fit(value, daemon.registry.masker) for name, value in fields.launch_record(given).items()}
    except ValueError as error:
        raise BadEvent(f"a launch record {error}") from None
    agent_id = record.pop("id")
    updated = await daemon.engine.batches.launch(agent_id, Identity(**record))
    if daemon.options.fsync_always:
        await daemon.sync()
    return JSON({"ok": True, "updated": updated})


def remote_host(scope: Scope) -> str | None:
    """The sender's host name, which survives a tunnel or proxy, or else its address. None for this machine."""
    for name, value in scope["headers"]:
        if name == b"board-host":
            host = one_line(unquote(value)).strip()
            return None if host == socket.gethostname() else host or None
    client, server = scope.get("client"), scope.get("server")
    address: str | None = client[0] if client and server and client[0] != server[0] else None
    return None if address is None or address.startswith("127.") else address


def _add_host(events: Iterable[Event], host: str, registry: Registry) -> None:
    """Adds the host to a session's first event, and to each repeat of that event so that it is still a duplicate."""
    first_ids: dict[str, str | None] = {}
    for event in events:
        if event.get("running"):
            continue
        session, named = registry.opened(event["session"]), None
        if session and session.is_stored:
            with contextlib.suppress(OSError):  # storing will fail too, and say why
                stored = session.log.find(event["id"]) if "id" in event else None
                named = stored.get("facts", {}).get("host") if stored else None
        elif event["session"] not in first_ids or first_ids[event["session"]] == event.get("id", ""):
            first_ids[event["session"]], named = event.get("id"), fit(host, registry.masker)
        if named:
            event["facts"] = {"host": named, **event.get("facts", {})}


async def post_import(request: Request) -> JSON:
    daemon = daemon_of(request)
    registry, batches, accepted, events = daemon.registry, daemon.engine.batches, 0, 0
    forgotten: Counter[str] = Counter()
    sessions = await batches.read(archive.sessions_in, await read_body(request.scope, request.receive), [])
    async for exported in in_slices(sessions):
        repeats = {id(event): repeat for event, repeat in exported.events}
        try:
            await daemon.loader.load([exported.session_id])
            write = functools.partial(_restore, daemon, exported, repeats, forgotten)
            accepted += (await batches.store([event for event, _ in exported.events], write)).accepted
            session = registry.get(exported.session_id)
            if session and not registry.marks.forgotten.blocks(session.id):
                _import_marks(registry, session, exported)
        except OSError as error:
            raise HTTPException(
                507, f"it could not be stored ({error.strerror}): mend that, then import again"
            ) from None
        events += len(exported.events)
    if daemon.options.fsync_always:
        await daemon.sync()
    return _reply(accepted, events, [], forgotten)


def _restore(
    daemon: Daemon,
    exported: archive.ExportedSession,
    repeats: dict[int, int],
    forgotten: Counter[str],
    part: Sequence[Event],
) -> Receipt:
    """Stores a part of the session's events. `repeats` has each event's number of repeats, by the event's `id()`."""
    new_events = _new_events(daemon.registry, exported._replace(events=[(one, repeats[id(one)]) for one in part]))
    forgotten.update(daemon.ingest.count_forgotten(new_events))
    receipt = daemon.ingest.restore(exported.session_id, exported.identity, new_events)
    if daemon.notifier:
        daemon.notifier.note_import([exported.session_id])
    return receipt


def _import_marks(registry: Registry, session: Session, exported: archive.ExportedSession) -> None:
    """A title that the session has here stays, and so do its tags."""
    marks = registry.marks
    if exported.title and session.id not in marks.titles:
        marks.titles.update({session.id: exported.title})
        registry.changed(session)
    if (tags := marks.tags_with(session.id, exported.tags)) != marks.tags_of(session.id):
        marks.tags.update({session.id: tags})
        registry.changed(session)


def _new_events(registry: Registry, exported: archive.ExportedSession) -> list[Event]:
    """Leaves out each event with no id that the session already holds. Ingest finds the duplicates among the rest."""
    stored: Counter[bytes] = Counter()
    if session := registry.opened(exported.session_id):
        timeline = session.log.timeline()
        for ts in {event["ts"] for event, _ in exported.events if "id" not in event}:
            seqs = timeline.order[timeline.position_at(ts) : timeline.position_at(math.nextafter(ts, math.inf))]
            stored.update(map(archive.content_key, session.log.read(seqs)))
    return [event for event, repeat in exported.events if "id" in event or stored[archive.content_key(event)] <= repeat]
