"""The list of tools, and the three that only page through one route."""

from collections.abc import Callable
from typing import Any, NamedTuple

from board.cli.mcp.arguments import (
    Arguments,
    FileArguments,
    ListArguments,
    ReportArguments,
    SearchArguments,
    SessionArguments,
    UsageArguments,
    offset_in,
)
from board.cli.mcp.files import file_activity
from board.cli.mcp.replies import Reply, when
from board.cli.mcp.search import search
from board.cli.mcp.session import add_work, get_session
from board.cli.replies import SessionList, UsageReply
from board.cli.terminal import cost_of
from board.model.text import counted
from board.queries.results.report import Report
from board.queries.results.usage import UsageTotals

_STATUS_FILTERS = {"any": None, "live": "waiting,working,idle"}


def _list_sessions(reply: Reply, arguments: ListArguments) -> None:
    listing: SessionList = reply.get(
        "/api/sessions",
        limit=arguments.limit,
        cursor=arguments.cursor,
        status=_STATUS_FILTERS.get(arguments.status, arguments.status),
        outcome=None if arguments.outcome == "any" else arguments.outcome,
        **arguments.filters(),
    )
    reply.add(f"{counted(listing['total'], 'session')} in all, latest activity first.")
    for row in listing["sessions"]:
        reply.add(reply.heading(row))
        reply.add(reply.facts(row), indent=True)
    reply.more(listing["next"])


def _usage(reply: Reply, arguments: UsageArguments) -> None:
    start = offset_in(arguments.cursor)
    usage: UsageReply = reply.get("/api/usage", by=arguments.by, **arguments.filters())
    rows, end = usage["rows"], start + arguments.limit
    rows.sort(key=lambda row: (row["key"] or "",) if arguments.by == "day" else (row["cost"] or 0,), reverse=True)
    reply.add("Cost is an estimate at list prices. Tokens are input/output/cache read/cache write.")
    reply.add("Total:", _figures(usage["total"]))
    for row in rows[start:end]:
        if arguments.by == "session" and row["key"]:
            reply.add(f"{reply.name(row['key'], row.get('title') or row.get('label'))}:", _figures(row))
        else:
            reply.add(f"{reply.labelled(arguments.by, row['key']) or f'no {arguments.by}'}:", _figures(row))
    reply.more(end if end < len(rows) else None)


def _figures(totals: UsageTotals) -> str:
    tokens = f"{totals['input']}/{totals['output']}/{totals['cacheRead']}/{totals['cacheWrite']} tokens"
    waited = f"waited {totals['waited'] / 60:.0f} min on the user" if totals["waited"] >= 60 else ""
    return ", ".join(filter(None, (cost_of(totals), counted(totals["requests"], "request"), tokens, waited)))


def _report(reply: Reply, arguments: ReportArguments) -> None:
    start = offset_in(arguments.cursor)
    report: Report = reply.get("/api/report", by=arguments.by, **arguments.filters())
    listed = [(group, work) for group in report["groups"] for work in group["sessions"]]
    totals = ", ".join(filter(None, (counted(report["sessions"], "session"), cost_of(report))))
    reply.add(f"From {when(report['since'])} to {when(report['until'])}: {totals}.")
    shown, end = None, start + arguments.limit
    for group, work in listed[start:end]:
        if group is not shown:
            shown = group
            reply.add("##", reply.labelled(group["kind"], group["key"]) or f"no {group['kind']}", cost_of(group))
        reply.add(reply.name(work["id"], work["title"] or work["headline"]))
        facts = (
            work["outcome"] and f"last turn {work['outcome']}",
            work["tests"] and f"tests {work['tests']}",
            cost_of(work),
            work["followUp"] and f"needs follow-up: {' '.join(work['followUp'])}",
        )
        reply.add(", ".join(str(fact) for fact in facts if fact), indent=True)
        add_work(reply, work)
    if report["more"]:
        reply.add(f"{counted(report['more'], 'more session')} cannot be listed. Choose a shorter period or a project.")
    reply.more(end if end < len(listed) else None)


class Tool(NamedTuple):
    """One tool. Its description tells a model when to use it."""

    arguments: type[Arguments]
    write: Callable[[Reply, Any], None]
    description: str


TOOLS = {
    "search": Tool(
        SearchArguments,
        search,
        "Search all agents' sessions: prompts, answers, commands, output and diffs. Use it to learn whether an error "
        "has been seen and how it was fixed, or whether something was tried or decided before. Paste an error as it "
        'is, or give words that must all occur in one event. Also takes "a phrase", prefix*, file:src/cart.py for '
        "edits, kind:prompt, and a commit's hash. Lists sessions, latest match first.",
    ),
    "list_sessions": Tool(
        ListArguments,
        _list_sessions,
        "List sessions with their status, outcome and test verdict, latest first. Use status=live to see which other "
        "agents are running now, or the filters to find earlier work on a project, branch or ticket.",
    ),
    "get_session": Tool(
        SessionArguments,
        get_session,
        "Read one session: what it was asked, answered, changed and committed, and its last events. Use it after "
        "search or file_activity, with around=NUMBER to see what led to an event and what followed, or with "
        "event=NUMBER for that event's whole output or diff.",
    ),
    "file_activity": Tool(
        FileArguments,
        file_activity,
        "Who is editing a file now, and what earlier sessions did to it. Use it before you change a file that another "
        "agent may be working on, when a file has changed unexpectedly, or to learn why it is as it is. Lists live "
        "sessions first, and tells the very same file from its copy in another git worktree.",
    ),
    "usage": Tool(
        UsageArguments,
        _usage,
        "Tokens and estimated cost, over all time unless since is given. Use it when asked what work has cost.",
    ),
    "report": Tool(
        ReportArguments,
        _report,
        "What came of a period's work, today by default: each session's request, answer, outcome, tests, files and "
        "commits, and what needs follow-up. Use it for a stand-up, or to pick up where earlier work stopped.",
    ),
}
