"""Adds and removes members of a JSON text in place. Parsing and dumping would reformat the user's file."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

Step = str | int

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+")|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+")|,(?=\s*+[]}])')


@dataclass(frozen=True)
class Member:
    """The position in the text of an array's item, or of an object's key and value."""

    step: Step
    start: int
    value_start: int
    end: int


@dataclass(frozen=True)
class Container:
    """An object or array, by the positions of its two brackets."""

    opening: int
    closing: int
    members: list[Member]

    def index(self, step: Step) -> int:
        # Where a key is repeated, JSON parsers take the last value.
        return max(index for index, member in enumerate(self.members) if member.step == step)


def without_comments(text: str) -> str:
    """Replaces comments with spaces, so that everything else keeps its position."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def as_plain_json(text: str) -> str:
    """Also replaces each comma that follows a container's last member."""
    return _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or " ", without_comments(text))


def is_blank(text: str, path: Sequence[Step]) -> bool:
    """Whether the container at `path` holds neither a member nor a comment."""
    container = _find(text, path)
    return not text[container.opening + 1 : container.closing].strip()


def append(text: str, path: Sequence[Step], value: object, key: str | None = None) -> str:
    """Adds a last member to the container at `path`, laid out like the rest of the text."""
    container = _find(text, path)
    indented = re.search(r'\n([ \t]+)"', text)
    unit = indented[1] if indented else "  "
    on_one_line = "\n" not in text.strip() and bool(_find(text, ()).members)
    newline = "" if on_one_line else "\r\n" if "\r\n" in text else "\n"
    outer, inner = (newline and newline + unit * depth for depth in (len(path), len(path) + 1))
    member = json.dumps(value, indent=None if on_one_line else unit).replace("\n", inner)
    if key is not None:
        member = f"{json.dumps(key)}: {member}"
    if not container.members:
        comments = text[container.opening + 1 : container.closing]
        return (
            text[: container.opening + 1]
            + inner
            + member
            + (comments if comments.strip() else outer)
            + text[container.closing :]
        )
    end = container.members[-1].end
    return f"{text[:end]},{inner}{member}{text[end:]}"


def remove(text: str, path: Sequence[Step]) -> str:
    """Removes the member at `path`, with its comma and the space before it. Comments beside it stay."""
    container = _find(text, path[:-1])
    members, index = container.members, container.index(path[-1])
    member = members[index]
    if len(members) == 1:
        start, end = container.opening + 1, container.closing
    elif index == 0:
        start, end = member.start, members[1].start
    else:
        start, end = members[index - 1].end, member.end
    before, after = (_comments_in(gap) for gap in (text[start : member.start], text[member.end : end]))
    return text[:start] + before + after + text[end:]


def _comments_in(gap: str) -> str:
    """The text between two members without its comma, or nothing if it holds no comment."""
    comma = without_comments(gap).find(",")
    rest = gap if comma < 0 else gap[:comma] + gap[comma + 1 :]
    return rest if rest.strip() else ""


def value_at(text: str, path: Sequence[Step]) -> str:
    """The value at `path`, as the text spells it."""
    member = _member(text, path)
    return text[member.value_start : member.end]


def replace(text: str, path: Sequence[Step], value_text: str) -> str:
    member = _member(text, path)
    return text[: member.value_start] + value_text + text[member.end :]


def _member(text: str, path: Sequence[Step]) -> Member:
    container = _find(text, path[:-1])
    return container.members[container.index(path[-1])]


def _find(text: str, path: Sequence[Step]) -> Container:
    text = as_plain_json(text)
    container = _read(text, _skip(text, 0))
    for step in path:
        container = _read(text, container.members[container.index(step)].value_start)
    return container


def _read(text: str, opening: int) -> Container:
    decode = json.JSONDecoder().raw_decode
    members: list[Member] = []
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        step: Step = len(members)
        value_start = position
        if text[opening] == "{":
            step, key_end = decode(text, position)
            value_start = _skip(text, key_end)
        _, end = decode(text, value_start)
        members.append(Member(step, position, value_start, end))
        position = _skip(text, end)
    return Container(opening, position, members)


def _skip(text: str, position: int) -> int:
    """Skips space, punctuation and a byte order mark. The text is known to be valid."""
    while text[position] in " \t\r\n,:\ufeff":
        position += 1
    return position
