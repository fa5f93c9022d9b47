"""A session as Markdown. An agent's text never becomes markup: it is escaped, or put in a fence it cannot close."""

import re
from datetime import datetime

from board.agents.catalog import source_title
from board.model.event import Event
from board.model.event_codes import Result, result_of
from board.model.jsontext import encode
from board.model.text import escape_controls, plain, plain_request
from board.queries.results.commits import GitWork
from board.queries.results.rows import Incomplete, Row, Spending

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$]")
_TICKS = re.compile(r"`{3,}")
_MESSAGE_KINDS = ("prompt", "message", "report", "thinking")
_TESTS_WORDS = {"stale": "edited after tests", "unknown": "run, but the result is not known"}
_INCOMPLETE_WORDS = {
    "numbersOnly": "its owner shares only numbers",
    "stillCopying": "its events are still being copied",
}


def heading(row: Row, incomplete: Incomplete | None = None) -> str:
    facts = {
        "Who": row["label"],
        "Owner": row["owner"],
        "Incomplete": incomplete and _INCOMPLETE_WORDS[incomplete],
        "Session": row["id"],
        "Subagent of": row["parent"],
        "Model": row["agentModel"],
        "Outcome": row["outcome"],
        "Status": None if row["outcome"] else "went quiet" if row["status"] == "quiet" else row["status"],
        "Asks you": row["question"],
        "Task": row["task"],
        "Ticket": row["ticket"],
        "Tags": ", ".join(row["tags"]),
        "Folder": row["cwd"],
        "Branch": row["branch"],
        "Source": row["source"] and source_title(row["source"]),
        "Tests": _TESTS_WORDS.get(row["tests"], row["tests"])
        if row["tests"]
        else "not tested"
        if row["files"]
        else None,
        "Files changed": f"{row['files']:,}" if row["files"] else None,
    }
    if row["started"]:
        facts["Started"] = f"{datetime.fromtimestamp(row['started']).astimezone():%Y-%m-%d %H:%M %Z}"
    total = row["withSubagents"]
    facts["Tokens"] = _tokens(total)
    if total["cost"]:
        facts["Cost"] = f"{_cost(total)}, an estimate at list prices"
    if total["unpriced"]:
        facts["Unpriced tokens"] = f"{total['unpriced']:,}"
    if (total["usage"], total["cost"]) != (row["usage"], row["cost"]):
        facts["Without its subagents"] = "; ".join(filter(None, (_tokens(row), _cost(row)))) or "nothing"
    listed = "".join(f"- **{name}:** {_inline(value)}\n" for name, value in facts.items() if value)
    return f"# {_inline(row['title'] or row['label'])}\n\n{listed}\n"


def git_sections(git: GitWork) -> str:
    commits = [
        " ".join(filter(None, (f"`{one.sha}`" if one.sha else "(hash not shown)", _inline(one.subject or ""))))
        for one in git.commits
    ]
    lists = {"Commits": commits, "Pull requests": [f"<{one.url}>" for one in git.pull_requests]}
    return "".join(
        f"## {name}\n\n" + "".join(f"- {item}\n" for item in items) + "\n" for name, items in lists.items() if items
    )


def section(event: Event) -> str:
    if event["kind"] == "usage":
        return ""
    result, facts = result_of(event), event.get("facts", {})
    remark = {Result.FAILED: " (failed)", Result.STOPPED: f" ({facts.get('outcome')})"}.get(result, "")
    is_message = event["kind"] in _MESSAGE_KINDS and "detail" in event
    when = f"{datetime.fromtimestamp(event['ts']):%Y-%m-%d %H:%M:%S}"
    level = "##" if event["kind"] == "prompt" else "###"
    parts = [f"{level} {_inline(event['kind'].capitalize())}{remark} · {when}"]
    repeats_detail = is_message and event["detail"].split()[:5] == event["summary"].split()[:5]
    if not repeats_detail and event["summary"] != event["kind"]:
        parts.append("> " + _inline(plain_request(event["summary"]) if event["kind"] == "wait" else event["summary"]))
    changes = facts.get("files", [])
    if "file" in event and not changes:
        parts.append(f"File: {_inline(event['file'])}")
    bodies = {
        "sh": event.get("cmd"),
        "json": facts.get("input") or (encode(event["extra"]).decode() if "extra" in event else None),
        "diff": None if changes else event.get("diff"),
        "text": event.get("detail") if is_message or event.get("detail") != event["summary"] else None,
    }
    parts += [_fenced(body, language) for language, body in bodies.items() if body]
    for change in changes:
        parts.append(f"File: {_inline(change['path'])}")
        if diff := change.get("diff") or (event.get("diff") if len(changes) == 1 else None):
            parts.append(_fenced(diff, "diff"))
    if plan := facts.get("plan"):
        parts.append("\n".join(f"- [{'x' if one['state'] == 'done' else ' '}] {_inline(one['text'])}" for one in plan))
    return "\n\n".join(parts) + "\n\n"


def _tokens(spending: Spending) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in spending["usage"].items() if count)


def _cost(spending: Spending) -> str:
    if not (dollars := spending["cost"]):
        return ""
    amount = "under USD 0.01" if dollars < 0.005 else f"USD {dollars:,.2f}"
    return f"≈ {amount}" if spending["approximate"] else amount


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(text).split()))


def _fenced(text: str, language: str) -> str:
    text = (plain(text) if language == "text" else escape_controls(text)).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in _TICKS.findall(text))])
    return f"{fence}{language}\n{text}\n{fence}"
