"""Turns a forwarded session's summary into the results of queries, in the same way at every kind of receiver.

Each function takes a summary that `checked_update` has passed.
"""

from typing import cast, get_args, get_type_hints

from msgspec.structs import replace

from board.model.event import Event
from board.model.forwarding import Changed, Spent, Summary
from board.model.identity import chip
from board.queries.results.families import Activity, Member
from board.queries.results.rows import Row, RowWarning, Spending
from board.queries.results.verdicts import Changes, SuiteVerdict, TestVerdict

_LIVE = ("waiting", "working", "idle")
_WARNING_KINDS = get_args(get_type_hints(RowWarning)["kind"])
_LASTING_WARNINGS = ("damage", "budget")


def when_silent(summary: Summary) -> Summary:
    """The summary to show while its sender is silent, when nobody knows whether the session still works or waits."""
    if summary.group in ("blocked", "working"):
        summary = replace(summary, group="earlier", is_dismissed=False)
    if summary.status not in _LIVE:
        return summary
    if summary.activity_kind == "running":
        summary = replace(summary, activity_kind=summary.last_kind or "other", activity=summary.last_summary or "")
    return replace(
        summary,
        status="quiet",
        status_since=summary.last_active,
        running=None,
        waiting_for=None,
        wait=None,
        wait_seq=None,
        warnings=[warning for warning in summary.warnings if warning.kind in _LASTING_WARNINGS],
    )


def row_of(session_id: str, owner: str, summary: Summary) -> Row:
    """`session_id` is the receiver's."""
    used = summary.context_used
    return {
        "id": session_id,
        "label": summary.label,
        "agentId": summary.agent_id,
        "agentName": summary.agent_name,
        "agentModel": summary.agent_model,
        "task": summary.task,
        "chip": chip(summary.agent_model),
        "status": summary.status,
        "outcome": summary.outcome,
        "running": summary.running,
        "waitingFor": summary.waiting_for,
        "question": summary.question,
        "count": summary.count,
        "started": summary.started,
        "last": summary.last,
        "lastKind": summary.last_kind,
        "lastSummary": summary.last_summary,
        "title": summary.title,
        "parent": summary.parent,
        "source": summary.source,
        "host": summary.host,
        "tmux": None,
        "cwd": summary.cwd,
        "project": summary.project,
        "branch": summary.branch,
        "tags": summary.tags,
        "ticket": summary.ticket,
        "owner": owner,
        "tests": None if summary.tests == "none" else summary.tests,
        "files": summary.changed_with_subagents.files,
        **_spending(summary.spent),
        "context": None if used is None else {"used": used, "window": summary.context_window},
        "withSubagents": _spending(summary.spent_with_subagents),
        "warnings": warnings_of(summary),
    }


def warnings_of(summary: Summary) -> list[RowWarning]:
    known = (warning for warning in summary.warnings if warning.kind in _WARNING_KINDS)
    return [cast(RowWarning, {"kind": warning.kind, "text": warning.text}) for warning in known]


def member_of(row: Row, summary: Summary) -> Member:
    """It has no questions, because a permission request is answered at its own home."""
    return Member(
        row=row,
        detailed_status=summary.outcome or summary.status,
        status_since=summary.status_since,
        last_active=summary.last_active,
        activity=Activity(summary.activity_kind, summary.activity),
        wait_event=cast(Event | None, summary.wait),
        questions=(),
    )


def changes_of(changed: Changed) -> Changes:
    return Changes(changed.files, changed.added, changed.removed)


def verdict_of(summary: Summary) -> TestVerdict | None:
    """For the session with its subagents. Where only numbers are shared, a verdict has no suites."""
    suites = tuple(
        SuiteVerdict(one.result, one.runner, one.folder, one.session, one.seq, one.is_partial, one.is_edited_since)
        for one in summary.suites
    )
    return TestVerdict(summary.tests, suites) if summary.tests else None


def agent_names(owner: str, summary: Summary) -> list[str]:
    """What the `agent` filter knows the session by, the best name first."""
    if not summary.is_identified:
        return []
    names = (owner, summary.agent_name) if summary.agent_id is None else (summary.agent_name, summary.agent_id)
    return list(filter(None, names))


def _spending(spent: Spent) -> Spending:
    return {
        "usage": {
            "input": spent.input,
            "output": spent.output,
            "cacheRead": spent.cache_read,
            "cacheWrite": spent.cache_write,
        },
        "cost": spent.cost,
        "unpriced": spent.unpriced,
        "approximate": spent.approximate,
    }
