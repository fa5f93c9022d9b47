"""Connects the hook to a board that needs a name lookup or TLS. Part of the installed hook."""

import _socket
import _thread
import time
from collections.abc import Callable

# Added to the hook's timeout, which loading the trusted certificates and the handshake alone would use up.
_TLS_EXTRA_SECONDS = 0.9


def send(scheme: str, authority: str, deadline: float, exchange: Callable[[_socket.socket, float], bytes]) -> bytes:
    """Connects and returns the result of `exchange`, or b"" on any failure or at the deadline."""
    secure = {"http": False, "": False, "https": True}[scheme.lower()]
    host, colon, port = authority.rpartition(":")
    if not colon or authority.endswith("]"):
        host, port = authority, "443" if secure else "80"
    if secure:
        deadline += _TLS_EXTRA_SECONDS
    status = b""
    finished = _thread.allocate_lock()

    def attempt() -> None:
        nonlocal status
        try:
            connection = _connect(host.strip("[]"), int(port))
            status = exchange(_start_tls(connection, host.strip("[]")) if secure else connection, deadline)
        except (OSError, ValueError):
            pass
        finally:
            finished.release()

    # A name lookup has no timeout, so the attempt runs in a thread that the hook can abandon.
    finished.acquire()
    _thread.start_new_thread(attempt, ())
    finished.acquire(timeout=max(deadline - time.monotonic(), 0))
    return status


def _connect(host: str, port: int) -> _socket.socket:
    for family, kind, protocol, _, address in _socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM):
        try:
            connection = _socket.socket(family, kind, protocol)
            connection.connect(address)
        except OSError:
            continue
        return connection
    raise ConnectionError(host)


def _start_tls(connection: _socket.socket, host: str) -> _socket.socket:
    import socket
    import ssl

    return ssl.create_default_context().wrap_socket(socket.socket(fileno=connection.detach()), server_hostname=host)
