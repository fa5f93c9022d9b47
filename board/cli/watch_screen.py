"""Lays out `board ls --watch`. Every text goes through `plain_line` into a `Text`, which reads no markup."""

import time
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from board.cli.api import Query
from board.cli.terminal import STATUS_COLOURS, ago, asks, cost_of, plain_line
from board.model.text import plain_request

if TYPE_CHECKING:
    from board.cli.replies import BriefFamily, Groups

_HEADINGS = {"blocked": "Needs you", "working": "Working", "done": "Stopped, not yet seen", "earlier": "Earlier"}
_COLOURS = {"blocked": "bold yellow", "working": "bold green", "done": "bold", "earlier": "dim"}
_COLUMNS = {
    # The most cells that a column takes, the narrowest window that shows it, and its style.
    "status": (11, 50, ""),
    "time": (7, 0, ""),
    "who": (20, 0, "bold"),
    "source": (10, 120, "dim"),
    "where": (36, 70, ""),
    "cost": (9, 100, "dim"),
}
_TIME_WIDTH = 7


def heading(groups: "Groups | None", filters: Query, problem: str | None, taken_at: float) -> Text:
    if problem and groups:
        return Text(f"STALE since {time.strftime('%H:%M:%S', time.localtime(taken_at))}: {plain_line(problem)}", "red")
    if groups is None:
        return Text(f"Waiting for the board: {plain_line(problem)}", "red")
    waiting, working = (len(groups["groups"][name]) for name in ("blocked", "working"))
    notes = [f"{groups['blockedElsewhere']} waiting outside this filter"] * bool(groups["blockedElsewhere"])
    notes += ["still reading"] * (not groups["caughtUp"])
    for name, given in filters.items():
        notes += [f"--{name} {value}" for value in (given if isinstance(given, tuple) else [given]) if value]
    counts = f"{waiting} waiting, {working} working, {groups['doneCount']} unseen"
    return Text.assemble((counts, "bold"), (" · " + plain_line(" · ".join([*notes, "q quits"])), "dim"))


def lines(top: Text, groups: "Groups | None", elapsed: float, width: int, height: int, *, is_stale: bool) -> list[Text]:
    """At most `height` lines of at most `width` cells."""
    shown = [top]
    if groups:
        shown += [Text(f"! {plain_line(problem)}", "bold red") for problem in groups.get("problems", ())]
        shown += _group_lines(groups, groups["now"] + elapsed, width, max(0, height - len(shown)))
    for number, line in enumerate(shown):
        line.no_wrap = True
        line.truncate(width, overflow="ellipsis")
        if is_stale and number:
            line.stylize("dim")
    return shown[:height]


def _group_lines(groups: "Groups", now: float, width: int, height: int) -> list[Text]:
    """Rows get one line each unless all current ones fit whole. A group gets the room that those above it leave."""
    families = {name: group[:height] for name, group in groups["groups"].items() if group}
    if not families:
        return [Text(), Text("No sessions to show.", "dim")]
    widths = _column_widths([_cells(family, now) for group in families.values() for family in group][:height], width)

    def rows_of(name: str, *, is_compact: bool) -> list[list[Text]]:
        return [_family_lines(family, now, widths, is_compact=is_compact) for family in families[name]]

    needed = sum(2 + sum(map(len, rows_of(name, is_compact=False))) for name in families if name != "earlier")
    is_compact = needed > height
    shown: list[Text] = []
    for name in families:
        count = groups["doneCount"] if name == "done" else len(groups["groups"][name])
        head = [] if is_compact else [Text()]
        head.append(Text(_HEADINGS[name] + f" ({count})" * (name != "earlier"), _COLOURS[name]))
        room = height - len(shown) - len(head)
        if room < 1:
            break
        rows = rows_of(name, is_compact=is_compact or name == "earlier")
        if count > room:
            rows = rows[: max(1, room - 1)]
        shown += head + [line for row in rows for line in row]
        shown += [Text(f"and {count - len(rows)} more", "dim")] * (count > len(rows))
    return shown


def _column_widths(cells: list[dict[str, str]], width: int) -> dict[str, int]:
    widths = {
        name: min(most, width // 4, max((cell_len(row[name]) for row in cells), default=0))
        for name, (most, narrowest, _) in _COLUMNS.items()
        if width >= narrowest
    }
    # A running clock must not move the columns after it.
    return {name: cells for name, cells in (widths | {"time": _TIME_WIDTH}).items() if cells}


def _cells(family: "BriefFamily", now: float) -> dict[str, str]:
    row, status = family["row"], family["status"]
    spent, seconds = row["withSubagents"], now - family["since"]
    cost = cost_of(spent | {"unpriced": 0}).replace("under ", "<") if spent["cost"] else ""
    when = _clock(seconds) if status in ("waiting", "working") else ago(time.time() - seconds)
    return {
        "status": plain_line(status),
        "time": when.rjust(_TIME_WIDTH),
        "who": plain_line(row["label"]),
        "source": plain_line(row["source"]),
        "where": plain_line(" ".join(filter(None, (row["project"], row["ticket"] or row["branch"])))),
        "cost": f"{cost}+" if cost and spent["unpriced"] else cost,
    }


def _family_lines(family: "BriefFamily", now: float, widths: dict[str, int], *, is_compact: bool) -> list[Text]:
    """Requests and warnings get lines of their own. In a compact row, the request takes the title's place."""
    row, cells, line = family["row"], _cells(family, now), Text()
    for name, width in widths.items():
        cell = Text(cells[name], STATUS_COLOURS.get(cells[name], "") if name == "status" else _COLUMNS[name][2])
        cell.truncate(width, overflow="ellipsis", pad=True)
        line.append_text(cell).append("  ")
    title = plain_line(row["title"] or row["task"])
    waits = [
        plain_line(": ".join(filter(None, (wait["subagent"], plain_request(wait["text"]) or "waits for you"))))
        for wait in family["waits"]
    ]
    if waits:
        line.append_text(Text("; ".join(waits), "yellow") if is_compact else Text(title))
    else:
        line.append("tests failed  " * (row["tests"] == "failed"), "red").append(f"{title}  " if title else "")
        if row["question"]:
            line.append(plain_line(asks(row)), "yellow")
        elif (activity := plain_line(plain_request(family["activity"]))) != title:
            line.append(activity, "dim")
    below = [Text(f"    {wait}", "yellow") for wait in waits]
    below += [Text(f"    ! {plain_line(warning['text'])}", "red") for warning in row["warnings"]]
    return [line] if is_compact else [line, *below]


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
