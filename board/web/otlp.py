"""The OTLP/HTTP routes. They answer in the request's own encoding, with the statuses that exporters act on."""

import asyncio
import contextlib
import functools
from importlib import import_module

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from board.engine.ingest import NotStored
from board.model.cleaning import TooLarge
from board.receivers.otlp import Malformed, Signal
from board.system.workers import WorkerDied
from board.web.posting import remote_host
from board.web.replies import JSON, daemon_of, read_body

_PROTOBUF = "application/x-protobuf"
_SIGNALS: dict[str, Signal] = {"/v1/traces": "traces", "/v1/logs": "logs", "/v1/metrics": "metrics"}
_MOST_UNZIPPED_AT_ONCE = 3
_INVALID_ARGUMENT, _UNAVAILABLE = 3, 14


def routes() -> list[Route]:
    # A small body may unzip to a large one, so only a few are held unzipped until they are stored.
    post = functools.partial(_post, asyncio.Semaphore(_MOST_UNZIPPED_AT_ONCE))
    return [Route(path, post, methods=["POST"]) for path in _SIGNALS]


async def _post(unzipping: asyncio.Semaphore, request: Request) -> Response:
    daemon, signal = daemon_of(request), _SIGNALS[request.scope["path"]]
    content_type = request.headers.get("content-type", "").lower()
    is_json = "protobuf" not in content_type
    try:
        async with contextlib.AsyncExitStack() as held:
            # The body comes first: a CLI that is exiting soon hangs up, and the server then drops what is unread.
            body = await read_body(request.scope, request.receive, lambda: held.enter_async_context(unzipping))
            if is_json and "json" not in content_type and not body[:64].lstrip().startswith(b"{"):
                raise HTTPException(415, f"the Content-Type must be {_PROTOBUF} or application/json")
            # Importing protobuf takes a while, so it is done at the first request, and others go on meanwhile.
            await asyncio.to_thread(import_module, "board.receivers.otlp.receiver")
            batch = await daemon.otlp().receive(body, signal, is_json, remote_host(request.scope))
        if daemon.options.fsync_always:
            await daemon.sync()
    except (HTTPException, Malformed, TooLarge, NotStored, WorkerDied, ClientDisconnect) as error:
        status, message = _refusal(error)
        code, headers = (_UNAVAILABLE, {"retry-after": "5"}) if status == 503 else (_INVALID_ARGUMENT, None)
        if is_json:
            return JSON({"code": code, "message": message, "ok": False, "detail": message}, status, headers)
        from board.receivers.otlp.wire import protobuf_status

        return Response(protobuf_status(code, message), status, headers, _PROTOBUF)
    reason = f"could not be read, the first of them because {batch.reason}"
    if not is_json:
        from board.receivers.otlp.wire import protobuf_success

        return Response(protobuf_success(batch.rejected, reason), media_type=_PROTOBUF)
    counted = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
    return JSON({"partialSuccess": {counted: str(batch.rejected), "errorMessage": reason}} if batch.rejected else {})


def _refusal(error: Exception) -> tuple[int, str]:
    """Exporters send a request again after a 503, but not after the 507 that the board's own routes give."""
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case TooLarge():
            return 413, str(error)
        case NotStored():
            return 503, f"the request {error}"
        case WorkerDied():
            return 503, f"the request could not be read: {error}"
    return 400, str(error) or "the connection closed before the body was whole"
