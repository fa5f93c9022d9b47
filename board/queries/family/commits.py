"""The commits and pull requests of a family, and whether its edits were committed."""

import math
from collections.abc import Collection

from board.model.commands.steps import joined
from board.model.commits import TimedResult, standing_commits
from board.queries.family.reader import SessionReader, incompleteness
from board.queries.results.commits import Commit, EditState, GitWork, PullRequest
from board.store.stats import SessionStats, last_edits


def git_work(sessions: Collection[SessionReader], until: float = math.inf) -> GitWork:
    """Pass a whole family, since a parent may commit or amend what its subagent wrote.

    With `until`, the answer is as it stood just before that time.
    """
    if incompleteness(sessions):
        return GitWork([], [], None)
    stats = {session: _stats_before(session, until) for session in sessions}
    made = sorted(
        TimedResult(at, result._replace(folder=joined(session.state.cwd or "", result.folder)), session.id)
        for session in sessions
        for at, result in stats[session].git
        if result.kind not in ("existing", "unknown") and session.has_made(at, result)
    )
    commits = [
        Commit(result.ref or None, result.subject or None, at.ts, session_id, at.seq)
        for at, result, session_id in standing_commits(made)
    ]
    pull_requests: dict[str, PullRequest] = {}
    for at, result, session_id in made:
        if result.kind in ("pull request", "link"):
            pull_requests.setdefault(result.ref, PullRequest(result.ref, at.ts, session_id, at.seq))
    return GitWork(commits, list(pull_requests.values()), _edit_state(stats.values()))


def _stats_before(session: SessionReader, until: float) -> SessionStats:
    """Only the fields about edits and git are filled in for an earlier time."""
    stats = session.stats
    if (session.state.last_at or 0) < until:
        return stats
    timeline = session.timeline()
    folders = {session.state.cwd or "", *(timed.run.folder for timed in stats.test_runs)}
    edit, file_edit = last_edits(timeline, folders, until)
    git = [(at, result) for result, moments in timeline.event_index.git.items() for at in moments if at.ts < until]
    return SessionStats(last_edit=edit, last_file_edit=file_edit, git=tuple(git))


def _edit_state(all_stats: Collection[SessionStats]) -> EditState | None:
    """A shell command's write is no proof of an edit, since `git pull` and a formatter count as writes too."""
    edit = max((stats.last_file_edit for stats in all_stats if stats.last_file_edit), default=None)
    write = max((stats.last_edit for stats in all_stats if stats.last_edit), default=None)
    if write is None:
        return None
    later = {result.kind for stats in all_stats for at, result in stats.git if at >= (edit or write)}
    if not later.isdisjoint(("commit", "amend")):
        return "committed"
    return "uncommitted" if edit and "unknown" not in later else "unknown"
