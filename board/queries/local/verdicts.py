"""What a session and its subagents changed, and whether their tests pass."""

from collections.abc import Collection

from board.engine.session import Session
from board.model.event_codes import Result
from board.queries.results.verdicts import Changes, TestVerdict


def changes_of(sessions: Collection[Session]) -> Changes:
    """A file that several of the sessions changed counts once."""
    all_stats = [session.log.stats for session in sessions]
    hashes = [file for stats in all_stats for file in set(stats.file_hashes)]
    files = sum(stats.files for stats in all_stats) - (len(hashes) - len(set(hashes)))
    return Changes(files, sum(stats.added for stats in all_stats), sum(stats.removed for stats in all_stats))


def verdict_of(sessions: Collection[Session]) -> TestVerdict | None:
    edits = [(edited_at, session.id) for session in sessions if (edited_at := session.log.stats.edited_at)]
    runs = [(run.ts, session.id, run) for session in sessions if (run := session.log.stats.test)]
    if not runs:
        return TestVerdict("none") if edits else None
    ts, session_id, run = max(runs, key=lambda found: found[:2])
    passed = None if run.result is Result.UNKNOWN else run.result is Result.OK
    if run.is_before_edit or any(edited_at >= ts and editor != session_id for edited_at, editor in edits):
        return TestVerdict("stale", session_id, run.seq, passed)
    return TestVerdict("unknown" if passed is None else "passed" if passed else "failed", session_id, run.seq, passed)
