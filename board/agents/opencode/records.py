"""A session as OpenCode describes it. The database, the older JSON files and the plugin all give these shapes."""

from typing import NamedTuple

from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.read_only import Unreadable
from board.model.event import JSONObject

SOURCE_NAME = "opencode"


class Message(NamedTuple):
    """A prompt, or one request to the model with the tool calls that it led to."""

    info: JSONObject
    parts: list[JSONObject]

    @property
    def id(self) -> str:
        return as_text(self.info.get("id"))

    @property
    def is_user(self) -> bool:
        return self.info.get("role") == "user"

    @property
    def is_summary(self) -> bool:
        """Whether it is the reply that compacts the conversation. A prompt's `summary` is an object of diffs."""
        return self.info.get("summary") is True

    @property
    def created(self) -> float:
        return time_of(self.info, "created") or 0

    @property
    def completed(self) -> float | None:
        return time_of(self.info, "completed")

    @property
    def model(self) -> str:
        return as_text(self.info.get("modelID") or as_object(self.info.get("model")).get("modelID"))

    def parts_of(self, kind: str) -> list[JSONObject]:
        return [part for part in self.parts if part.get("type") == kind]


class StoredSession(NamedTuple):
    info: JSONObject
    messages: list[Message]
    """Oldest first."""
    damage: Unreadable | None = None
    """Set if a message or a part had to be left out."""


def time_of(record: JSONObject, name: str) -> float | None:
    """One of the record's times, in epoch seconds."""
    milliseconds = as_number(as_object(record.get("time")).get(name))
    return milliseconds / 1000 if milliseconds and milliseconds < 1e13 else None


def in_order(messages: list[Message]) -> list[Message]:
    """Ids alone are not enough, because the clock in them wraps around every two years."""
    return sorted(messages, key=lambda message: (message.created, message.id))


def event_id(word: str, row_id: str) -> str:
    """The id of an event that comes from the message or part with the id `row_id`."""
    return f"{SOURCE_NAME}-{word}-{row_id}"


def row_id_of(stored_id: str) -> str:
    return stored_id.split("-", 2)[-1]
