"""Drives an agent from Python. Unlike reporting, each call waits for the board, and raises BoardError on failure."""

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
    """A call that failed. `status` is the HTTP status, or None where no board answered."""

    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}" if self.status else self.message


class SessionInfo(NamedTuple):
    """A driven session, as the board lists it."""

    session_id: str
    agent: str
    app_name: str
    created_at: int
    last_turn_at: int | None
    turn_count: int
    closed_at: int | None


class TurnResult(NamedTuple):
    """What an agent did in one turn."""

    turn_index: int
    events: list[dict[str, Any]]
    stop_reason: str
    duration_ms: int

    @property
    def text(self) -> str:
        return "".join(event["content"] for event in self.events if event["type"] == "text")


class RunResult(NamedTuple):
    """The outcome of `Client.run`."""

    result: Any
    """The agent's reply: parsed if it is JSON, else as text."""
    stop_reason: str
    duration_ms: int


_Reply = TypeVar("_Reply", SessionInfo, TurnResult, RunResult)


class Driver:
    """The methods of `Client` that drive agents. They need a token of scope `run`."""

    _destination: Destination

    def create_session(
        self, agent: str | None = None, *, model: str | None = None, meta: object = None
    ) -> "DrivenSession":
        """Starts an agent. In `meta`, `name` and `task` label its row, and `cwd` is where it works."""
        reply = _call(self._destination, "POST", "/sessions", {"agent": agent, "model": model, "meta": meta})
        return DrivenSession(self, reply["session_id"])

    def list_sessions(self, *, include_closed: bool = True) -> list[SessionInfo]:
        """The sessions that this token created, newest first."""
        reply = _call(self._destination, "GET", f"/sessions?include_closed={str(include_closed).lower()}")
        return [_as(SessionInfo, session) for session in reply["sessions"]]

    def get_session(self, id: str) -> SessionInfo:
        return _as(SessionInfo, _call(self._destination, "GET", _path_of(id)))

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
        """Runs one turn in a session of its own."""
        session = {"agent": agent, "model": model, "meta": meta}
        turn = {"prompt": prompt, "system": system, "files": files, "timeout_secs": timeout_secs}
        return _as(RunResult, _call(self._destination, "POST", "/run", session | turn, timeout=None))

    def upload_file(self, path: str | os.PathLike[str], *, ttl_secs: int = 3600) -> str:
        """Returns the token to put in `files`."""
        with open(path, "rb") as file:
            content = file.read()
        name = os.fsencode(os.path.basename(path)).translate(None, b'"\\\r\n')
        boundary = os.urandom(16).hex()
        part = b"--%s\r\nContent-Disposition: form-data; " % boundary.encode()
        body = part + b'name="ttl_secs"\r\n\r\n%d\r\n' % ttl_secs
        body += part + b'name="file"; filename="%s"\r\n\r\n%s\r\n--%s--\r\n' % (name, content, boundary.encode())
        media_type = f"multipart/form-data; boundary={boundary}"
        return str(_exchange(self._destination, "POST", "/files", body, media_type, _REPLY_SECONDS)["file_token"])


class DrivenSession:
    """A running agent. Leaving its `with` block closes it. Threads may share it: their turns queue."""

    def __init__(self, client: Driver, id: str) -> None:
        """Attaches to a session that exists. `Client.create_session` starts a new one."""
        self.id = id
        self._destination = client._destination
        self._is_closed = False
        self._closing = _thread.allocate_lock()
        self._turn_lock = _FifoLock()

    def turn(self, prompt: str, *, files: Sequence[str] = (), timeout_secs: float | None = None) -> TurnResult:
        body = {"prompt": prompt, "files": files, "timeout_secs": timeout_secs}
        with self._turn_lock.held():
            if self._is_closed:
                raise BoardError(410, "this session is closed: create a new one")
            return _as(TurnResult, _call(self._destination, "POST", f"{_path_of(self.id)}/turn", body, timeout=None))

    def close(self) -> None:
        """Cancels a turn that is under way. After one successful call, further calls send nothing."""
        with self._closing:
            if not self._is_closed:
                _call(self._destination, "DELETE", _path_of(self.id))
                self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        try:
            self.close()
        except BoardError:
            if error is None:  # raising here would hide the first exception
                raise

    def __repr__(self) -> str:
        return f"<DrivenSession {self.id}{', closed' if self._is_closed else ''}>"


class _FifoLock:
    """A lock that threads get in the order in which they asked, which `threading.Lock` does not promise."""

    def __init__(self) -> None:
        import threading

        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._waiting.append(ticket := object())
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting[0] is ticket)
            yield
        finally:
            with self._changed:
                self._waiting.remove(ticket)
                self._changed.notify_all()


def _as(shape: type[_Reply], reply: dict[str, Any]) -> _Reply:
    return shape(*(reply[name] for name in shape._fields))


def _path_of(session_id: str) -> str:
    from urllib.parse import quote

    return f"/sessions/{quote(session_id, safe='')}"


def _call(
    to: Destination, method: str, path: str, body: object = None, timeout: float | None = _REPLY_SECONDS
) -> dict[str, Any]:
    """Turns pass no timeout, because a turn may queue behind others and the board enforces its time limit."""
    import json

    data = None if body is None else json.dumps(body, default=os.fspath).encode()
    return _exchange(to, method, path, data, "application/json", timeout)


def _exchange(
    to: Destination, method: str, path: str, body: bytes | None, media_type: str, timeout: float | None
) -> dict[str, Any]:
    from board.client import transport  # http.client is slow to import

    try:
        with transport.request(
            method,
            to.url,
            path,
            body,
            token=to.token,
            headers={"Content-Type": media_type},
            timeout=timeout,
            connect_timeout=_CONNECT_SECONDS,
        ) as response:
            status, reply = response.status, transport.json_object(response.read())
    except transport.NoAnswer as error:
        raise BoardError(None, f"no board answered at {to.url}: {error}") from None
    if reply is None or status != 200:
        raise BoardError(status, str((reply or {}).get("detail") or f"what answered at {to.url} is not a board"))
    return reply
