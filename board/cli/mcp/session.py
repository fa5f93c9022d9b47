"""The `get_session` tool."""

import posixpath
import re

import click
import msgspec

from board.cli.api import session_path
from board.cli.mcp.arguments import SessionArguments, bad_cursor, offset_in
from board.cli.mcp.replies import Reply, quoted, start_of, when
from board.cli.replies import EventList
from board.model.event import Event
from board.model.event_codes import Result, result_of
from board.model.text import counted, terminal_text
from board.queries.results.report import ReportSession
from board.queries.results.rows import Row

_EVENT_PAGE_BYTES = 8000
_SPOKEN = ("prompt", "message", "report")
_RESULT_WORDS = {Result.FAILED: "(failed)", Result.PENDING: "(no result)", Result.STOPPED: "(denied or stopped)"}
_OUTPUT_CHARS = 200
_MOST_LISTED = 8


def get_session(reply: Reply, arguments: SessionArguments) -> None:
    row = reply.find_session(arguments.id)
    reply.add(reply.heading(row))
    if arguments.event is not msgspec.UNSET:
        return _add_whole_event(reply, row, arguments.event, offset_in(arguments.cursor))
    if not arguments.cursor:
        reply.add(reply.facts(row), indent=True)
    if not arguments.cursor and arguments.around is msgspec.UNSET:
        _add_overview(reply, row)
    page = _page(reply, row, arguments)
    start, end = page["offset"], page["offset"] + len(page["events"])
    if page["events"]:
        reply.add(f"Events {start + 1} to {end} of {page['count']}, from {when(page['events'][0]['ts'])}:")
    for event in page["events"]:
        if event["kind"] != "usage":
            _add_event(reply, event)
    reply.add("For one event's whole text, output and diff, call again with event=NUMBER.")
    reply.more(f"before-{start}" if start else None, "Earlier events")
    reply.more(f"from-{end}" if end < page["count"] else None, "Later events")
    return None


def _events(reply: Reply, row: Row, **query: object) -> EventList:
    try:
        page: EventList = reply.get(f"{session_path(row['id'])}/events", **query)
    except click.ClickException as error:
        if "no event with the seq" in error.message:
            raise _no_such_event() from None
        raise
    return page


def _no_such_event() -> click.ClickException:
    return click.ClickException("This session has no event with that number. Take a #number from a reply about it.")


def _page(reply: Reply, row: Row, arguments: SessionArguments) -> EventList:
    limit = arguments.limit
    if not arguments.cursor:
        return _events(reply, row, limit=limit, around=arguments.around or None)
    cursor = re.fullmatch(r"(before|from)-([0-9]{1,12})", arguments.cursor)
    if not cursor:
        raise bad_cursor()
    position = int(cursor[2])
    if cursor[1] == "before":
        return _events(reply, row, limit=limit, before=position)
    page = _events(reply, row, limit=limit, before=position + limit)
    # The last page of a timeline is always full, so it may start before the position.
    return page | {"events": page["events"][position - page["offset"] :], "offset": min(position, page["count"])}


def _add_overview(reply: Reply, row: Row) -> None:
    reply.add(reply.labelled("folder", row["cwd"], 300), reply.labelled("model", row["agentModel"], 80), indent=True)
    report = reply.get("/api/report", session=row["id"], since=0, until=(row["last"] or 0) + 1, by="project")
    for group in report["groups"]:
        for work in group["sessions"]:
            if work["id"] == row["id"]:
                add_work(reply, work)


def add_work(reply: Reply, work: ReportSession) -> None:
    """What a session was asked, and what came of it."""
    for asked in work["asked"]:
        reply.add(reply.labelled("asked", asked, 400), indent=True)
    for label, text in (("answered", work["answer"]), ("error", work["error"]), ("asks the user", work["question"])):
        reply.add(reply.labelled(label, text, 400), indent=True)
    if work["paths"]:
        listed = [reply.masker.text(path) for path in work["paths"][:_MOST_LISTED]]
        folder = posixpath.commonprefix(listed).rpartition("/")[0]
        paths = [reply.quote(path.removeprefix(f"{folder}/" if folder else ""), 150) for path in listed]
        changed = f"changed {counted(work['files'], 'file')} {reply.labelled('in', folder)}".rstrip()
        reply.add(f"{changed}:", *paths, _rest(work["files"], paths), indent=True)
    commits = [reply.quote(f"{(one['sha'] or '')[:9]} {one['subject'] or ''}".strip(), 120) for one in work["commits"]]
    for label, items in (("commits", commits), ("pull requests", [reply.quote(url) for url in work["pullRequests"]])):
        if items:
            reply.add(label, *items[:_MOST_LISTED], _rest(len(items), items[:_MOST_LISTED]), indent=True)


def _rest(total: int, shown: list[str]) -> str:
    return f"and {total - len(shown)} more" if total > len(shown) else ""


def _start_of_line(reply: Reply, event: Event) -> str:
    words = (f"#{event['seq']}", reply.kind(event["kind"]), _RESULT_WORDS.get(result_of(event)))
    return " ".join(filter(None, words))


def _add_event(reply: Reply, event: Event) -> None:
    is_spoken, detail = event["kind"] in _SPOKEN, event.get("detail")
    text = reply.quote(detail or event["summary"], 600) if is_spoken else reply.quote(event["summary"], 160)
    output = ""
    if detail and not is_spoken and result_of(event) is Result.FAILED:
        shown = " ".join(reply.masker.text(terminal_text(detail)).split())
        output = "output " + reply.quote("…" * (len(shown) > _OUTPUT_CHARS) + shown[-_OUTPUT_CHARS:], 2 * _OUTPUT_CHARS)
    reply.add(_start_of_line(reply, event), text, output, indent=True)


def _add_whole_event(reply: Reply, row: Row, seq: int, offset: int) -> None:
    events = _events(reply, row, limit=1, around=seq)["events"]
    if not events or events[0]["seq"] != seq:
        raise _no_such_event()
    [event] = events
    parts = (event.get("cmd"), event.get("facts", {}).get("input"), event.get("diff"), event.get("detail"))
    text = reply.masker.text("\n\n".join(terminal_text(part) for part in parts if part))
    if offset > len(text):
        raise bad_cursor()
    shown = start_of(text[offset:], _EVENT_PAGE_BYTES)
    reply.add(_start_of_line(reply, event), when(event["ts"]), reply.quote(event["summary"], 300))
    reply.add(shown and quoted(shown, _EVENT_PAGE_BYTES))
    reply.more(end if (end := offset + len(shown)) < len(text) else None, "The rest")
