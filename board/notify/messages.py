"""Words a happening for a person. An agent's words are masked, cut, and kept from acting as markup or a mention."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from board.agents.catalog import source_title
from board.model.event import JSONObject
from board.model.masking import Masker
from board.model.text import plain, plain_request
from board.notify.happenings import CROSSINGS, Happening
from board.queries.results.rows import Row
from board.system.notify_settings import Notify

_HEADINGS = {
    "waiting": "Needs you",
    "failed": "Failed",
    "died": "Died",
    "done": "Done",
    "warning": "Warning",
    "budget": "Over budget",
    "limit": "Plan limit",
}
_LEAD_INS = {"waiting": "Request: ", "failed": "Error: ", "died": "Last step: ", "done": "Answer: "}
_FIELDS_WITHOUT_DETAIL = frozenset(
    "id label agentId agentName agentModel chip status outcome count started last lastKind parent source host project"
    " branch tests files usage cost unpriced approximate withSubagents context tags ticket owner".split()
)
"""This is an allow-list, so that a new field of a row cannot leak a command or a prompt."""

_NAME_BYTES = 80
_TITLE_BYTES = 120
_WHAT_BYTES = 320
_JOINED_BYTES = 1800
"""Discord takes 2,000 characters, and ntfy 4,096 bytes."""

_LOOK_ALIKES = {"*": "∗", "`": "ˋ", "~": "∼", "_": "ˍ", "<": "˂"}
_MARKUP = re.compile(r"[*`~]|<(?! )|(?<![^\W_])_|_(?![^\W_])")
_ACTIVE_PAIR = re.compile(r"@(?=\S)|\](?=[(\[:])|\|(?=\|)|&(?=#|\w+;)")
_ZERO_WIDTH_SPACE = "\u200b"


class Facts(NamedTuple):
    """What a message is made from. It is gathered when the message is sent, and never stored."""

    happening: Happening
    row: Row | None
    root: Row | None
    """The session that a subagent works for. None for any other session."""
    what: str
    """The request, error, answer, warning or crossing."""
    link: str


class Message(NamedTuple):
    id: str
    type: str
    heading: str
    """The board's own words, and never an agent's."""
    body: str
    link: str
    session: JSONObject | None = None

    def payload(self) -> JSONObject:
        """What a webhook or a command gets."""
        text = f"{self.heading}: {self.body}"
        return {"id": self.id, "type": self.type, "text": text, "link": self.link, "session": self.session}


def compose(message_id: str, facts: Facts, settings: Notify, masker: Masker, *, is_reminder: bool) -> Message:
    def words(text: str | None, most_bytes: int = _NAME_BYTES) -> str:
        line = _cut(masker.text(" ".join(plain(text).split())), most_bytes)
        return defused(line) if settings.url or settings.webhook else line

    happening, row, root = facts.happening, facts.row, facts.root
    what = words(plain_request(facts.what) if happening.type == "waiting" else facts.what, _WHAT_BYTES)
    if not settings.detail and happening.type not in CROSSINGS:
        what = str(happening.key) if happening.type == "warning" else ""
    lines = [what] if happening.type in CROSSINGS else []
    if row:
        place = root or row
        who = [
            words(row["label"]),
            row["source"] and f"({words(source_title(row['source']))})",
            root and f"under {words(root['label'])}",
            (project := row["project"] or place["project"]) and f"in {words(project)}",
            (branch := row["branch"] or place["branch"]) and f"on {words(branch)}",
            row["owner"] and f"from {words(row['host'])}",
        ]
        lines.append(f"{' '.join(filter(None, who))}, {_when(happening)}")
        if what and happening.type not in CROSSINGS:
            lines.append(_LEAD_INS.get(happening.type, "Warning: ") + what)
        if settings.detail and place["title"]:
            lines.append(f"Session: {words(place['title'], _TITLE_BYTES)}")
    heading = "Still needs you" if is_reminder else _HEADINGS[happening.type]
    shown = row and (dict(row) if settings.detail else _without_detail(row))
    return Message(message_id, happening.type, heading, "\n".join(lines), facts.link, shown)


def joined(messages: Sequence[Message], total: int, board_link: str) -> Message:
    """One message for a burst of `total` happenings. It lists as many of the first as fit."""
    if total == 1:
        return messages[0]
    parts: list[str] = []
    for message in messages:
        part = f"{message.heading}: {message.body}\n{message.link}"
        if parts and len("\n\n".join([*parts, part]).encode()) > _JOINED_BYTES:
            break
        parts.append(part)
    if total > len(parts):
        parts.append(f"And {total - len(parts):,} more.")
    return Message(messages[0].id, messages[0].type, f"{total:,} notifications", "\n\n".join(parts), board_link)


def defused(text: str) -> str:
    """Text that reads the same, but that no chat service takes for a mention, a labelled link, a tag or emphasis.

    The services have no escape in common, and several render Markdown in what Apprise sends as plain text.
    """
    return _ACTIVE_PAIR.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", _MARKUP.sub(lambda mark: _LOOK_ALIKES[mark[0]], text))


def _without_detail(row: Row) -> JSONObject:
    shown = {name: value if name in _FIELDS_WITHOUT_DETAIL else None for name, value in row.items()}
    return shown | {"warnings": [{"kind": warning["kind"], "text": ""} for warning in row["warnings"]]}


def _when(happening: Happening) -> str:
    at = time.localtime(happening.at)
    clock = time.strftime("%H:%M" if at[:3] == time.localtime()[:3] else "%b %d %H:%M", at)
    word = {"waiting": "since", "warning": "last active at"}.get(happening.type, "at")
    return f"{word} {clock}"


def _cut(text: str, most_bytes: int) -> str:
    data = text.encode()
    return text if len(data) <= most_bytes else data[: most_bytes - 3].decode(errors="ignore") + "…"
