"""The routes by which a program drives an agent. Their shapes are those that clawdforge v0.2's clients read."""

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

from board.model.jsontext import NotJSON, decode, is_too_deep
from board.receivers.driven.records import Record
from board.receivers.driven.sessions import App, Ask, Order
from board.web.needs import caller_of
from board.web.replies import JSON, daemon_of, read_body

T = TypeVar("T")

_DEFAULT_AGENT = "claude"
_TURN_SECONDS = 600
_FILE_SECONDS = range(60, 86400 + 1)
_DEFAULT_FILE_SECONDS = 3600
_FENCED = re.compile(r"```(?:[^\n`{\[]*\n|json)?(.*)```", re.DOTALL)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}

_Name = Annotated[str, msgspec.Meta(max_length=256)]


class _NewSession(msgspec.Struct):
    agent: _Name | None = None
    model: _Name | None = None
    meta: Any = None

    def order(self) -> Order:
        return Order(self.agent or _DEFAULT_AGENT, self.model or None, self.meta)


class _NewTurn(msgspec.Struct):
    prompt: str
    files: Annotated[list[str], msgspec.Meta(max_length=100)] | None = None
    timeout_secs: Annotated[float, msgspec.Meta(ge=0, le=86400)] | None = None

    def ask(self, system: str | None = None) -> Ask:
        """ACP has no system prompt, so that goes first. Clients in Go send 0 for a time that was not set."""
        if not self.prompt.strip():
            raise HTTPException(422, "'prompt' must not be empty")
        return Ask(list(filter(None, (system, self.prompt))), self.files or (), self.timeout_secs or _TURN_SECONDS)


class _NewRun(_NewTurn):
    system: str | None = None


async def post_session(request: Request) -> JSON:
    order = _as(await _body(request), _NewSession).order()
    record = await _done(request, daemon_of(request).driven.create(_app(request), order))
    return JSON({"ok": True, "session_id": record.id, "agent": record.agent, "created_at": record.created_at})


async def list_sessions(request: Request) -> JSON:
    with_closed = _FLAGS.get((request.query_params.get("include_closed") or "true").lower())
    if with_closed is None:
        raise HTTPException(422, "'include_closed' must be true or false")
    records = daemon_of(request).driven.owned_by(_app(request))
    listed = [_described(record) for record in reversed(records) if with_closed or record.closed_at is None]
    return JSON({"ok": True, "sessions": listed, "count": len(listed)})


async def get_session(request: Request) -> JSON:
    return JSON({"ok": True} | _described(_own(request)))


async def delete_session(request: Request) -> JSON:
    record = _own(request)
    return await _close(request, f"Closed by {record.app_name}")


async def post_turn(request: Request) -> JSON:
    session_id = _own(request).id
    ask = _as(await _body(request), _NewTurn).ask()
    result = await _done(request, daemon_of(request).driven.take_turn(_app(request), session_id, ask))
    return JSON({"ok": True, "session_id": session_id} | result._asdict())


async def post_run(request: Request) -> JSON:
    body = await _body(request)
    given, order = _as(body, _NewRun), _as(body, _NewSession).order()
    result = await _done(request, daemon_of(request).driven.run(_app(request), order, given.ask(given.system)))
    text = "".join(event["content"] for event in result.events if event["type"] == "text")
    outcome = {"result": _parsed(text), "duration_ms": result.duration_ms, "stop_reason": result.stop_reason}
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
    was_open = await _done(request, daemon_of(request).driven.close(request.path_params["id"], summary))
    return JSON({"ok": True} if was_open else {"ok": True, "already_closed": True})


async def _done(request: Request, work: Awaitable[T]) -> T:
    daemon = daemon_of(request)
    try:
        result = await work
    except asyncio.CancelledError:  # the server cancels a request only on its way out
        raise HTTPException(503, "the board is stopping") from None
    if daemon.options.fsync_always:
        await daemon.sync()
    return result


def _app(request: Request) -> App:
    caller = caller_of(request)
    assert caller.name and caller.token_hash  # only a stored token has the scope `run`
    return App(caller.name, caller.token_hash)


def _own(request: Request) -> Record:
    return daemon_of(request).driven.find(_app(request), request.path_params["id"])


async def _body(request: Request) -> Any:
    body = await read_body(request.scope, request.receive)
    return decode(body) if body.strip() not in (b"", b"null") else {}


def _as(body: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"the body is not as this route takes it: {str(error).replace('`$.', '`')}") from None


def _described(record: Record) -> dict[str, Any]:
    names = ("agent", "app_name", "created_at", "last_turn_at", "turn_count", "closed_at")
    return {"session_id": record.id} | {name: getattr(record, name) for name in names}


def _parsed(text: str) -> Any:
    fenced = _FENCED.fullmatch(text.strip())
    with contextlib.suppress(NotJSON):
        if not is_too_deep(value := decode((fenced[1] if fenced else text).encode())):
            return value
    return text
