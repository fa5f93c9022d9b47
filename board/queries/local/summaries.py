"""Builds the summary of a session that is forwarded to another board. `queries/forwarded.py` is its inverse."""

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.commits import COMMIT_KINDS
from board.model.forwarding import Changed, Notice, Spent, Suite, Summary
from board.queries.local.attention import Attention, awaited_call_seq, wait_seq
from board.queries.local.commits import Commits
from board.queries.local.families import Families
from board.queries.local.rows import tags_with_root
from board.queries.local.verdicts import changes_of, verdict_of
from board.queries.results.rows import Spending

_MOST_LISTED = 100


class Summaries:
    """Takes all from memory. Only for a session that waits does it read one event of the log."""

    def __init__(self, registry: Registry, families: Families, attention: Attention, commits: Commits) -> None:
        self._registry = registry
        self._families = families
        self._attention = attention
        self._commits = commits

    def of(self, session: Session, lines: int) -> Summary:
        registry, state, stats = self._registry, session.state, session.log.stats
        family, root = self._attention.status_of_family(session), registry.root_of(session)
        status = family.statuses[session]
        member = self._families.member(session, status)
        row, verdict, project = member.row, verdict_of(family.statuses), registry.projects.of(session)
        git = [(at, result, self._commits.is_own(session, at, result)) for at, result in stats.git]
        bounds = memoryview(stats.active_periods).cast("d").tolist()
        return Summary(
            label=row["label"],
            status=row["status"],
            agent_id=row["agentId"],
            agent_name=row["agentName"],
            agent_model=row["agentModel"],
            task=row["task"],
            outcome=row["outcome"],
            running=row["running"],
            waiting_for=row["waitingFor"],
            question=row["question"],
            count=row["count"],
            started=row["started"],
            last=row["last"],
            last_kind=row["lastKind"],
            last_summary=row["lastSummary"],
            title=row["title"],
            parent=row["parent"],
            source=row["source"],
            host=row["host"],
            cwd=row["cwd"],
            project=row["project"],
            branch=row["branch"],
            tags=row["tags"],
            ticket=row["ticket"],
            warnings=[Notice(**warning) for warning in row["warnings"]],
            share="all",
            lines=lines,
            is_identified=session.identity is not None,
            is_title_given=type(registry.marks.titles.get(session.id)) is str,
            status_since=member.status_since,
            last_active=member.last_active,
            activity_kind=member.activity.kind,
            activity=member.activity.summary,
            wait=dict(member.wait_event) if member.wait_event else None,
            wait_seq=(awaited_call_seq(session, status) or wait_seq(session, status)) if member.wait_event else None,
            turn=stats.turn,
            plan=(state.plan or [])[:_MOST_LISTED],
            spent=_spent(row),
            changed=Changed(stats.files, stats.added, stats.removed),
            context_used=row["context"]["used"] if row["context"] else None,
            context_window=row["context"]["window"] if row["context"] else None,
            models=sorted(state.models)[:_MOST_LISTED],
            project_path=project.path if project else None,
            counted_tags=tags_with_root(registry, session),
            events_per_minute=list(stats.events_per_minute),
            waits=list(stats.waits),
            active_periods=list(zip(bounds[::2], bounds[1::2], strict=True)),
            commits=[one.ref for _, one, is_own in git if is_own and one.ref and one.kind in COMMIT_KINDS],
            copied_git=[(at.seq, at.step) for at, _, is_own in git if not is_own],
            spent_with_subagents=_spent(row["withSubagents"]),
            changed_with_subagents=Changed(*changes_of(family.statuses)),
            tests=verdict.result if verdict else None,
            suites=[Suite(*suite) for suite in verdict.suites[:_MOST_LISTED]] if verdict else [],
            root=None if root is session else root.id,
            group=family.group if root is session else "earlier",
            is_dismissed=family.is_dismissed and root is session,
            finished_at=family.finished_at if root is session else None,
        )


def _spent(spending: Spending) -> Spent:
    usage = spending["usage"]
    tokens = usage["input"], usage["output"], usage["cacheRead"], usage["cacheWrite"]
    return Spent(*tokens, spending["cost"], spending["unpriced"], spending["approximate"])
