"""Which session made which commit and pull request."""

import math
from collections import defaultdict
from collections.abc import Collection

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.commands.steps import joined
from board.model.commits import COMMIT_KINDS, SHORTEST_HASH, GitResult, TimedResult, is_same_hash, standing_commits
from board.model.suites import Moment
from board.queries.results.commits import Commit, EditState, GitWork, PullRequest
from board.store.stats import SessionStats, last_edits


class Commits:
    """Keeps an index of the sessions by hash and URL, so that what a fork or a resumed session copied counts once."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._changed = registry.track_changes()
        self._holders: defaultdict[str, set[Session]] = defaultdict(set)
        self._keys: dict[Session, set[str]] = {}

    def of(self, sessions: Collection[Session], until: float = math.inf) -> GitWork:
        """Pass a whole family, since a parent may commit or amend what its subagent wrote.

        With `until`, the answer is as it stood just before that time, and the sessions' logs must be loaded.
        """
        self._refresh()
        stats = {session: _stats_before(session, until) for session in sessions}
        made = sorted(
            TimedResult(at, result._replace(folder=joined(session.state.cwd or "", result.folder)), session.id)
            for session in sessions
            for at, result in stats[session].git
            if result.kind not in ("existing", "unknown") and self._is_own(session, at, result)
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

    def makers(self, sha: str) -> dict[str, str]:
        """The ids of the sessions that made a commit with this short or whole hash, each with the hash as it has it."""
        self._refresh()
        return {
            session.id: result.ref
            for session in self._holders.get(sha[:SHORTEST_HASH], ())
            for at, result in session.log.stats.git
            if result.kind in COMMIT_KINDS and is_same_hash(result.ref, sha) and self._is_own(session, at, result)
        }

    def _is_own(self, session: Session, at: Moment, result: GitResult) -> bool:
        """Some forks do not mark what they copied. The original is then taken to be the session that ended first."""
        if result.kind == "link":
            return self._is_first_sign(session, at, result.ref)
        return not result.call or not any(
            (other_at.ts, theirs.call, theirs.ref) == (at.ts, result.call, result.ref)
            for other in self._holders.get(_key(at, result), ())
            if _age(other) < _age(session)
            for other_at, theirs in other.log.stats.git
        )

    def _is_first_sign(self, session: Session, at: Moment, url: str) -> bool:
        """A link shows who opened a pull request only if no session had opened, used or linked it before."""
        return not any(
            (other_at.ts, theirs.kind == "link", _age(other)) < (at.ts, True, _age(session))
            for other in self._holders.get(url, ())
            for other_at, theirs in other.log.stats.git
            if theirs.ref == url or (other is session and theirs.kind == "existing" and url.endswith(theirs.ref))
        )

    def _refresh(self) -> None:
        while self._changed:
            session = self._changed.pop()
            for key in self._keys.pop(session, ()):
                self._holders[key].discard(session)
                if not self._holders[key]:
                    del self._holders[key]
            results = session.log.stats.git if self._registry.get(session.id) is session else ()
            if keys := {_key(at, result) for at, result in results if result.kind != "unknown"}:
                self._keys[session] = keys
                for key in keys:
                    self._holders[key].add(session)


def _key(at: Moment, result: GitResult) -> str:
    return (result.ref[:SHORTEST_HASH] if result.kind in COMMIT_KINDS else result.ref) or str(at.ts)


def _age(session: Session) -> tuple[float, float, str]:
    return session.state.started_at or 0, session.state.last_at or 0, session.id


def _stats_before(session: Session, until: float) -> SessionStats:
    """Only the fields about edits and git are filled in for an earlier time."""
    stats = session.log.stats
    if (session.state.last_at or 0) < until:
        return stats
    timeline = session.log.timeline()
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
