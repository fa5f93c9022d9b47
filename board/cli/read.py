"""`board ls`, `board status`, `board show`, `board tail` and `board export`."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from board.cli import suggestions, terminal
from board.cli.api import MAX_PAGE, Api, Query, Unreachable, find_session, session_path
from board.cli.locating import board_api, board_or_files
from board.cli.options import filter_options, home_option, json_option
from board.cli.status_bar import print_status
from board.cli.terminal import plain_line
from board.model.text import plain_request
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.replies import EventList, SessionList
    from board.model.event import Event
    from board.queries.results.rows import Row

_SHORT_ID_LENGTH = 13
_LEAST_WHAT_WIDTH = 10


@click.command()
@filter_options
@click.option("-n", "--limit", type=click.IntRange(1), default=30, show_default=True, help="At most this many.")
@click.option("-w", "--watch", is_flag=True, help="Show the live board: who needs you, who works, what is done.")
@json_option
@home_option
def ls(home: Home, limit: int, watch: bool, as_json: bool, **filters: object) -> None:
    """List sessions, latest activity first."""
    if watch and as_json:
        raise click.UsageError("give --watch or --json, not both; `board tail --json` follows the rows as JSON")
    if watch:
        from board.cli.watch import watch_board  # imports rich

        watch_board(home, limit, filters)
        return
    with board_or_files(home) as api:
        listing: SessionList = api.get("/api/sessions", limit=min(limit, MAX_PAGE), **filters)
        while listing["next"] and (wanted := limit - len(listing["sessions"])):
            more: SessionList = api.get("/api/sessions", limit=min(wanted, MAX_PAGE), cursor=listing["next"], **filters)
            listing = more | {"sessions": listing["sessions"] + more["sessions"]}
    unread, is_whole = _unread_deliveries(api, home), listing.get("caughtUp", True)
    if as_json:
        terminal.echo_json({**listing, "unread": unread} if unread else listing)
    elif listing["sessions"]:
        _print_table(listing["sessions"], is_stale=unread > 0)
        if listing["next"]:
            click.echo(f"{len(listing['sessions']):,} of {listing['total']:,}; --limit shows more.")
    elif is_whole:
        click.echo("No session matches." if any(filters.values()) else "No sessions yet. Try: board post -s demo hello")
    if not is_whole:
        click.echo("The board is still importing, or its disk is full, so sessions may be missing.", err=True)
    for problem in listing.get("problems", ()):
        click.secho(plain_line(problem), fg="red", err=True)
    _warn_if_stale(api, listing["sessions"], unread)


@click.command()
@json_option
@home_option
def status(home: Home, as_json: bool) -> None:
    """Print one line for a status bar: who waits, works or is unseen, and today's cost."""
    sys.exit(print_status(str(home.root), as_json))  # `board/__main__.py` takes a shorter way where it can


def _unread_deliveries(api: Api, home: Home) -> int:
    """How many hook payloads and batches wait in the spool for a daemon that is down."""
    return sum(path.suffix in (".hook", ".events") for path in home.spool.glob("[!.]*")) if api.is_offline else 0


def _warn_if_stale(api: Api, rows: "list[Row]", unread: int) -> None:
    if unread:
        spool = f"the spool is unread ({unread:,} waiting)"
        click.echo(f"The board is down and {spool}, so any status may be out of date. Run `board serve`.", err=True)
    elif api.is_offline and any(row["status"] in ("waiting", "working", "idle") for row in rows):
        click.echo("The board is down, so each status is only the last one that it stored.", err=True)


def _print_table(rows: "list[Row]", *, is_stale: bool) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 1000)
    table = Table(box=None, pad_edge=False, header_style="dim")
    prefixes = Counter(row["id"][:_SHORT_ID_LENGTH] for row in rows)
    cells = [_cells(row, prefixes[row["id"][:_SHORT_ID_LENGTH]] == 1) for row in rows]
    for row in cells if is_stale else ():
        row["STATUS"] += "?"
    # All but the last column keep their width, and the last gets the rest of the terminal's width.
    widths = {heading: max(len(heading), *(len(row[heading]) for row in cells)) + 2 for heading in list(cells[0])[:-1]}
    for heading in ("OWNER", "TICKET", "TAGS", "OUTCOME", "TESTS"):
        if not any(row[heading] for row in cells):
            del widths[heading]
    for heading in ("MODEL", "TESTS", "TAGS", "TICKET"):
        if sum(widths.values()) + _LEAST_WHAT_WIDTH > console.width:
            widths.pop(heading, None)
    for heading in widths:
        table.add_column(heading, no_wrap=True)
    table.add_column("WHAT", no_wrap=True, max_width=max(_LEAST_WHAT_WIDTH, console.width - sum(widths.values())))
    for row in cells:
        colours = {heading: terminal.STATUS_COLOURS.get(row[heading], "") for heading in ("STATUS", "OUTCOME", "TESTS")}
        table.add_row(*(Text(row[heading], colours.get(heading, "")) for heading in (*widths, "WHAT")))
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cells(row: "Row", is_prefix_unique: bool) -> dict[str, str]:
    hold_up = next((warning["text"] for warning in row["warnings"] if warning["kind"] == "heldUp"), None)
    now = plain_request(row["waitingFor"]) or hold_up or row["running"] or terminal.asks(row)
    tags = plain_line(",".join(row.get("tags", ())))
    return {
        "ID": plain_line(row["id"][:_SHORT_ID_LENGTH] if is_prefix_unique and len(row["id"]) > 16 else row["id"]),
        "STATUS": row["status"],
        "WHO": plain_line(row["label"])[:24],
        "OWNER": plain_line(row.get("owner"))[:20],
        "MODEL": plain_line(row["chip"])[:20],
        "PROJECT": plain_line(row["project"])[:32],
        "TICKET": plain_line(row.get("ticket")),
        "TAGS": tags if len(tags) <= 32 else f"{tags[:31]}…",
        "LAST": terminal.ago(row["last"]),
        "OUTCOME": row.get("outcome") or "",  # a daemon of an earlier release sends neither
        "TESTS": row.get("tests") or "",
        "WHAT": plain_line(now or row["title"] or row["lastSummary"]),
    }


