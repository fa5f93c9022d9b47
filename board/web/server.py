"""Runs the application with uvicorn. The socket is bound first, so that a taken port fails the start at once."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

_STREAMS_CLOSE_SECONDS = 0.3


class CannotListen(Exception):
    """The address could not be bound."""


def listen(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # asyncio turns Nagle's delay off only on sockets that name the protocol.
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(2048)
    except OSError as error:
        if listener:
            listener.close()
        if error.errno == errno.EADDRINUSE:
            raise CannotListen(f"port {port} is taken by another program: stop it, or pass --port") from None
        raise CannotListen(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def url_of(listener: socket.socket) -> str:
    """The URL at which programs on this machine reach the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    """A uvicorn server that reports when it is ready, and does not poll for signals."""

    on_ready: Callable[[], None]
    parts: contextlib.AbstractAsyncContextManager[None]
    failure: Exception | None = None
    """What `on_ready` raised, as it does when nobody reads the output."""
    _stopping: asyncio.Event | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self.parts.__aenter__()
        await super().startup(sockets)
        if self.started:
            try:
                self.on_ready()
            except Exception as error:  # raised from here, it would skip the shutdown
                self.failure = error

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.parts.__aexit__(None, None, None)

    async def main_loop(self) -> None:
        # uvicorn's own loop polls ten times a second, which would be much of an idle board's CPU time.
        self._stopping = asyncio.Event()
        if not (self.failure or await self.on_tick(0)):
            await self._stopping.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if self._stopping:
            asyncio.get_running_loop().call_soon_threadsafe(self._stopping.set)


def run(
    app: ASGIApp,
    listener: socket.socket,
    on_ready: Callable[[], None],
    parts: contextlib.AbstractAsyncContextManager[None] | None = None,
) -> None:
    """`parts` is entered while it serves. An error in entering it reaches the caller, as one in a lifespan does not."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=_STREAMS_CLOSE_SECONDS,  # type: ignore[arg-type]  # uvicorn takes fractions too
    )
    server = _Server(config)
    server.on_ready, server.parts = on_ready, parts or contextlib.nullcontext()
    server.run([listener])
    if server.failure:
        raise server.failure
