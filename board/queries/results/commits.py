"""The commits and pull requests that sessions made."""

from typing import Literal, NamedTuple

EditState = Literal["committed", "uncommitted", "unknown"]
"""Whether a commit of the same sessions followed their last edit. The board does not look into the repository."""


class Commit(NamedTuple):
    """A commit, with the event that made it."""

    sha: str | None
    """As long as git printed it. None where git printed none, as for `git commit -q` or a merge."""
    subject: str | None
    ts: float
    session_id: str
    seq: int


class PullRequest(NamedTuple):
    """A pull request, with the event that opened it."""

    url: str
    """Always http or https, with no character that could end a link."""
    ts: float
    session_id: str
    seq: int


class GitWork(NamedTuple):
    """What some sessions made, oldest first."""

    commits: list[Commit]
    """A commit that was amended is replaced by its amendment."""
    pull_requests: list[PullRequest]
    edits: EditState | None
    """None if they edited nothing."""
