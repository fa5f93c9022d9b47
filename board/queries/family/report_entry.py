"""What a report says of one family."""

import heapq
from collections import Counter
from collections.abc import Sequence

from board.model.gist import gist_of_prompt, shortened
from board.model.outcome import TurnOutcome, open_question, outcome_of
from board.model.status import StatusInfo, own_status
from board.model.text import plain_request
from board.model.tickets import ticket_in
from board.queries.family.commits import git_work
from board.queries.family.period import ANSWER_CHARS, ASKED_CHARS, Period, Share
from board.queries.family.reader import SessionInfo, SessionReader, incompleteness
from board.queries.family.verdicts import verdict_from
from board.queries.results.report import (
    Activity,
    Cost,
    FollowUp,
    ReportSession,
)
from board.queries.results.verdicts import Verdict
from board.store.ledger import Tally

_MAX_PATHS = 10


def entry_of(
    members: Sequence[SessionReader],
    family: dict[SessionReader, Share],
    activity: Activity,
    tally: Tally,
    period: Period,
    now: float,
) -> ReportSession | None:
    """None if nothing happened in the period, as when a session was only opened or closed.

    `family` has the share of each member that had begun by the period's end.
    """
    root = members[0]
    info, own, shares = root.info, family[root], list(family.values())
    statuses = _statuses(root, family, period, now)
    status = statuses[root].status
    outcome = outcome_of(own.state, status)
    ending = own.state.stated_outcome or own.state.gone
    has_ended_badly = outcome in ("failed", "died") and ending and period.holds(ending.ts)
    times = [ts for share in shares for ts in share.times]
    incomplete = incompleteness(family)
    has_work = incomplete == "stillCopying" or any(share.has_work for share in shares)
    if not (tally.requests or has_ended_badly or has_work):
        return None
    verdict = verdict_from({member.id: share.tests for member, share in family.items()})
    tests = None if verdict is None or verdict.result == "none" else verdict.result
    edits: Counter[str] = Counter()
    for share in shares:
        edits.update(share.edits)
    wait = next((one for one in statuses.values() if one.status == "waiting"), None)
    git, question = git_work(family, period.until), open_question(own.state, status)
    is_uncommitted = git.edits == "uncommitted" and bool(edits) and status not in ("working", "waiting")
    entry: ReportSession = {
        "id": root.id,
        "label": info.label,
        "title": info.title,
        "headline": _headline(root, own),
        "source": info.source,
        "project": info.project,
        "branch": own.branch,
        "ticket": ticket_in(info.task, own.branch),
        "tags": info.tags,
        "owner": info.owner,
        "continued": own.is_continued,
        "started": min(times, default=period.since),
        "last": max(times, default=period.since),
        "status": status,
        "outcome": outcome,
        "tests": tests,
        "prompts": own.prompts,
        "asked": own.asked,
        "answer": own.answer,
        "error": _error(own) if outcome == "failed" else None,
        "question": shortened(plain_request(wait.summary) if wait else question or "", ANSWER_CHARS) or None,
        "files": len(edits),
        "paths": heapq.nsmallest(_MAX_PATHS, edits, key=lambda path: (-edits[path], path)),
        "commits": [{"sha": one.sha, "subject": one.subject} for one in git.commits if period.holds(one.ts)],
        "pullRequests": [one.url for one in git.pull_requests if period.holds(one.ts)],
        "worked": activity.worked,
        "waited": activity.waited,
        "followUp": _follow_ups(
            outcome, tests, is_waiting=bool(wait), has_question=bool(question), is_uncommitted=is_uncommitted
        ),
        "incomplete": incomplete,
        **cost_of(tally),
    }
    return _as_far_as_known(entry, [one.info for one in members], period, now) if incomplete else entry


def _as_far_as_known(entry: ReportSession, members: list[SessionInfo], period: Period, now: float) -> ReportSession:
    """Replaces what was concluded from incomplete events with what the home says, where that holds for the period."""
    info, told = members[0], members[0].forwarded
    assert told
    is_over = all((one.last or 0) < period.until for one in members)
    is_within = is_over and all((one.started or period.since) >= period.since for one in members)
    status, outcome, is_waiting = entry["status"], entry["outcome"], "waiting" in entry["followUp"]
    if entry["incomplete"] == "stillCopying":
        is_current = is_over and now < period.until
        status, outcome = told.status if is_current else "quiet", told.outcome if is_over else None
        is_waiting = is_current and told.group == "blocked"
        branch = info.branch if is_over else None
        entry |= {"branch": branch, "ticket": ticket_in(info.task, branch)}
        entry |= {"started": max(info.started or 0, period.since), "last": min(info.last or period.since, period.until)}
    tests = told.tests if is_over and told.tests != "none" else None
    return entry | {
        "headline": shortened(info.title or "", ASKED_CHARS) or info.label,
        "status": status,
        "outcome": outcome,
        "tests": tests,
        "asked": [],
        "answer": None,
        "error": None,
        "question": None,
        "files": told.changed_with_subagents.files if is_within else 0,
        "paths": [],
        "followUp": _follow_ups(outcome, tests, is_waiting=is_waiting),
    }


def _follow_ups(
    outcome: TurnOutcome | None,
    tests: Verdict | None,
    *,
    is_waiting: bool,
    has_question: bool = False,
    is_uncommitted: bool = False,
) -> list[FollowUp]:
    reasons: dict[FollowUp, bool] = {
        "failed": outcome == "failed",
        "died": outcome == "died",
        "testsFailed": tests == "failed",
        "waiting": is_waiting,
        "question": has_question and not is_waiting,
        "testsStale": tests == "stale",
        "uncommitted": is_uncommitted,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _statuses(
    root: SessionReader, family: dict[SessionReader, Share], period: Period, now: float
) -> dict[SessionReader, StatusInfo]:
    """At the period's end. Nothing is known of a process in the past, so a past status follows from the log."""
    if now < period.until and all(share.state is member.state for member, share in family.items()):
        return {member: member.status() for member in family}
    at = min(now, period.until)
    statuses = {member: own_status(share.state, None, None, at) for member, share in family.items()}
    for member, share in family.items():
        # The log shows a wait for a call as answered, even if the answer came after the period.
        if (
            (wait := share.state.wait)
            and any(end >= at for _, end in share.waits)
            and statuses[member].status == "working"
        ):
            statuses[member] = StatusInfo("waiting", wait.ts, wait.value["summary"])
    is_busy = any(status.status in ("working", "waiting") for status in statuses.values())
    if is_busy and statuses[root].status in ("idle", "quiet"):
        statuses[root] = StatusInfo("working", statuses[root].since)
    return statuses


def _headline(root: SessionReader, share: Share) -> str:
    info = root.info
    title = info.title or ""
    is_given = title != root.state.first_prompt_summary
    if share.asked and not (title and is_given):
        return share.asked[0]
    earlier = None if is_given and title else share.asked_earlier or gist_of_prompt(title, ASKED_CHARS) or info.task
    return shortened(earlier or title, ASKED_CHARS) or info.label


def _error(share: Share) -> str | None:
    lines = (entry.value for entry in (share.state.doing, share.state.last) if entry)
    summary = next((line["summary"] for line in lines if line["kind"] in ("error", "end")), "")
    return shortened(summary, ANSWER_CHARS) or None


def cost_of(tally: Tally) -> Cost:
    return {"cost": tally.cost, "unpriced": tally.unpriced, "approximate": tally.approximate}
