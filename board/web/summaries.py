"""The board in brief, for a terminal: the counts of `board status`, and the groups of `board ls --watch`."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from board.queries.results.families import Counts, Family
from board.web import params
from board.web.backend import queries_of
from board.web.replies import JSON, daemon_of

_MAX_FINISHED = 200


async def get_status(request: Request) -> Response:
    form = params.one_of(request, "format", ("json", "text"))
    counts = await queries_of(request).counts(params.filters(request).zone)
    daemon = daemon_of(request)
    problem = "not storing" if daemon.engine.outages.is_failing else "events lost" if daemon.storage_problems() else ""
    if form == "text":
        line = f"{counts.waiting} waiting, {counts.working} working, {counts.unseen} unseen, {_cost_text(counts)}"
        note = problem or ("" if daemon.has_read_all else "still reading")
        return PlainTextResponse(f"{line} ({note})" if note else line)
    groups = {"waiting": counts.waiting, "working": counts.working, "unseen": counts.unseen}
    return JSON({**groups, "costToday": _cost(counts), **({"problem": problem} if problem else {})})


def _cost(counts: Counts) -> float | None:
    """A day with no request costs 0. None where tokens were used and nothing of their cost is known."""
    today = counts.today
    return today["cost"] or (None if today["unpriced"] else 0)


def _cost_text(counts: Counts) -> str:
    """In ASCII, since a status bar may not be in UTF-8."""
    cost = _cost(counts)
    if cost is None:
        return "cost today unknown"
    dollars = "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    return f"{'~' * bool(counts.today['approximate'])}{dollars}{'+' * bool(counts.today['unpriced'])} today"


async def get_groups(request: Request) -> JSON:
    """Answers with a `cli.replies.Groups`."""
    queries, limit = queries_of(request), params.limit(request, 30, _MAX_FINISHED)
    now = queries.now()
    overview = await queries.overview(params.filters(request), limit, limit)
    groups = {
        "blocked": overview.blocked,
        "working": overview.working,
        "done": overview.done,
        "earlier": overview.earlier,
    }
    return JSON(
        {
            "now": now,
            "groups": {name: list(map(_brief, families)) for name, families in groups.items()},
            "doneCount": len(overview.done_ids),
            "blockedElsewhere": overview.blocked_elsewhere,
            "caughtUp": daemon_of(request).has_read_all,
            "problems": [one.text for one in daemon_of(request).storage_problems()],
        }
    )


def _brief(family: Family) -> dict[str, object]:
    root, waiting = family.root, family.waiting
    status = "waiting" if waiting else "working" if family.group == "working" else root.detailed_status
    return {
        "row": root.row,
        "status": status,
        "since": waiting[0].status_since if waiting else root.status_since if status == "working" else root.last_active,
        "activity": root.activity.summary,
        "waits": [
            {"subagent": None if member is root else member.row["label"], "text": member.row["waitingFor"]}
            for member in waiting
        ],
    }
