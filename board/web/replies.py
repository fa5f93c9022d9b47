"""What the routes share: JSON replies, the shape of an error, and reading a body within the size limit."""

import asyncio
import functools
import gzip
import io
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from board.daemon import Daemon
from board.engine.ingest import NotStored
from board.model.cleaning import BadEvent, TooLarge
from board.model.jsontext import NotJSON, decode, encode
from board.receivers.driven.errors import Refused
from board.system.time_slice import in_thread
from board.terminal.errors import TerminalRefusal

MAX_BODY = 32 * 1024 * 1024
_JOINED_IN_THREAD_BYTES = 4 << 20
_TOO_LARGE = "the body is larger than 32 MiB: send it in parts"

REFUSALS = (HTTPException, NotJSON, TooLarge, BadEvent, NotStored, Refused, TerminalRefusal, ClientDisconnect)
"""The exceptions that `refusal` explains to the sender."""


class JSON(Response):
    """A JSON response, encoded with msgspec."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return encode(content)


def daemon_of(request: Request) -> Daemon:
    """For the routes that only an ordinary board has. The others use `backend_of`."""
    daemon: Daemon = request.app.state.backend
    return daemon


def download_headers(name: str) -> dict[str, str]:
    return {"content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}", "cache-control": "no-store"}


def failure(status: int, detail: str) -> JSON:
    return JSON({"ok": False, "detail": detail}, status)


def refusal(error: Exception) -> JSON:
    match error:
        case HTTPException():
            return JSON({"ok": False, "detail": error.detail}, error.status_code, error.headers)
        case Refused():
            return failure(error.status, str(error))
        case TerminalRefusal():
            return failure(409, str(error))
        case NotJSON():
            return failure(400, f"the body is not JSON: {error}")
        case ClientDisconnect():
            return failure(400, "the connection closed before the body was whole")
        case TooLarge():
            return failure(413, str(error))
        case NotStored():
            return failure(507, f"the request {error}")
    return failure(422, str(error))


async def read_body(
    scope: Scope, receive: Receive, before_unzipping: Callable[[], Awaitable[object]] | None = None
) -> bytes:
    """The body, unzipped if it came zipped. The limit holds both before and after that."""
    encoding = b""
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > MAX_BODY:
            raise TooLarge(_TOO_LARGE)
        if name == b"content-encoding":
            encoding = value.strip().lower()
    chunks = []
    size = 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > MAX_BODY:
            raise TooLarge(_TOO_LARGE)
        if not message.get("more_body"):
            break
    if encoding in (b"gzip", b"x-gzip"):
        if before_unzipping:
            await before_unzipping()
        return await asyncio.get_running_loop().run_in_executor(_unzipping_thread(), _unzipped, b"".join(chunks))
    # Some senders name a character set here. That was always passed over, so only a real compression is refused.
    if encoding in (b"deflate", b"br", b"zstd", b"compress", b"snappy"):
        raise HTTPException(415, f"the Content-Encoding {encoding.decode()} is not read: send gzip, or no compression")
    return await in_thread(b"".join, chunks) if size > _JOINED_IN_THREAD_BYTES else b"".join(chunks)


@functools.cache
def _unzipping_thread() -> ThreadPoolExecutor:
    """Only one, so that many small bodies which each unzip to the limit do not all take that memory at once."""
    return ThreadPoolExecutor(1, "unzip")


def _unzipped(body: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            whole = file.read(MAX_BODY + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not gzip, as its Content-Encoding says: {error}") from None
    if len(whole) > MAX_BODY:
        del whole  # the exception keeps this frame alive
        raise TooLarge(f"once unzipped, {_TOO_LARGE}")
    return whole


async def read_as_sent(request: Request, most_bytes: int, too_large: str) -> bytes:
    """The body, whatever its Content-Encoding, for a route with a limit of its own."""
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise TooLarge(too_large)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise TooLarge(too_large)
    return bytes(body)


async def read_json(request: Request) -> Any:
    return decode(await read_body(request.scope, request.receive))
