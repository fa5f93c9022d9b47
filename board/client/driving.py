"""The Python client's way to drive an agent. Unlike reporting, each call waits for the board, and raises."""

import _thread
import contextlib
import os
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from board.client.destination import Destination

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 90


class BoardError(Exception):
    """`status` is the HTTP status, or None where no board answered."""

    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}" if self.status else self.message


class SessionInfo(NamedTuple):
    session_id: str
    agent: str
    app_name: str
    created_at: int
    last_turn_at: int | None
    turn_count: int
    closed_at: int | None


class TurnResult(NamedTuple):
    turn_index: int
    events: list[dict[str, Any]]
    stop_reason: str
    duration_ms: int

    @property
    def text(self) -> str:
        return "".join(event["content"] for event in self.events if event["type"] == "text")


class RunResult(NamedTuple):
    result: Any
    """Parsed JSON where the reply is that, else its text."""
    stop_reason: str
    duration_ms: int


_Reply = TypeVar("_Reply", SessionInfo, TurnResult, RunResult)


class Driver:
    """The part of `Client` that drives. It needs a token of scope `run`."""

    _to: Destination

    def create_session(
        self, agent: str | None = None, *, model: str | None = None, meta: object = None
    ) -> "DrivenSession":
        """Starts an agent. In `meta`, `name` and `task` label its row, and `cwd` is where it works."""
        reply = _call(self._to, "POST", "/sessions", {"agent": agent, "model": model, "meta": meta})
        return DrivenSession(self, reply["session_id"])

    def list_sessions(self, *, include_closed: bool = True) -> list[SessionInfo]:
        """This token's, newest first."""
        reply = _call(self._to, "GET", f"/sessions?include_closed={str(include_closed).lower()}")
        return [_as(SessionInfo, session) for session in reply["sessions"]]

    def get_session(self, id: str) -> SessionInfo:
        return _as(SessionInfo, _call(self._to, "GET", _path_of(id)))

    def run(
        self,
        prompt: str,
        *,
        agent: str | None = None,
        model: str | None = None,
        meta: object = None,
        system: str | None = None,
        files: Sequence[str] = (),
        timeout_secs: float | None = None,
    ) -> RunResult:
        """One turn in a session of its own."""
        session = {"agent": agent, "model": model, "meta": meta}
        turn = {"prompt": prompt, "system": system, "files": files, "timeout_secs": timeout_secs}
        return _as(RunResult, _call(self._to, "POST", "/run", session | turn, patience=None))

    def upload_file(self, path: str | os.PathLike[str], *, ttl_secs: int = 3600) -> str:
        """Gives the token to put in `files`."""
        with open(path, "rb") as file:
            content = file.read()
        name = os.fsencode(os.path.basename(path)).translate(None, b'"\\\r\n')
        boundary = os.urandom(16).hex()
        part = b"--%s\r\nContent-Disposition: form-data; " % boundary.encode()
        body = part + b'name="ttl_secs"\r\n\r\n%d\r\n' % ttl_secs
        body += part + b'name="file"; filename="%s"\r\n\r\n%s\r\n--%s--\r\n' % (name, content, boundary.encode())
        media_type = f"multipart/form-data; boundary={boundary}"
        return str(_exchange(self._to, "POST", "/files", body, media_type, _REPLY_SECONDS)["file_token"])


class DrivenSession:
    """A running agent. Leaving its `with` block closes it. Threads may share it: their turns queue."""

    def __init__(self, client: Driver, id: str) -> None:
        """`Client.create_session` makes one. This takes up one that exists."""
        self.id = id
        self._to = client._to
        self._is_closed = False
        self._closing = _thread.allocate_lock()
        self._line = _Line()

    def turn(self, prompt: str, *, files: Sequence[str] = (), timeout_secs: float | None = None) -> TurnResult:
        body = {"prompt": prompt, "files": files, "timeout_secs": timeout_secs}
        with self._line.place():
            if self._is_closed:
                raise BoardError(410, "this session is closed: create a new one")
            return _as(TurnResult, _call(self._to, "POST", f"{_path_of(self.id)}/turn", body, patience=None))

    def close(self) -> None:
        """Cancels a turn that is under way. Once it has succeeded, another call sends nothing."""
        with self._closing:
            if not self._is_closed:
                _call(self._to, "DELETE", _path_of(self.id))
                self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        try:
            self.close()
        except BoardError:
            if error is None:  # or it would hide the first failure
                raise

    def __repr__(self) -> str:
        return f"<DrivenSession {self.id}{', closed' if self._is_closed else ''}>"


class _Line:
    """First come, first served, which a lock does not promise."""

    def __init__(self) -> None:
        import threading

        self._moved = threading.Condition()
        self._waiting: deque[object] = deque()

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        self._waiting.append(ticket := object())
        try:
            with self._moved:
                self._moved.wait_for(lambda: self._waiting[0] is ticket)
            yield
        finally:
            with self._moved:
                self._waiting.remove(ticket)
                self._moved.notify_all()


def _as(shape: type[_Reply], reply: dict[str, Any]) -> _Reply:
    return shape(*(reply[name] for name in shape._fields))


def _path_of(session_id: str) -> str:
    from urllib.parse import quote

    return f"/sessions/{quote(session_id, safe='')}"


def _call(
    to: Destination, method: str, path: str, body: object = None, patience: float | None = _REPLY_SECONDS
) -> dict[str, Any]:
    """A turn has no limit here, since it may wait behind others and the board times it."""
    import json

    data = None if body is None else json.dumps(body, default=os.fspath).encode()
    return _exchange(to, method, path, data, "application/json", patience)


def _exchange(
    to: Destination, method: str, path: str, body: bytes | None, media_type: str, patience: float | None
) -> dict[str, Any]:
    import http.client
    import json
    from urllib.parse import urlsplit

    if not (to.token.isascii() and to.token.isprintable()):  # http.client's own complaint would quote it
        raise BoardError(None, "the token holds a character that no token has")
    headers = {"Content-Type": media_type} | ({"Authorization": f"Bearer {to.token}"} if to.token else {})
    try:
        url = urlsplit(to.url if "://" in to.url else f"http://{to.url}")
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(connect(url.netloc, timeout=_CONNECT_SECONDS)) as connection:
            connection.connect()
            connection.sock.settimeout(patience)
            with contextlib.suppress(ConnectionError):  # a refusal may come before all is sent
                connection.request(method, url.path + path, body, headers)
            response = connection.getresponse()
            status, data = response.status, response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise BoardError(None, f"no board answered at {to.url}: {error}") from None
    try:
        reply = json.loads(data)
    except ValueError:
        reply = None
    if type(reply) is not dict or status != 200:
        detail = reply.get("detail") if type(reply) is dict else None
        raise BoardError(status, str(detail or f"what answered at {to.url} is not a board"))
    return reply
