"""Whether the tests of a family pass."""

from collections.abc import Mapping

from board.model.suites import Moment, SuiteResult, suite_results
from board.queries.results.verdicts import SuiteVerdict, TestVerdict, Verdict
from board.store.stats import TestEvidence

_WORST_FIRST: tuple[Verdict, ...] = ("failed", "unknown", "stale", "passed")


def verdict_from(evidence: Mapping[str, TestEvidence]) -> TestVerdict | None:
    """The worst verdict among the suites, from each session's evidence by its id. None with no run and no edit."""
    edits = {session_id: one.last_edit for session_id, one in evidence.items() if one.last_edit}
    runs = [run._replace(session_id=session_id) for session_id, one in evidence.items() for run in one.runs]
    if not runs:
        return TestVerdict("none") if edits else None
    suites = [_suite_verdict(suite, edits) for suite in suite_results(runs)]
    suites.sort(key=lambda suite: _WORST_FIRST.index(suite.result))
    return TestVerdict(suites[0].result, tuple(suites))


def _suite_verdict(suite: SuiteResult, edits: dict[str, Moment]) -> SuiteVerdict:
    at, run, session_id = suite.latest
    # Two sessions' events of the same time have no order, so the edit is taken to be the later.
    is_edited = any(edit > at if editor == session_id else edit.ts >= at.ts for editor, edit in edits.items())
    result: Verdict = "stale" if suite.result == "passed" and is_edited else suite.result
    return SuiteVerdict(result, run.runner or run.name, run.folder, session_id, at.seq, suite.is_partial, is_edited)
