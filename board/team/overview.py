"""Who waits, who works and who has finished, across the team. Each home has already put its families in groups."""

import itertools
from collections import Counter
from collections.abc import Sequence

from board.queries import overview as rules
from board.queries.forwarded import changes_of, member_of, verdict_of
from board.queries.interface import Filters
from board.queries.results.families import Alert, Family, Group, Overview, Terminal
from board.team.connecting import Connection
from board.team.database import Database
from board.team.filters import IS_SILENT, Values, condition
from board.team.sessions import LATEST_FIRST, Stored, read_sessions

Members = Sequence[Stored]
"""A session, and then its subagents."""

_FEW_MATCHES = 300


async def overview(database: Database, filters: Filters, done_limit: int, earlier_limit: int, now: float) -> Overview:
    current, earlier, latest_projects = await database.run(_listed, filters, earlier_limit, now)

    def read_and_describe(connection: Connection, root_ids: list[str]) -> list[Family]:
        return [describe(members, now) for members in _families(connection, root_ids)]

    async def described(root_ids: list[str]) -> list[Family]:
        return await database.run(read_and_describe, root_ids) if root_ids else []

    found = await rules.overview(current, earlier, latest_projects, described, done_limit, earlier_limit)
    return found._replace(blocked=_in_order(found.blocked, "blocked"), working=_in_order(found.working, "working"))


def group_sizes(connection: Connection, now: float) -> Counter[Group]:
    values = Values()
    query = (
        f"SELECT family_group, count(*) FROM sessions WHERE {_is_current(values, now)} AND NOT is_dismissed GROUP BY 1"
    )
    return Counter(dict(connection.execute(query, values).fetchall()))


def alerts(connection: Connection, now: float) -> list[Alert]:
    values = Values()
    chosen = f"{_is_current(values, now)} AND NOT is_dismissed AND family_group <> 'working'"
    found = []
    for root in read_sessions(connection, f"WHERE {chosen} AND family_group = 'done' {LATEST_FIRST}", values):
        summary = root.summary
        at = None if summary.status == "quiet" else summary.finished_at
        found.append(rules.finish_alert(root.name, summary.branch, summary.outcome, summary.turn, at))
    blocked = connection.execute(f"SELECT id FROM sessions WHERE {chosen} AND family_group = 'blocked'", values)
    waits = [
        rules.wait_alert(root.name, root.summary.branch, one.id, own.wait_seq, own.status_since, own.waiting_for)
        for root, *subagents in _families(connection, [root_id for (root_id,) in blocked])
        for one in (root, *subagents)
        if (own := one.summary).status == "waiting"
    ]
    return found + sorted(waits, key=lambda alert: alert["at"] or 0)


def describe(members: Members, now: float) -> Family:
    root, *subagents = members
    summary = root.summary
    busy, finished, finished_count = rules.split_subagents(
        (one.summary.started, one.id, one.summary.status, one) for one in subagents
    )
    shown = {one.id: member_of(one.row, one.summary) for one in (root, *busy, *finished)}
    waiting = [member for member in shown.values() if member.row["status"] == "waiting"]
    group = summary.group
    if group == "done" and (summary.finished_at or 0) < now - rules.UNSEEN_FOR:
        group = "earlier"
    return Family(
        root=shown[root.id],
        group=group,
        is_dismissed=summary.is_dismissed and group != "earlier",
        waiting=sorted(waiting, key=lambda member: member.status_since),
        busy_subagents=[shown[one.id] for one in busy],
        finished_subagents=[shown[one.id] for one in finished],
        finished_count=finished_count,
        terminal=Terminal(None, None, summary.host),
        plan=summary.plan,
        changes=changes_of(summary.changed_with_subagents),
        tests=verdict_of(summary),
        events_per_minute=rules.events_per_minute(
            ((one.summary.last, one.summary.events_per_minute) for one in members), now
        ),
    )


def _is_current(values: Values, now: float) -> str:
    """Whether a root is blocked, working or done. It is null for a subagent."""
    is_unseen = f"family_group = 'done' AND finished_at >= {values.time(now - rules.UNSEEN_FOR)}"
    return f"(family_group IN ('blocked', 'working') AND NOT {IS_SILENT} OR {is_unseen})"


def _listed(
    connection: Connection, filters: Filters, earlier_limit: int, now: float
) -> tuple[list[rules.Listed[str]], list[str], list[str | None]]:
    """The current families, latest activity first; the ids of the earlier ones; and the latest sessions' projects."""
    values = Values()
    is_current, matches = _is_current(values, now), _any_member_matches(connection, filters, values)
    subagents_active = "(SELECT max(last_active) FROM sessions AS member WHERE member.root = sessions.id)"
    current = f"""
        SELECT id, id, family_group, is_dismissed, project, {matches} FROM sessions WHERE {is_current}
        ORDER BY greatest(last_active, {subagents_active}) DESC, id
    """
    earlier = f"""
        SELECT id FROM sessions WHERE root IS NULL AND {is_current} IS NOT TRUE AND {matches}
        {LATEST_FIRST} LIMIT {values.add(earlier_limit + 1, "bigint")}
    """
    projects = f"SELECT project FROM sessions {LATEST_FIRST} LIMIT {rules.SESSIONS_SCANNED_FOR_PROJECTS}"
    return (
        list(itertools.starmap(rules.Listed, connection.execute(current, values))),
        [root_id for (root_id,) in connection.execute(earlier, values)],
        [project for (project,) in connection.execute(projects)],
    )


def _any_member_matches(connection: Connection, filters: Filters, values: Values) -> str:
    """A condition on a root. Where few sessions match it names their roots, and otherwise it tests each root."""
    if not filters:
        return "true"
    matches = condition(filters, values)
    query = f"SELECT coalesce(root, id) FROM sessions WHERE {matches} LIMIT {_FEW_MATCHES + 1}"
    roots = [root_id for (root_id,) in connection.execute(query, values)]
    if len(roots) <= _FEW_MATCHES:
        return f"id = ANY({values.texts(roots)})"
    # The condition names the table `sessions`, which for a subagent must be the innermost one.
    subagents = "(SELECT * FROM sessions AS member WHERE member.root = sessions.id OFFSET 0) AS sessions"
    return f"({matches} IS TRUE OR EXISTS (SELECT FROM {subagents} WHERE {matches}))"


def _families(connection: Connection, root_ids: list[str]) -> list[Members]:
    """In the given order. A family whose root has just gone is left out."""
    values = Values()
    ids = values.texts(root_ids)
    found = read_sessions(connection, f"WHERE id = ANY({ids}) OR root = ANY({ids})", values)
    families = {one.id: [one] for one in found if not one.summary.root}
    for one in found:
        if one.summary.root in families:
            families[one.summary.root].append(one)
    return [families[root_id] for root_id in root_ids if root_id in families]


def _in_order(families: list[Family], group: Group) -> list[Family]:
    """The order of these groups depends on times that only the summaries hold."""

    def place(family: Family) -> tuple[float, str]:
        root, waiting_since = family.root, (member.status_since for member in family.waiting)
        return rules.sort_key(group, waiting_since, root.row["started"], root.last_active), root.row["id"]

    return sorted(families, key=place)
