"""What an agent CLI must supply to be on the board. All the reading, storing and retrying is shared."""

import enum
import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from board.core.event import Event
from board.core.masking import Masker
from board.core.status import State
from board.session import Session

JSONObject = dict[str, Any]

_built_in_mask = Masker().text


class Rank(enum.IntEnum):
    """How much a copy of an event knows. The numbers are stored, as `facts.rank`."""

    HOOK = 0
    TRANSCRIPT = 1
    GUESSED_RESULT = 2
    HOOK_RESULT = 3
    TRANSCRIPT_RESULT = 4


class NotUnderstood(Exception):
    """A line or payload of a type that the translator does not know. It is counted, and skipped."""


class Translator(msgspec.Struct):
    """Reads one transcript. Its fields are all that it remembers between lines, so that they can be cached."""

    path: str

    def feed(self, line: JSONObject) -> Iterable[Event]:
        """Raw events, each with a stable id. It may give an id again, to add to that event."""
        raise NotImplementedError


class Delivery(NamedTuple):
    """One hook payload, and what the board's own hook saw beside it."""

    payload: JSONObject
    at: float
    context: Mapping[str, str]

    @property
    def key(self) -> str:
        """The same for a payload that arrives twice, once live and once from the spool."""
        return f"{self.at:.6f}"


class Known(Protocol):
    """What the board already holds."""

    def session(self, session_id: str) -> Session | None: ...

    def event(self, session_id: str, event_id: str) -> Event | None: ...

    def family(self, session_id: str) -> list[Session]:
        """The session, then its subagents at every depth."""

    def cleaned(self, event: Event) -> Event: ...


class Sighting(NamedTuple):
    """An agent's own word that a process runs a session."""

    session_id: str
    pid: int
    seen: float
    namespace: str | None
    state: State | None


class Source(NamedTuple):
    name: str
    title: str
    folders: Callable[[], list[Path]]
    """Where its transcripts lie, at any depth."""
    recognises: Callable[[JSONObject], bool]
    """Whether a line can only be from one of its transcripts."""
    translator: type[Translator]
    hook_translator: Callable[[Known], Callable[[Delivery], Iterable[Event]]]
    sightings: Callable[[], list[Sighting]] = list
    is_transcript: Callable[[str], bool] = lambda path: path.endswith(".jsonl")
    """Which of the files in its folders to read."""
    side_files: Callable[[], list[Path]] = list
    """More files for its translator. They are polled, since their folder is too busy to watch."""


def text_key(text: str) -> str:
    """The same for a hook's and a transcript's copy of a text, though the spool has masked one of them."""
    return hashlib.blake2b(" ".join(_built_in_mask(text).split()).encode(), digest_size=6).hexdigest()


def as_object(value: Any) -> JSONObject:
    return value if type(value) is dict else {}


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_objects(value: Any) -> list[JSONObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None
