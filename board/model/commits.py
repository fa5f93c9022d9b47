"""What a call did in git, and which commits of a session still stand after its amendments."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from board.model.suites import Moment

GitKind = Literal["commit", "amend", "derived", "pull request", "link", "existing", "unknown"]
"""A `derived` commit is a cherry-pick, a revert or a merge, and so holds none of the session's edits. A `link` is a
pull request that only the agent's own note names, and `existing` is one that a call merely used. `unknown` is a call
that may have committed or discarded edits."""

COMMIT_KINDS: tuple[GitKind, ...] = ("commit", "amend", "derived")
SHORTEST_HASH = 7

_MOST_COMMITS_SEARCHED = 50


class GitResult(NamedTuple):
    """One commit or pull request. A text is empty where it is not known."""

    kind: GitKind
    ref: str = ""
    """A commit's hash, as long as it was printed, or a pull request's URL. An `existing` one may be just `/12`."""
    subject: str = ""
    branch: str = ""
    folder: str = ""
    keeps_message: bool = False
    """For an amendment, whether it gave no new message."""
    call: int = 0
    """A hash of the event's id, which a fork's copy of the event shares. 0 for an event with no id."""


class TimedResult(NamedTuple):
    """A commit or pull request, and where in which session it was made."""

    at: Moment
    result: GitResult
    session_id: str = ""


def is_same_hash(one: str, other: str) -> bool:
    """Either may be the shorter."""
    return bool(one and other) and (one.startswith(other) or other.startswith(one))


def standing_commits(oldest_first: Iterable[TimedResult]) -> list[TimedResult]:
    """The commits, less those that an amendment replaced."""
    standing: list[TimedResult] = []
    seen: set[tuple[str, str]] = set()
    for timed in oldest_first:
        commit = timed.result
        key = commit.ref[:SHORTEST_HASH], commit.subject
        if commit.kind not in COMMIT_KINDS or (commit.ref and key in seen):
            continue
        seen.add(key)
        if commit.kind == "amend" and (position := _amended(standing, commit)) is not None:
            replaced = standing.pop(position).result
            if commit.keeps_message and not commit.subject:
                timed = timed._replace(result=commit._replace(subject=replaced.subject))
        standing.append(timed)
    return standing


def _amended(standing: list[TimedResult], amendment: GitResult) -> int | None:
    """The position of the latest commit in the same place. None if the amendment was of somebody else's commit."""
    for position in reversed(range(len(standing))[-_MOST_COMMITS_SEARCHED:]):
        commit = standing[position].result
        if _agree(commit.branch, amendment.branch) and _may_share_repository(commit.folder, amendment.folder):
            return position if not amendment.keeps_message or _agree(commit.subject, amendment.subject) else None
    return None


def _agree(one: str, other: str) -> bool:
    return one == other or not (one and other)


def _may_share_repository(one: str, other: str) -> bool:
    return not (one and other) or f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
