"""What sessions did, and are about to do, to one file."""

from typing import Literal, NamedTuple, TypedDict

from board.queries.results.rows import Row

Place = Literal["same", "worktree", "host"]
"""Whether a session's file is the very file, its copy in another worktree, or the same path on another machine."""


class OpenEdit(TypedDict):
    """An edit that has been asked for, and has not changed the file yet."""

    state: Literal["waiting", "pending"]
    """`waiting` needs the owner's permission. `pending` has no result so far."""
    ts: float
    seq: int


class FileEditor(TypedDict):
    """One session's work on one copy of the file. docs/api.md describes each field."""

    session: Row
    path: str
    place: Place
    live: bool
    open: OpenEdit | None
    edits: int
    commands: int
    added: int
    removed: int
    last: float | None
    seqs: list[int]


class FileActivity(NamedTuple):
    """One page of a file's editors: the live sessions, then the others, each latest activity first."""

    editors: list[FileEditor]
    has_more: bool
