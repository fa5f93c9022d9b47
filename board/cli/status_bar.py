"""What `board status` does. A status bar runs it every few seconds, so its usual path imports nothing slow.

That rules out click, json, socket and the board's other modules. So this module finds the daemon and its key by
itself, by the rules of `locating.board_url` and `api.Api`, and the daemon words the line.
"""

import _socket
import os
import sys
import time

_TIMEOUT_SECONDS = 1.0
_MAX_REPLY_BYTES = 16 * 1024
_LOOPBACK = "http://127.0.0.1:"
_UNKNOWN_JSON = '{"waiting":null,"working":null,"unseen":null,"costToday":null}'
# tmux acts on `#` and `%`, and a terminal on control characters. Nothing else may get out, whoever holds the port.
_SAFE_BYTES = b'abcdefghijklmnopqrstuvwxyzT0123456789 ,.$<+~-(){}":'


class _NoStatus(Exception):
    """The arguments are the line for the status bar, and the advice for a person."""


_DOWN = ("board down", "start it with `board serve`")
_FULL = ("board disk full", "free some space, since a board that runs cannot note its address")
_SILENT = ("board not answering", "it may be suspended or very busy, which `board doctor` tells")


def print_status(home: str | None, as_json: bool) -> int:
    """Returns the exit code. Without an answer it says so, and never prints a count."""
    try:
        _print(_status(os.path.expanduser(home or os.environ.get("BOARD_HOME") or "~/.agent-board"), as_json))
    except _NoStatus as error:
        line, advice = error.args
        _print(_UNKNOWN_JSON if as_json else line)
        if as_json or sys.stderr.isatty():
            print(f"{line}: {advice}", file=sys.stderr)
        return 1
    return 0


def _print(line: str) -> None:
    try:
        print(line, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again at exit


def _status(home: str, as_json: bool) -> str:
    url, token = _address_and_token(home)
    path = "/api/status" if as_json else "/api/status?format=text"
    port = url.removeprefix(_LOOPBACK)
    is_usual = url.startswith(_LOOPBACK) and port.isascii() and port.isdigit() and len(port) < 6
    code, body = _get_from_loopback(int(port), path, token) if is_usual else _get(url, path, token)
    if code in (401, 403):
        raise _NoStatus("board needs a token", "set BOARD_TOKEN to one from `board token create NAME --scope read`")
    is_status = body.startswith(b'{"waiting":') and body.endswith(b"}") if as_json else b" waiting, " in body
    if code != 200 or not is_status or body.translate(None, _SAFE_BYTES):
        raise _NoStatus("board gave no status", "restart it if it was upgraded, and check BOARD_URL")
    return body.decode()


def _address_and_token(home: str) -> tuple[str, str]:
    port, token = os.environ.get("BOARD_PORT"), os.environ.get("BOARD_TOKEN", "").strip()
    url = (os.environ.get("BOARD_URL") or (_LOOPBACK + port if port else "")).strip().rstrip("/")
    if not (token.isascii() and token.isprintable()):
        raise _NoStatus("board needs a token", "BOARD_TOKEN must be a token as `board token create` printed it")
    try:
        with open(home + "/daemon.keys", "rb", buffering=0) as file:
            own_url, pid, _hook, _seal, key = file.read().decode().split()[:5]
        os.kill(int(pid), 0)
    except (OSError, ValueError):
        if not url:
            # The default port is not tried, because another home's daemon may be listening there.
            raise _NoStatus(*(_FULL if _is_disk_full(home) else _DOWN)) from None
        return url, token
    is_own_daemon = own_url in (url or own_url, url.replace("//localhost:", "//127.0.0.1:"))
    return (own_url, token or key) if is_own_daemon else (url, token)


def _is_disk_full(home: str) -> bool:
    try:
        disk = os.statvfs(home)
    except OSError:
        return False
    return disk.f_blocks > 0 and disk.f_bavail == 0


def _get_from_loopback(port: int, path: str, token: str) -> tuple[int, bytes]:
    credential = f"Authorization: Bearer {token}\r\n" if token else ""
    request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{credential}Connection: close\r\n\r\n"
    deadline, reply = time.monotonic() + _TIMEOUT_SECONDS, b""
    connection = _socket.socket()
    try:
        connection.settimeout(_TIMEOUT_SECONDS)
        connection.connect((b"127.0.0.1", port))  # a host given as text would import the IDNA codec
        connection.sendall(request.encode())
        while len(reply) < _MAX_REPLY_BYTES and (more := connection.recv(4096)):
            reply += more
            connection.settimeout(max(deadline - time.monotonic(), 0.001))
    except TimeoutError:
        raise _NoStatus(*_SILENT) from None
    except (OSError, OverflowError):
        raise _NoStatus(*_DOWN) from None
    finally:
        connection.close()
    code = reply[9:12]
    return int(code) if code.isdigit() else 0, reply.partition(b"\r\n\r\n")[2]


def _get(url: str, path: str, token: str) -> tuple[int, bytes]:
    """The slower way, for any other address."""
    from board.client import transport

    try:
        with transport.request("GET", url, path, token=token, timeout=_TIMEOUT_SECONDS) as reply:
            return reply.status, reply.read(_MAX_REPLY_BYTES)
    except transport.NoAnswer as cause:
        raise _NoStatus("board not answering", f"{url!r} gave no answer ({cause})") from None
