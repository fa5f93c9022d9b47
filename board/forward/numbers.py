"""What `--share numbers` lets out of a summary and of a log's line.

Both are built anew from the fields that are named here, so a field that is added elsewhere stays at home.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from board.model.event import Event, JSONObject
from board.model.event_codes import KINDS
from board.model.fields import TOKEN_FIELDS
from board.model.forwarding import Summary
from board.model.state import CLOSING_SUMMARIES
from board.model.tickets import ticket_in

_SUMMARY_FIELDS = (
    *("status", "status_since", "outcome", "count", "lines", "started", "last", "last_active", "finished_at"),
    *("is_identified", "parent", "root", "group", "is_dismissed", "wait_seq", "turn", "host", "branch", "ticket"),
    *("spent", "spent_with_subagents", "changed", "changed_with_subagents", "tests", "context_used", "context_window"),
    *("events_per_minute", "waits", "active_periods"),
)
_EVENT_FIELDS = ("ts", "ok", "duration", "removed", "parent", "branch")
_USAGE_FIELDS = (*TOKEN_FIELDS, "cacheWrite1h", "cost")
_FACTS = ("pending", "started", "outcome", "child", "background", "requests", "usageOf")
_ID_FACTS = ("call", "sourceId")
_MAY_BE_UNSET = frozenset({*_EVENT_FIELDS, "model", "source", "usage", *(f"facts.{n}" for n in _FACTS + _ID_FACTS)})

# Without their commands and output, these would lead a receiver to wrong verdicts on tests and uncommitted edits.
_KINDS = {kind: kind for kind in KINDS} | {"test": "command", "check": "command", "git": "command", "edit": "tool"}
_MEANINGFUL_START = re.compile("end|gone-|")
_ID_OF_A_LINE = re.compile("line:[0-9]{1,11}")
_PATH = re.compile(r"(?:[/\\~.]|[A-Za-z]:[/\\]|file:)")
_PLAIN_ID = re.compile(r"[\w.:@-]{1,128}")
_ID_BYTES = 12


def summary_in_numbers(summary: Summary) -> Summary:
    """The task is reduced to its ticket, since it may be any text."""
    agent_id, kind = summary.agent_id, summary.last_kind and _kind(summary.last_kind)
    project = summary.project and _project_name(summary.project)
    return Summary(
        **{name: getattr(summary, name) for name in _SUMMARY_FIELDS},
        share="numbers",
        label=without_folders(summary.label),
        agent_id=agent_id if agent_id is None or _PLAIN_ID.fullmatch(agent_id) else "agent",
        agent_name=summary.agent_name and without_folders(summary.agent_name),
        agent_model=summary.agent_model and without_folders(summary.agent_model),
        models=sorted(set(map(without_folders, summary.models))),
        task=ticket_in(summary.task, None),
        source=summary.source and without_folders(summary.source),
        project=project,
        project_path=project if project and "/" in project else None,  # so that a filter for `api` finds `shop/api`
        last_kind=kind,
        activity_kind=kind or "other",
    )


def without_folders(name: str) -> str:
    """A name that is a path, as a local model's may be, is reduced to its last part."""
    return _last_part(name) if _PATH.match(name) else name


def line_in_numbers(line: Event, key: bytes) -> JSONObject:
    """For a clean line. Ids are hashed with the home's key, since one may hold words or the hash of a prompt."""
    shared = _only(line, _EVENT_FIELDS)
    if "id" in line:
        shared["id"] = _hashed(line["id"], key)
    if "kind" in line:
        shared["kind"] = _kind(line["kind"])
        if line["kind"] == "end" and line.get("summary", "").startswith(CLOSING_SUMMARIES):
            shared["summary"] = CLOSING_SUMMARIES[0]  # a turn's outcome depends on it
        else:
            shared["summary"] = shared["kind"]
    shared |= {name: without_folders(text) for name, text in _only(line, ("model", "source")).items()}
    if "usage" in line:
        shared["usage"] = _only(line["usage"], _USAGE_FIELDS)
        if "model" in line["usage"]:
            shared["usage"]["model"] = without_folders(line["usage"]["model"])
    if given := line.get("facts"):
        facts = _only(given, _FACTS) | {name: _hashed(text, key) for name, text in _only(given, _ID_FACTS).items()}
        if unset := [name for name in given.get("unset", ()) if name in _MAY_BE_UNSET]:
            facts["unset"] = unset
        if facts:
            shared["facts"] = facts
    return shared


def _only(fields: Mapping[str, Any], names: tuple[str, ...]) -> JSONObject:
    return {name: fields[name] for name in names if name in fields}


def _kind(kind: str) -> str:
    return _KINDS.get(kind, "other")


def _hashed(event_id: str, key: bytes) -> str:
    if _ID_OF_A_LINE.fullmatch(event_id):
        return event_id
    start = _MEANINGFUL_START.match(event_id)
    assert start
    return start[0] + hashlib.blake2b(event_id.encode(), key=key, digest_size=_ID_BYTES).hexdigest()


def _project_name(name: str) -> str:
    """The home tells projects of one name apart by a parent folder, as in `shop/api`. A longer name is a path."""
    return without_folders(name) if name.count("/") < 2 and "\\" not in name else _last_part(name)


def _last_part(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2] or "/"
