"""A session as Markdown. What agents wrote stays text: it is escaped, or set in a fence that it cannot close."""

import re
from datetime import datetime
from typing import Any

from board.model.event import Event
from board.model.event_codes import Result, result_of
from board.model.jsontext import encode
from board.model.text import plain

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$]")
_TICKS = re.compile(r"`{3,}")
_SPOKEN = ("prompt", "message", "report", "thinking")
_FACTS = {
    "Session": "id",
    "Subagent of": "parent",
    "Model": "agentModel",
    "Task": "task",
    "Folder": "cwd",
    "Branch": "branch",
    "Source": "source",
}


def heading(row: dict[str, Any]) -> str:
    facts = {"Who": row["label"]} | {name: row[field] for name, field in _FACTS.items()}
    facts["Started"] = row["started"] and f"{datetime.fromtimestamp(row['started']).astimezone():%Y-%m-%d %H:%M %Z}"
    facts["Tokens"] = ", ".join(f"{count:,} {name}" for name, count in row["usage"].items() if count)
    facts["Cost"] = row["cost"] and f"USD {row['cost']:,.2f}, an estimate at list prices"
    facts["Unpriced tokens"] = row["unpriced"] and f"{row['unpriced']:,}"
    listed = "".join(f"- **{name}:** {_inline(value)}\n" for name, value in facts.items() if value)
    return f"# {_inline(row['title'] or row['label'])}\n\n{listed}\n"


def section(event: Event) -> str:
    if event["kind"] == "usage":
        return ""
    result, facts = result_of(event), event.get("facts", {})
    remark = {Result.FAILED: " (failed)", Result.STOPPED: f" ({facts.get('outcome')})"}.get(result, "")
    is_spoken = event["kind"] in _SPOKEN and "detail" in event
    when = f"{datetime.fromtimestamp(event['ts']):%Y-%m-%d %H:%M:%S}"
    level = "##" if event["kind"] == "prompt" else "###"
    parts = [f"{level} {_inline(event['kind'].capitalize())}{remark} · {when}"]
    if not (is_spoken and event["detail"].split()[:5] == event["summary"].split()[:5]):
        parts.append("> " + _inline(event["summary"]))
    if "file" in event:
        parts.append(f"File: {_inline(event['file'])}")
    bodies = {
        "sh": event.get("cmd"),
        "json": facts.get("input") or (encode(event["extra"]).decode() if "extra" in event else None),
        "diff": event.get("diff"),
        "text": event.get("detail") if is_spoken or event.get("detail") != event["summary"] else None,
    }
    parts += [_fenced(body, language) for language, body in bodies.items() if body]
    if plan := facts.get("plan"):
        parts.append("\n".join(f"- [{'x' if one['state'] == 'done' else ' '}] {_inline(one['text'])}" for one in plan))
    return "\n\n".join(parts) + "\n\n"


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(text).split()))


def _fenced(text: str, language: str) -> str:
    text = plain(text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in _TICKS.findall(text))])
    return f"{fence}{language}\n{text}\n{fence}"
