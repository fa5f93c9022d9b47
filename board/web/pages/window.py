"""The part of a timeline that a page holds: a fixed number of events, at the end or around the reader."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from board.model.event_codes import KINDS, TOOK_EFFECT, Result, code_filter
from board.store.log import SessionLog

WINDOW = 200

_SHORTEST_RUN = 3
_LOOKING = ("read", "search", "web")
_KINDS_SHOWN = {
    "messages": ("prompt", "message", "report", "thinking"),
    "edits": ("edit",),
    "commands": ("command", "check", "git", "test"),
    "tests": ("test",),
    "reads": _LOOKING,
    "subagents": ("subagent",),
    "waits": ("wait",),
}
FILTERS: Mapping[str, bytes] = {
    "all": code_filter(set(KINDS) - {"usage"}),
    **{name: code_filter(kinds) for name, kinds in _KINDS_SHOWN.items()},
    "other": code_filter(set(KINDS).difference(*_KINDS_SHOWN.values())),
    "failures": code_filter(results=[Result.FAILED]),
}
_FOLDED = code_filter((*_LOOKING, "thinking"), TOOK_EFFECT)


class Entry(NamedTuple):
    seq: int
    version: int
    """The last line that revised it."""
    is_read: bool


class Window(NamedTuple):
    runs: list[list[Entry]]
    """One entry each, but for reads in a row and the thinking between them."""
    earlier: int
    later: int
    counts: dict[str, int]

    @property
    def entries(self) -> list[Entry]:
        return [entry for run in self.runs for entry in run]


def window_of(log: SessionLog, show: str, around: int | None) -> Window:
    timeline = log.timeline()
    codes = timeline.event_index.codes
    masks = {name: codes.translate(table) for name, table in FILTERS.items()}
    counts = {name: int.from_bytes(mask).bit_count() for name, mask in masks.items()}
    mask = masks[show]
    middle = timeline.position(around) if around and timeline.has(around) else len(codes)
    before = list(itertools.islice(_backwards(mask, middle), WINDOW))
    after = list(itertools.islice(_forwards(mask, middle), max(WINDOW // 2, WINDOW - len(before))))
    positions = before[: WINDOW - len(after)][::-1] + after
    runs = []
    for is_folded, group in itertools.groupby(positions, lambda at: show == "all" and _FOLDED[codes[at]]):
        entries = [
            Entry(seq := timeline.order[at], timeline.versions(seq)[-1], masks["reads"][at] == 1) for at in group
        ]
        reads = sum(entry.is_read for entry in entries)
        runs += [entries] if is_folded and reads >= _SHORTEST_RUN else [[entry] for entry in entries]
    later = mask.count(1, positions[-1] + 1) if positions else 0
    return Window(runs, counts[show] - len(positions) - later, later, counts)


def unchanged(log: SessionLog, window: Window, cursor: str, held: Collection[int]) -> set[int]:
    """The events that a page need not be sent again, if at `cursor` it held those from one seq to another."""
    timeline = log.timeline()
    if not held or not all(map(timeline.has, held)) or log.stored_after(cursor, 0) is None:
        return set()
    lines, ends = int(cursor.partition("-")[0]), [timeline.position(seq) for seq in held]
    return {
        entry.seq
        for entry in window.entries
        if entry.version <= lines and min(ends) <= timeline.position(entry.seq) <= max(ends)
    }


def _backwards(mask: bytearray, position: int) -> Iterator[int]:
    while (position := mask.rfind(1, 0, position)) >= 0:
        yield position


def _forwards(mask: bytearray, position: int) -> Iterator[int]:
    while (position := mask.find(1, position)) >= 0:
        yield position
        position += 1
