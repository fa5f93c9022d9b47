"""The routes that agents write to."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from board.daemon import Daemon
from board.model import fields
from board.model.cleaning import BadEvent, events_in, fit
from board.model.identity import Identity
from board.web.replies import JSON, REFUSALS, daemon_of, read_body, read_json, refusal
from board.web.senders import name_host, other_machine


class PostEvents:
    """`POST /api/events` as plain ASGI: it is the one route whose speed an agent feels."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        daemon = self._daemon
        try:
            events = events_in(await read_body(scope, receive), daemon.registry.masker)
            store = daemon.ingest.merge if b"merge=true" in scope["query_string"].split(b"&") else daemon.ingest.post
            await daemon.loader.load({event["session"] for event in events})
            if host := other_machine(scope):
                name_host(events, host, daemon.registry)
            receipt = store(events)
            if daemon.options.fsync_always:
                await daemon.sync()
        except REFUSALS as error:
            return await refusal(error)(scope, receive, send)
        # Posts that came together are all stored before any is answered, which keeps the processor's caches warm.
        await asyncio.sleep(0)
        body = b'{"ok":true,"accepted":%d,"duplicates":%d}' % receipt
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})


async def post_hook(request: Request) -> Response:
    daemon = daemon_of(request)
    cli = request.path_params["cli"]
    if cli not in daemon.hooks.handlers:
        raise HTTPException(404, f"there are hook routes for {', '.join(daemon.hooks.handlers)} only")
    body = await read_body(request.scope, request.receive)
    await daemon.hooks.deliver(cli, body, request.headers.get("board-hook", ""))
    if daemon.options.fsync_always:
        await daemon.sync()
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
    updated = daemon.ingest.launch(agent_id, Identity(**record))
    if daemon.options.fsync_always:
        await daemon.sync()
    return JSON({"ok": True, "updated": updated})
