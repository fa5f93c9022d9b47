"""The interface for an agent that appends to JSON Lines files. `receivers/tail` does the reading and storing."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from board.model.event import JSONObject, RawEvent


class NotUnderstood(Exception):
    """A line or hook payload of a type that the parser does not know. It is skipped, and counted in `board doctor`."""


class LineParser(msgspec.Struct):
    """Parses one transcript. Its fields are all that it remembers between lines, so that they can be saved."""

    path: str

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        """The line's events, each with a stable id. Giving an id again adds to that event."""
        raise NotImplementedError


class Transcripts(NamedTuple):
    folders: Callable[[], list[Path]]
    """Where the transcripts lie, at any depth."""
    recognises: Callable[[JSONObject], bool]
    """Whether a line can only be from one of this agent's transcripts. `board import` asks."""
    parser: type[LineParser]
    is_transcript: Callable[[str], bool] = lambda path: path.endswith(".jsonl")
    """Which of the files in the folders to read."""
    side_files: Callable[[], list[Path]] = list
    """More files for the parser. They are polled, because their folder is too busy to watch."""
