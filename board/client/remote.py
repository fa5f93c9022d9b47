"""The hook's way to a board at any address but plain 127.0.0.1. The installed hook carries this source."""

import _socket
import _thread
import time
from collections.abc import Callable

# Seconds on top of the hook's own. Loading the trusted certificates and a handshake would use those up.
TLS_PATIENCE = 0.9


def send(scheme: str, authority: str, deadline: float, exchange: Callable[[_socket.socket, float], bytes]) -> bytes:
    """Connect and give what `exchange` gives, or b"" on any failure or at the deadline."""
    secure = {"http": False, "": False, "https": True}[scheme.lower()]
    host, colon, port = authority.rpartition(":")
    if not colon or authority.endswith("]"):
        host, port = authority, "443" if secure else "80"
    if secure:
        deadline += TLS_PATIENCE
    status = b""
    finished = _thread.allocate_lock()

    def attempt() -> None:
        nonlocal status
        try:
            link = connect(host.strip("[]"), int(port))
            status = exchange(encrypt(link, host.strip("[]")) if secure else link, deadline)
        except (OSError, ValueError):
            pass
        finally:
            finished.release()

    # Looking a name up has no time limit, so it runs in a thread that the hook can leave behind.
    finished.acquire()
    _thread.start_new_thread(attempt, ())
    finished.acquire(timeout=max(deadline - time.monotonic(), 0))
    return status


def connect(host: str, port: int) -> _socket.socket:
    for family, kind, protocol, _, address in _socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM):
        try:
            link = _socket.socket(family, kind, protocol)
            link.connect(address)
        except OSError:
            continue
        return link
    raise ConnectionError(host)


def encrypt(link: _socket.socket, host: str) -> _socket.socket:
    import socket
    import ssl

    return ssl.create_default_context().wrap_socket(socket.socket(fileno=link.detach()), server_hostname=host)
