"""What a family changed, and what its tests say."""

from typing import Literal, NamedTuple

Verdict = Literal["passed", "failed", "unknown", "stale"]
"""`stale`: the tests passed, and then a file was edited."""


class Changes(NamedTuple):
    """How many files were changed, and how many lines were added and removed."""

    files: int
    added: int
    removed: int


class SuiteVerdict(NamedTuple):
    """What the latest run of one runner in one folder says, and where that run is."""

    result: Verdict
    runner: str
    folder: str
    session_id: str
    seq: int
    is_partial: bool
    """Whether the run passed, but left out tests that had failed before."""
    is_edited_since: bool


class TestVerdict(NamedTuple):
    """What a family's runs of tests say about its edits."""

    result: Verdict | Literal["none"]
    """The worst of the suites' verdicts. `none`: files were edited, and no test ran."""
    suites: tuple[SuiteVerdict, ...] = ()
    """Worst first."""
