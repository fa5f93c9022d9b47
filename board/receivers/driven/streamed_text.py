"""A stretch of an agent's text or thinking. It is one event, which is revised while the chunks come."""

import asyncio
import re

from board.model.event import Event, JSONObject
from board.receivers.driven.row import Row

_SHORTEST_PAUSE_SECONDS = 0.1
_CHARS_A_SECOND = 1000  # each revision repeats the text, so a long one is revised less often
_KINDS = {"text": "message", "thinking": "thinking"}
_HARMLESS_END = re.compile(r"[^/]{0,12}|[A-Za-z][a-z]*[.,!?:]*")
_UNSPACED_ASCII = re.compile(r"[!-~]*")


class StreamedText:
    def __init__(self, type_: str, event_id: str, row: Row) -> None:
        self.type = type_
        self._event: Event = {"id": event_id, "kind": _KINDS[type_], "ts": row.clock()}
        self._row = row
        self._chunks: list[str] = []
        self._length = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chunk: str) -> None:
        self._chunks.append(chunk)
        self._length += len(chunk)
        if self._timer is None:
            pause = _SHORTEST_PAUSE_SECONDS + (self._length - len(chunk)) / _CHARS_A_SECOND
            self._timer = asyncio.get_running_loop().call_later(pause, self._show_so_far)

    def finish(self) -> list[Event]:
        if self._timer:
            self._timer.cancel()
        return self._events("".join(self._chunks))

    def entry(self) -> JSONObject:
        return {"type": self.type, "content": "".join(self._chunks)}

    def _show_so_far(self) -> None:
        self._timer = None
        self._row.note(*self._events(_without_half_a_secret("".join(self._chunks))))

    def _events(self, text: str) -> list[Event]:
        return [self._event | {"detail": text}] if text.strip() else []


def _without_half_a_secret(text: str) -> str:
    """The start of a secret does not look like one yet, and the log would keep it. A few characters tell nothing."""
    last = _UNSPACED_ASCII.match(text[::-1])
    start = len(text) - (last.end() if last else 0)
    return text if _HARMLESS_END.fullmatch(text, start) else text[:start]
