"""Numbers, paths and raw text as the page words them."""

import re
from typing import Any
from urllib.parse import quote, urlencode

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")
_MARKDOWN_MARKS = re.compile(r"\*\*|`+|(?:^|(?<=\s))#{1,4} ")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms" if seconds > 0 else "0s"
    if seconds < 9.95:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
    return f"{minutes // 60}h {minutes % 60:02}m"


def money(dollars: float) -> str:
    if dollars < 0.005:
        return "<$0.01" if dollars else "no charge"
    return f"${dollars:,.2f}"


def compact(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    if count < 999_500:
        return f"{count / 1000:.0f}k"
    return f"{count / 1e6:.1f}M" if count < 999_950_000 else f"{count / 1e9:.1f}B"


def within(path: str, folder: str | None) -> str:
    """The path as seen from the session's folder."""
    if folder and path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("/", "\\"):
        return path[len(folder) + 1 :]
    return path


def exact(text: str) -> str:
    """Spells out the characters that could hide or reorder part of a command."""
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def output(text: str) -> str:
    """What a terminal would have shown, less its colours."""
    lines = _COLOUR_CODE.sub("", text).strip("\r\n").split("\n")
    return exact("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))


def prose(summary: str) -> str:
    """One line of Markdown, less its marks."""
    return _MARKDOWN_MARKS.sub("", summary)


def link(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{path}?{given}" if given else path


def session_link(session_id: str, rest: str = "", **query: Any) -> str:
    return link(f"/s/{quote(session_id, safe='')}{rest}", **query)
