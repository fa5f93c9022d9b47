"""The routes by which a program drives an agent. Their shapes are public, and docs/driven.md describes them."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from board.agents.catalog import default_agent
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode, is_too_deep
from board.receivers.driven.records import Record
from board.receivers.driven.sessions import App, SessionRequest, TurnRequest
from board.web.replies import JSON, daemon_of, read_body
from board.web.scopes import caller_of

T = TypeVar("T")

_TURN_SECONDS = 600
_FILE_SECONDS = range(60, 86400 + 1)
_DEFAULT_FILE_SECONDS = 3600
_FENCED = re.compile(r"```(?:[^\n`{\[]*\n|json)?(.*)```", re.DOTALL)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}

_Name = Annotated[str, msgspec.Meta(max_length=256)]


class _SessionBody(msgspec.Struct):
    """The body that creates a session."""

    agent: _Name | None = None
    model: _Name | None = None
    meta: Any = None

    def session_request(self) -> SessionRequest:
        return SessionRequest(self.agent or default_agent().name, self.model or None, self.meta)


class _TurnBody(msgspec.Struct):
    """The body that starts a turn."""

    prompt: str
    files: Annotated[list[str], msgspec.Meta(max_length=100)] | None = None
    timeout_secs: Annotated[float, msgspec.Meta(ge=0, le=86400)] | None = None

    def turn_request(self, system: str | None = None) -> TurnRequest:
        """ACP has no system prompt, so `system` is sent as the first text. Go clients send 0 for no timeout."""
        if not self.prompt.strip():
            raise HTTPException(422, "'prompt' must not be empty")
        return TurnRequest(
            list(filter(None, (system, self.prompt))), self.files or (), self.timeout_secs or _TURN_SECONDS
        )


class _RunBody(_TurnBody):
    """The turn in the body of `/run`."""

    system: str | None = None


async def post_session(request: Request) -> JSON:
    session_request = _convert(await _body(request), _SessionBody).session_request()
    record = await _await_and_sync(request, daemon_of(request).driven.create(_app(request), session_request))
    return JSON({"ok": True, "session_id": record.id, "agent": record.agent, "created_at": record.created_at})


async def list_sessions(request: Request) -> JSON:
    with_closed = _FLAGS.get((request.query_params.get("include_closed") or "true").lower())
    if with_closed is None:
        raise HTTPException(422, "'include_closed' must be true or false")
    records = daemon_of(request).driven.owned_by(_app(request))
    listed = [_record_json(record) for record in reversed(records) if with_closed or record.closed_at is None]
    return JSON({"ok": True, "sessions": listed, "count": len(listed)})


async def get_session(request: Request) -> JSON:
    return JSON({"ok": True} | _record_json(_owned_record(request)))


async def delete_session(request: Request) -> JSON:
    record = _owned_record(request)
    return await _close(request, f"Closed by {record.app_name}")


async def post_turn(request: Request) -> JSON:
    session_id = _owned_record(request).id
    turn_request = _convert(await _body(request), _TurnBody).turn_request()
    result = await _await_and_sync(
        request, daemon_of(request).driven.take_turn(_app(request), session_id, turn_request)
    )
    return JSON({"ok": True, "session_id": session_id} | result._asdict())


async def post_run(request: Request) -> JSON:
    body = await _body(request)
    given, session_request = _convert(body, _RunBody), _convert(body, _SessionBody).session_request()
    result = await _await_and_sync(
        request, daemon_of(request).driven.run(_app(request), session_request, given.turn_request(given.system))
    )
    outcome = {
        "result": _json_or_text(result.events),
        "duration_ms": result.duration_ms,
        "stop_reason": result.stop_reason,
    }
    return JSON({"ok": True} | outcome)


async def post_file(request: Request) -> JSON:
    body = await read_body(request.scope, request.receive)

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, receive).form(max_files=1, max_fields=16) as form:
        file, seconds = form.get("file"), form.get("ttl_secs") or str(_DEFAULT_FILE_SECONDS)
        if not isinstance(file, UploadFile):
            raise HTTPException(422, "send multipart/form-data with a file in the field 'file'")
        if not (type(seconds) is str and re.fullmatch(r"[0-9]{1,9}", seconds) and int(seconds) in _FILE_SECONDS):
            raise HTTPException(422, "'ttl_secs' must be a whole number from 60 to 86400")
        uploads = daemon_of(request).driven.uploads
        token = await uploads.add(_app(request).token_hash, file.filename or "", file.file, int(seconds))
    return JSON({"ok": True, "file_token": token, "ttl_secs": int(seconds), "size": file.size})


async def stop_as_owner(request: Request) -> JSON:
    session = daemon_of(request).driven.open_session(request.path_params["id"])
    if session is None or session.turn is None:
        raise HTTPException(409, "this session is not in a driven turn")
    session.turn.stop()
    return JSON({"ok": True})


async def close_as_owner(request: Request) -> JSON:
    return await _close(request, "Closed from the board")


async def _close(request: Request, summary: str) -> JSON:
    was_open = await _await_and_sync(request, daemon_of(request).driven.close(request.path_params["id"], summary))
    return JSON({"ok": True} if was_open else {"ok": True, "already_closed": True})


async def _await_and_sync(request: Request, work: Awaitable[T]) -> T:
    daemon = daemon_of(request)
    try:
        result = await work
    except asyncio.CancelledError:  # the server cancels a request only when it is stopping
        raise HTTPException(503, "the board is stopping") from None
    if daemon.options.fsync_always:
        await daemon.sync()
    return result


def _app(request: Request) -> App:
    caller = caller_of(request)
    assert caller.name and caller.token_hash  # only a stored token has the scope `run`
    return App(caller.name, caller.token_hash)


def _owned_record(request: Request) -> Record:
    return daemon_of(request).driven.find(_app(request), request.path_params["id"])


async def _body(request: Request) -> object:
    body = await read_body(request.scope, request.receive)
    return decode(body) if body.strip() not in (b"", b"null") else {}


def _convert(body: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"the body is not as this route takes it: {str(error).replace('`$.', '`')}") from None


def _record_json(record: Record) -> dict[str, object]:
    return {
        "session_id": record.id,
        "agent": record.agent,
        "app_name": record.app_name,
        "created_at": record.created_at,
        "last_turn_at": record.last_turn_at,
        "turn_count": record.turn_count,
        "closed_at": record.closed_at,
    }


def _json_or_text(events: list[JSONObject]) -> object:
    """Agents say what they are about to do before a tool call, so the words after the last call may be the answer."""
    answer_starts = max((at for at, event in enumerate(events) if event["type"] == "tool_call"), default=0)
    whole, answer = (
        "".join(event["content"] for event in part if event["type"] == "text")
        for part in (events, events[answer_starts:])
    )
    for text in (whole, answer):
        fenced = _FENCED.fullmatch(text.strip())
        with contextlib.suppress(NotJSON):
            if not is_too_deep(value := decode((fenced[1] if fenced else text).encode())):
                return value
    return whole
