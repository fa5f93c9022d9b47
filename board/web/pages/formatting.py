"""Formats numbers, paths, summaries and links for the templates."""

import math
import re
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from board.model.text import plain
from board.queries.results.families import Member

_SUBAGENTS_SHOWN = 8
_SPARKLINE_HEIGHT = 18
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


def relative_path(path: str, folder: str | None) -> str:
    """The path relative to the session's folder, if it lies inside that folder."""
    if folder and path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("/", "\\"):
        return path[len(folder) + 1 :]
    return path


def strip_markdown(summary: str) -> str:
    """One line of Markdown without its emphasis, code and heading marks."""
    return _MARKDOWN_MARKS.sub("", plain(summary))


def sparkline_path(counts: Sequence[int]) -> str:
    """An SVG path with a bar for each count. All rows share one square-root scale, so that small counts still show."""
    heights = (min(_SPARKLINE_HEIGHT, round(1 + 3.5 * math.sqrt(count))) if count else 0 for count in counts)
    return "".join(f"M{4 * index + 2} {_SPARKLINE_HEIGHT}v-{height}" for index, height in enumerate(heights) if height)


def split_subagents(busy: list[Member]) -> tuple[list[Member], list[Member]]:
    """The subagents to show, and those to collapse so that the next row stays in view. A waiting one always shows."""
    working = [member for member in busy if member.row["status"] == "working"]
    collapsed = working[max(0, _SUBAGENTS_SHOWN - (len(busy) - len(working))) :]
    collapsed_ids = {member.row["id"] for member in collapsed}
    return [member for member in busy if member.row["id"] not in collapsed_ids], collapsed


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{path}?{given}" if given else path


def session_link(session_id: str, rest: str = "", **query: object) -> str:
    return link(f"/s/{quote(session_id, safe='')}{rest}", **query)