@click.command()
@click.argument("session", shell_complete=suggestions.sessions)
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=200, show_default=True, help="The last this many events."
)
@click.option("--full", is_flag=True, help="Also print each event's text, diff and output.")
@json_option
@home_option
def show(home: Home, session: str, limit: int, full: bool, as_json: bool) -> None:
    """Print one session and its timeline. The start of its id is enough."""
    with board_or_files(home) as api:
        row = find_session(api, session)
        path = f"{session_path(row['id'])}/events"
        page: EventList = api.get(path, limit=min(limit, MAX_PAGE))
        while page["offset"] and (wanted := limit - len(page["events"])):
            earlier: EventList = api.get(path, limit=min(wanted, MAX_PAGE), before=page["offset"])
            page |= {"events": earlier["events"] + page["events"], "offset": earlier["offset"]}
    _warn_if_stale(api, [row], _unread_deliveries(api, home))
    if as_json:
        terminal.echo_json({"session": row, **page})
        return
    click.echo(terminal.row_line(row))
    facts = {"id": row["id"], "title": row["title"], "task": row["task"], "cwd": row["cwd"], "branch": row["branch"]}
    facts |= {"ticket": row.get("ticket"), "tags": ", ".join(row.get("tags", ()))}
    facts |= {"parent": row["parent"], "tests": row.get("tests"), "cost": terminal.cost_of(row)}
    facts |= {"owner": row.get("owner"), "host": row["host"], "question": row.get("question")}
    for name, value in [*facts.items(), *(("warning", warning["text"]) for warning in row["warnings"])]:
        if value:
            click.echo(f"{name:8} {plain_line(value)}")
    click.echo(f"\n({page['offset']:,} earlier events; --limit shows more)" if page["offset"] else "")
    for event in page["events"]:
        click.echo(terminal.event_lines(event, with_body=full))


@click.command()
@click.argument("session", required=False, shell_complete=suggestions.sessions)
@click.option(
    "-n", "--limit", type=click.IntRange(0, MAX_PAGE), default=10, show_default=True, help="Earlier events first."
)
@click.option("--full", is_flag=True, help="Also print each event's text, diff and output.")
@json_option
@home_option
def tail(home: Home, session: str | None, limit: int, full: bool, as_json: bool) -> None:
    """Follow one session's events, or with no SESSION, every row as it changes. Carries on after a restart."""
    api = board_api(home)
    api.get("/healthz")
    with contextlib.suppress(KeyboardInterrupt):
        if session is None:
            _follow_rows(api, as_json)
        for event in _follow_events(api, find_session(api, session or "")["id"], limit):
            if as_json:
                terminal.echo_json(event, indent=None)
            else:
                click.echo(terminal.event_lines(event, with_body=full))


def _follow_rows(api: Api, as_json: bool) -> None:
    shown: dict[str, str] = {}
    for name, _, row in _frames_with_reconnect(api, dict):
        if name == "session" and as_json:
            terminal.echo_json(row, indent=None)
        elif name == "session" and shown.get(row["id"]) != (line := terminal.row_line(row)):
            shown[row["id"]] = line
            click.echo(f"{click.style(time.strftime('%H:%M:%S'), dim=True)}  {line}")


def _follow_events(api: Api, session_id: str, earlier: int) -> "Iterator[Event]":
    page: EventList = api.get(f"{session_path(session_id)}/events", limit=max(1, earlier))
    yield from page["events"] if earlier else ()
    query: dict[str, str | None] = {"session": session_id, "after": page["cursor"]}
    for name, cursor, event in _frames_with_reconnect(api, lambda: query):
        query["after"] = cursor
        if name == "event":
            yield event
        else:
            click.echo("The log was replaced. Following it from its end.", err=True)


def _frames_with_reconnect(api: Api, query: Callable[[], Query]) -> Iterator[tuple[str, str | None, Any]]:
    is_connected = True
    while True:
        with contextlib.suppress(Unreachable):
            for frame in api.frames("/api/stream", query()):
                is_connected = True
                yield frame
        if is_connected:
            click.echo("The board is down. Waiting for it.", err=True)
        is_connected = False
        time.sleep(0.5)


@click.command()
@click.argument("session", shell_complete=suggestions.sessions)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["md", "jsonl"]),
    help="Markdown to read, or JSON Lines for `board import`.  [default: as FILE ends, else md]",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it here.")
@home_option
def export(home: Home, session: str, form: str | None, output: Path | None) -> None:
    """Print a session with its subagents. The start of its id is enough."""
    form = form or ("jsonl" if output and output.suffix == ".jsonl" else "md")
    with board_or_files(home) as api:
        content = api.download(f"{session_path(find_session(api, session)['id'])}/export", format=form)
    if output is None:
        return click.echo(content, nl=False)
    try:
        with open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise click.ClickException(f"cannot write {output}: {error.strerror}") from None
    return None
