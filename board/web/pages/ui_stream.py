"""`/ui/stream`, which all of a browser's tabs share: what has changed, and what calls for the owner.

It holds no rows. Each visible tab fetches its own fragment when told, so a hidden or slow tab costs nothing, and one
that missed any number of frames is whole again after a single fetch.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response

from board.daemon import Daemon
from board.queries.attention import Attention
from board.web.stream import event_source, frame

_HEARTBEAT_SECONDS = 10
_IMPORT_BEAT_SECONDS = 0.5
_LEAST_PAUSE_SECONDS = 0.1
_PAUSE_PER_WORK = 20  # so that a stream takes at most a twentieth of the daemon's time
_MOST_NAMED = 500


class UiStream:
    def __init__(self, daemon: Daemon, attention: Attention) -> None:
        self._daemon = daemon
        self._attention = attention

    async def stream(self, request: Request) -> Response:
        return event_source(self._frames())

    async def _frames(self) -> AsyncIterator[bytes]:
        """`changed` is null where every page should look again."""
        registry = self._daemon.registry
        changed: set[str] = set()
        with registry.subscribe() as subscription:
            yield b"retry: 1000\n\n"
            while True:
                started = time.monotonic()
                named = sorted(changed) if 0 < len(changed) <= _MOST_NAMED else None
                data = frame("pulse", {"now": registry.clock(), "changed": named, "alerts": self._attention.alerts()})
                work = time.monotonic() - started
                patience = _HEARTBEAT_SECONDS if self._daemon.caught_up else _IMPORT_BEAT_SECONDS
                yield data
                await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, work * _PAUSE_PER_WORK))
                changed = set()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        changed = await subscription.changes()
