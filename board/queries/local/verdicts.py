"""What a session and its subagents changed, and whether their tests pass."""

from collections.abc import Collection

from board.engine.session import Session
from board.queries.family.verdicts import verdict_from
from board.queries.results.verdicts import Changes, TestVerdict


def changes_of(sessions: Collection[Session]) -> Changes:
    """A file that several of the sessions changed counts once."""
    all_stats = [session.log.stats for session in sessions]
    is_alone = len(all_stats) == 1
    files = all_stats[0].files if is_alone else len({file for stats in all_stats for file in stats.file_hashes})
    return Changes(files, sum(stats.added for stats in all_stats), sum(stats.removed for stats in all_stats))


def verdict_of(sessions: Collection[Session]) -> TestVerdict | None:
    """The worst verdict among the suites that the sessions ran. None if they neither ran tests nor edited."""
    return verdict_from({session.id: session.log.stats.tests for session in sessions})
