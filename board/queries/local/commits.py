"""Decides which session made a commit or pull request that several logs show."""

from collections import defaultdict

from board.engine.change_sets import taken
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.commits import COMMIT_KINDS, SHORTEST_HASH, GitResult, is_same_hash
from board.model.suites import Moment


class Commits:
    """Keeps an index of the sessions by hash and URL, so that what a fork or a resumed session copied counts once."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._changed = registry.track_changes(self._refresh)
        self._holders: defaultdict[str, set[Session]] = defaultdict(set)
        self._keys: dict[Session, set[str]] = {}

    def makers(self, sha: str) -> dict[str, str]:
        """The ids of the sessions that made a commit with this short or whole hash, each with the hash as it has it."""
        self._refresh()
        return {
            session.id: result.ref
            for session in self._holders.get(sha[:SHORTEST_HASH], ())
            for at, result in session.log.stats.git
            if result.kind in COMMIT_KINDS and is_same_hash(result.ref, sha) and self.is_own(session, at, result)
        }

    def is_own(self, session: Session, at: Moment, result: GitResult) -> bool:
        """Some forks do not mark what they copied. The original is then taken to be the session that ended first."""
        if session.forwarded:
            return (at.seq, at.step) not in session.forwarded.summary.copied_git
        self._refresh()
        if result.kind == "link":
            return self._is_first_sign(session, at, result.ref)
        return not result.call or not any(
            (other_at.ts, theirs.call, theirs.ref) == (at.ts, result.call, result.ref)
            for other in self._own_holders(_key(at, result))
            if _age(other) < _age(session)
            for other_at, theirs in other.log.stats.git
        )

    def _is_first_sign(self, session: Session, at: Moment, url: str) -> bool:
        """A link shows who opened a pull request only if no session had opened, used or linked it before."""
        return not any(
            (other_at.ts, theirs.kind == "link", _age(other)) < (at.ts, True, _age(session))
            for other in self._own_holders(url)
            for other_at, theirs in other.log.stats.git
            if theirs.ref == url or (other is session and theirs.kind == "existing" and url.endswith(theirs.ref))
        )

    def _own_holders(self, key: str) -> list[Session]:
        """A forwarded session takes no commit away from a session of this board."""
        return [session for session in self._holders.get(key, ()) if not session.forwarded]

    def _refresh(self, most: int | None = None) -> None:
        for session in taken(self._changed, most):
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
