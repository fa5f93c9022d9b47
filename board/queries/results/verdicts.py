"""What a family changed, and what its tests say."""

from typing import Literal, NamedTuple


class Changes(NamedTuple):
    """How many files were changed, and how many lines were added and removed."""

    files: int
    added: int
    removed: int


class TestVerdict(NamedTuple):
    """What the last test run says about a family's edits."""

    result: Literal["passed", "failed", "unknown", "stale", "none"]
    """`stale`: a file was edited after the run. `none`: files were edited, and no test ran."""
    session_id: str | None = None
    seq: int | None = None
    run_passed: bool | None = None
    """How the run itself ended, also where it is stale."""
