"""The interface and the building blocks for an agent that appends to JSON Lines files.

`receivers/tail` reads the files and stores the events.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from board.agents.shared.project import project_facts
from board.model.event import JSONObject, RawEvent, RawFacts, only
from board.model.event_ids import millisecond_of, transcript_id
from board.model.revision import Rank, merge

_MOST_MILLISECONDS_COUNTED = 16
_RANK = int(Rank.TRANSCRIPT)


class NotUnderstood(Exception):
    """A line or hook payload of a type that the parser does not know. It is skipped, and counted in `board doctor`."""


class LineParser(msgspec.Struct):
    """Parses one transcript. Whatever a parser remembers between lines must be in its fields, which are saved."""

    path: str

    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(dict)
    """A parser may decode into a struct, which is faster. A line that does not fit is still fed as a dictionary."""

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        """Returns the line's events, each with a stable id. An event that repeats an id adds to the earlier event.

        The events are cleaned only after more lines have been fed, so the parser must not change them afterwards.
        """
        raise NotImplementedError


class Transcripts(NamedTuple):
    """Says where an agent's transcripts are, and which parser reads them."""

    folders: Callable[[], list[Path]]
    """The folders that hold the transcripts, at any depth."""
    recognises: Callable[[JSONObject], bool]
    """Whether a line can only come from this agent. `board import` uses this to tell a file's format."""
    parser: type[LineParser]
    is_transcript: Callable[[str], bool] = lambda path: path.endswith(".jsonl")
    """Chooses the files to read, by their path."""
    side_files: Callable[[], list[Path]] = list
    """More files for the parser. They are polled, because their folder is too busy to watch."""


class EventBuilder(msgspec.Struct):
    """Adds the session, time, rank and context to the events that a parser finds for one session."""

    session: str
    agent_id: str = ""
    """Empty unless the session is a subagent's."""
    parent: str = ""
    context: RawEvent = {}
    """The fields that describe the whole session, such as its folder, model and title."""
    unsent_context: RawEvent = {}
    """The part of the context that no event has carried yet."""
    has_custom_title: bool = False
    last_ts: float = 0
    last_id: str = ""
    last_rank: int = 0
    stem_counts: dict[int, dict[str, int]] = {}
    """How often each stem was used in each of the last few milliseconds seen. Lines are not always in time order."""

    @property
    def cwd(self) -> str:
        return self.context.get("cwd") or ""

    def update_context(self, values: RawEvent) -> None:
        """Empty values are ignored. The next event carries the values that changed."""
        if names := [name for name, value in values.items() if value and self.context.get(name) != value]:
            changed = only(values, names)
            self.context, self.unsent_context = self.context | changed, self.unsent_context | changed

    def set_folder(self, cwd: str) -> None:
        """Only the first folder counts, because a session's folder is the one that it started in."""
        if cwd and "cwd" not in self.context:
            self.update_context({"cwd": cwd, "facts": project_facts(cwd)})

    def set_title(self, title: str, *, by_person: bool) -> Iterator[RawEvent]:
        """A title's line has no time, so the title is added to the previous event, or else to the next."""
        if by_person or not self.has_custom_title:
            self.has_custom_title = by_person
            self.update_context({"title": title})
        if self.last_id and "title" in self.unsent_context:
            revision: RawEvent = {"session": self.session, "id": self.last_id, "facts": {"rank": self.last_rank}}
            yield revision | {"title": self.unsent_context.pop("title")}

    def with_id(self, stem: str, ts: float, event: RawEvent) -> RawEvent:
        """Sets the id and time of an event to which the agent gives no id. `stem` says what the event is.

        The id does not depend on earlier lines, so it stays the same when the file is cut or the session has two files.
        """
        counts = self.stem_counts.setdefault(millisecond_of(ts), {})
        counts[stem] = nth = counts.get(stem, 0) + 1
        if len(self.stem_counts) > _MOST_MILLISECONDS_COUNTED:
            del self.stem_counts[next(iter(self.stem_counts))]
        return {**event, "id": transcript_id(stem, ts, nth), "ts": ts}

    def complete(self, events: Iterable[RawEvent], ts: float) -> Iterator[RawEvent]:
        """Completes the events of one line. An event that names its session is passed on unchanged."""
        self.last_ts = ts
        for event in events:
            yield event if "session" in event else self._completed(event, ts)

    def _completed(self, event: RawEvent, ts: float) -> RawEvent:
        facts: RawFacts = {"rank": _RANK, **event["facts"]} if "facts" in event else {"rank": _RANK}
        event = {"facts": facts, **event, "session": self.session}
        event["facts"] = facts
        if "kind" not in event:
            return event
        # Every prompt repeats the whole context, so the later part of a session is complete without the earlier.
        context = self.context if event["kind"] == "prompt" and not self.agent_id else self.unsent_context
        self.last_id, self.last_rank = event["id"], facts["rank"]
        if "ts" not in event:
            event["ts"] = ts
        self.unsent_context = {}
        return merge(context, event) if context else event
