"""Sums up many runs of tests as one verdict. A suite is one runner in one folder."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

RunResult = Literal["passed", "failed", "unknown"]

ALL_VARIANTS = "*"
USUAL_TESTS = "."
"""Among a scope's paths, this stands for the tests that a run without paths chooses."""

_MOST_RUNS_KEPT = 48
_END_OF_PATH_PART = re.compile(r"[/:\[]|$")  # as in `tests/test_cart.py::test_tax[zero]`


class Scope(NamedTuple):
    """Which of a suite's tests a run chose. The default is the whole suite."""

    paths: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    variant: str = ""
    """Names tests that the usual run may leave out, such as `e2e` for the script `test:e2e`."""

    def covers(self, other: "Scope") -> bool:
        """Whether a run of this scope certainly includes every test of the other."""
        if self.variant not in (other.variant, ALL_VARIANTS) or (self.filters and {*self.filters} - {*other.filters}):
            return False
        if not self.paths or self.paths == other.paths:
            return True
        paths = other.paths or (USUAL_TESTS,)
        if not paths[0].startswith(self.paths):  # as for most pairs of runs
            return False
        chosen = set(self.paths)
        return all(any(path[: end.start()] in chosen for end in _END_OF_PATH_PART.finditer(path)) for path in paths)


class Run(NamedTuple):
    """One run of tests."""

    name: str
    """The program that was called, such as `pytest` or `make`."""
    runner: str
    """The runner that did the work. Empty if a script was called and its output does not tell."""
    folder: str
    scope: Scope
    result: RunResult


class Moment(NamedTuple):
    """When something happened in a session. `step` orders the programs within one command."""

    ts: float
    seq: int
    step: int = 0


class TimedRun(NamedTuple):
    """A run, and where in which session it happened."""

    at: Moment
    run: Run
    session_id: str = ""


class SuiteResult(NamedTuple):
    """How a suite stands after its latest run."""

    latest: TimedRun
    result: RunResult
    is_partial: bool
    """Whether the latest run passed, but left out tests that had failed before."""


def suite_results(runs: Iterable[TimedRun]) -> list[SuiteResult]:
    newest_first = sorted(runs, key=lambda timed: (timed.at.ts, timed.session_id, timed.at), reverse=True)
    results = []
    for suite in _by_suite(newest_first):
        latest = suite[0]
        is_partial = latest.run.result == "passed" and _has_open_failure(suite)
        results.append(SuiteResult(latest, "unknown" if is_partial else latest.run.result, is_partial))
    return results


def runs_that_matter(runs: Iterable[TimedRun]) -> tuple[TimedRun, ...]:
    """Drops the runs of one session that can no longer change a verdict, so that what a row keeps stays small."""
    kept: dict[tuple[str, str, str], list[TimedRun]] = {}
    for timed in sorted(runs, reverse=True):
        run = timed.run
        later = kept.setdefault((run.name, run.runner, run.folder), [])
        if (later and run.result == "unknown") or _is_passed_in(run.scope, later):
            continue
        if len(later) < _MOST_RUNS_KEPT:
            later.append(timed)
        elif len(later) == _MOST_RUNS_KEPT and run.result == "failed":
            # This failure stands for all older ones, so only a pass of the whole suite clears it.
            later.append(timed._replace(run=run._replace(scope=Scope())))
    return tuple(timed for later in kept.values() for timed in later)


def _by_suite(newest_first: list[TimedRun]) -> Iterable[list[TimedRun]]:
    """A script belongs to the suite of the runner that its output last showed, so `npm test` can mend `npx jest`."""
    shown: dict[tuple[str, str, str], str] = {}
    for _, run, _ in newest_first:
        if run.runner:
            shown.setdefault((run.name, run.scope.variant, run.folder), run.runner)
    suites: dict[tuple[str, str], list[TimedRun]] = {}
    for timed in newest_first:
        run = timed.run
        runner = shown.get((run.name, run.scope.variant, run.folder), run.name)
        suites.setdefault((runner, run.folder), []).append(timed)
    return suites.values()


def _has_open_failure(newest_first: list[TimedRun]) -> bool:
    passes: dict[Scope, TimedRun] = {}
    for timed in newest_first:
        if timed.run.result == "passed" and len(passes) < _MOST_RUNS_KEPT:
            passes[timed.run.scope] = timed
        elif timed.run.result == "failed" and not _is_passed_in(timed.run.scope, passes.values()):
            return True
    return False


def _is_passed_in(scope: Scope, runs: Iterable[TimedRun]) -> bool:
    return any(run.result == "passed" and run.scope.covers(scope) for _, run, _ in runs)
