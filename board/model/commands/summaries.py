"""Finds the lines in which test runners sum up a run."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from board.model.regexes import regex
from board.model.suites import RunResult
from board.model.text import without_terminal_codes

# The label that a task runner or a container puts before each line, such as `[test] ` or `web:test: `.
_LINE_LABEL = regex(r"\n(?:\[(?!INFO|ERROR|WARN)[\w:./@-]++\]|[\w./@-]++[: ]test[\w-]*+:|[\w-]++ ++\|) ")
_COUNT = regex(r"(?<!\d)(\d{1,9}) ([a-z]+)")
_PYTEST_COUNT = r"\d++ (?:subtests )?(?:passed|failed|errors?|skipped|deselected|xfailed|xpassed|warnings?|reruns?)"


class Summary(NamedTuple):
    """What one line of a runner's output says. A run in which no test ran is `unknown`."""

    runner: str
    result: RunResult
    is_final: bool = True
    """False for a line about one package or module, after which another may still fail."""


def _result(failed: object, passed: object) -> RunResult:
    return "failed" if failed else "passed" if passed else "unknown"


def _counted(text: str) -> RunResult:
    """Reads a list such as `2 failed, 10 passed`."""
    words = {word for count, word in _COUNT.findall(text.replace("subtests ", "")) if int(count)}
    return _result(words & {"failed", "error", "errors", "failing"}, words & {"passed", "xpassed", "passing", "flaky"})


def _lines(pattern: str) -> Callable[[str], Iterator[re.Match[str]]]:
    """Finds the lines that start with the pattern. The leading line break makes the search several times faster."""
    lines = regex(rf"\n[ \t]*+(?:{pattern})", re.MULTILINE)
    return lambda text: lines.finditer(text)  # naming the method here would compile the pattern at import


_PYTEST = _lines(
    rf"=*+ ?((?:{_PYTEST_COUNT}(?:, )?)++|no tests ran)(?: in [\d.]++ ?s(?:econds)?(?: \([\d:]++\))?)? ?=*+ *+$"
)
_PYTEST_FAILURE = _lines(r"(?:FAILED|ERROR) [\w./-]+?\.py(?:::|$| - )")
_UNITTEST = _lines(r"Ran (\d{1,9}) tests? in [\d.]++s\s++(OK|FAILED|NO TESTS RAN)(?: \((?:skipped=(\d{1,9})\))?)?")
_UNITTEST_FAILURE = _lines(r"FAILED \((?:failures|errors|unexpected successes)=\d")
_JEST = _lines(r"(?:Test Suites: ++(.*+)\n[ \t]*+)?Tests: ++(\d.*+)|Test Suites: ++(\d++ failed)|No tests found")
_VITEST = _lines(
    r"(?:Test Files  ++(.*+)\n[ \t]*+)?Tests  ++(\d.*+|no tests)"
    r"(?:\n[ \t]*+Type Errors  ++(.*+))?(?:\n[ \t]*+Errors  ++(.*+))?"
    r"|Test Files  ++(\d++ failed)|No test files found"
)
_MOCHA = _lines(r"(\d++ passing)(?: \(\w++\))?(?:\s++\d++ pending)?(?:\s++(\d++ failing))? *+$|(\d++ failing) *+$")
_PLAYWRIGHT = _lines(r"(\d++ failed)\n +\[|(\d++ passed) \([\d.]++m?[smh]\)$")
_NODE = _lines(r"[#ℹ] pass (\d{1,9})\n[#ℹ] fail (\d{1,9})$(?:\n[#ℹ] cancelled [1-9])?")
_BUN = _lines(r"(\d{1,9}) pass\n(?: *+\d++ (?:skip|todo)\n)*+ *+(\d{1,9}) fail$")
_RSPEC = _lines(r"(\d{1,9}) examples?, (\d{1,9}) failures?(?:, (\d{1,9}) pending)?(, \d++ errors? occurred)?")
_CARGO = _lines(
    r"test result: (?:ok|FAILED)\. (.*+)|Summary \[[ \d.s]++\] [\d/]++ tests? run: (.*+)"
    r"|(error: (?:test failed|doctest failed|test run failed|\d++ targets? failed))"
)
_MAVEN = _lines(
    r"(?:\[\w++\] )?Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9})(?:, Skipped: (\d{1,9}))?(.*+)"
    r"|(?:\[INFO\] )(No tests to run|Tests are skipped)"
)
_MAVEN_FAILURE = _lines(r"\[ERROR\] (?:Failed to execute goal .*?)?There (?:are|were) test failures")
_GRADLE_FAILURE = _lines(
    r"\d++ tests? completed, \d++ failed|> Task \S*?:(?:test|\w{1,60}Test) FAILED|> There were failing tests"
)
_GRADLE_TASK = _lines(r"(?:> Task |(?=:))\S*?:(?:test|\w{1,60}Test)(?: ([A-Z-]++))?$")
_DOTNET = _lines(
    r"(?:Passed|Failed|Skipped)! ++- Failed: ++(\d{1,9}), Passed: ++(\d{1,9})"
    r"|Test summary: total: \d++[,;] failed: (\d{1,9})[,;] succeeded: (\d{1,9})"
    r"|Test [Rr]un (?:summary: )?(?:(Failed|Aborted)|(Successful|Passed))[.!]|No test (?:is available|matches)"
)
# Go indents what a test logs, so only a line that starts in the first column is its own.
_GO = regex(
    r"\n(?:(?P<failed>FAIL(?:$|[ \t]++\S++[ \t]++(?:[\d.]++s|\[\w++ failed\]))|--- FAIL: )"
    r"|ok[ \t]++\S++[ \t]++(?:[\d.]++s|\(cached\))(?P<rest>.*+)|\?[ \t]++\S++[ \t]++\[no test files\])",
    re.MULTILINE,
)


def _pytest(text: str) -> Iterator[Summary]:
    found = [Summary("pytest", _counted(line[1])) for line in _PYTEST(text) if _is_pytest_summary(line)]
    yield from found
    if not found and any(_PYTEST_FAILURE(text)):
        yield Summary("pytest", "failed")


def _is_pytest_summary(line: re.Match[str]) -> bool:
    """Linters also print lines such as `2 errors`, but they give no time."""
    return " in " in line[0] or "passed" in line[1] or "failed" in line[1]


def _unittest(text: str) -> Iterator[Summary]:
    lines = list(_UNITTEST(text))
    for line in lines:
        yield Summary("unittest", _result(line[2] == "FAILED", int(line[1]) > int(line[3] or 0)))
    if not lines and any(_UNITTEST_FAILURE(text)):
        yield Summary("unittest", "failed")


def _javascript(text: str) -> Iterator[Summary]:
    for runner, find in (("jest", _JEST), ("vitest", _VITEST), ("mocha", _MOCHA), ("playwright", _PLAYWRIGHT)):
        for line in find(text):
            # A file that passed may hold only skipped tests, so the count of files tells only of failures.
            files = _counted(line[1] or "") if runner in ("jest", "vitest") else None
            counts = line.groups("")[1 if files else 0 :]
            yield Summary(runner, "failed" if files == "failed" else _counted(" ".join(counts)))
    for runner, find in (("node", _NODE), ("bun", _BUN)):
        for line in find(text):
            yield Summary(runner, _result(int(line[2]) or "cancelled" in line[0], int(line[1])))


def _go(text: str) -> Iterator[Summary]:
    if "\n--- PASS: " in text and text.rstrip().endswith("\nPASS"):  # `grep PASS` drops the package's own line
        yield Summary("go", "passed", is_final=False)
    for line in _GO.finditer(text):
        has_tests = line["rest"] is not None and "[no tests to run]" not in line["rest"]
        yield Summary("go", _result(line["failed"], has_tests), is_final=False)


def _cargo(text: str) -> Iterator[Summary]:
    for line in _CARGO(text):
        yield Summary("cargo", "failed" if line[3] else _counted(line[1] or line[2]), is_final=bool(line[2]))


def _rspec(text: str) -> Iterator[Summary]:
    for line in _RSPEC(text):
        yield Summary("rspec", _result(int(line[2]) or line[4], int(line[1]) > int(line[3] or 0)))


def _maven(text: str) -> Iterator[Summary]:
    if any(_MAVEN_FAILURE(text)):  # `tail` often leaves only this, since some twenty lines follow the totals
        yield Summary("mvn", "failed")
        return
    lines = list(_MAVEN(text))
    totals = [line for line in lines if line[1] and "Time elapsed" not in line[5]]
    is_final = "BUILD SUCCESS" in text
    # A class's own line counts a flaky test as failed although its second try passed, so the totals come first.
    for line in totals or lines:
        run, failures, errors, skipped = (int(count or 0) for count in line.groups()[:4])
        if totals or failures or errors or is_final:
            yield Summary("mvn", _result(failures or errors, run > skipped), is_final)


def _gradle(text: str) -> Iterator[Summary]:
    if any(_GRADLE_FAILURE(text)):
        yield Summary("gradle", "failed")
    elif "\nBUILD SUCCESSFUL" in text and (states := {line[1] for line in _GRADLE_TASK(text)}):
        yield Summary("gradle", _result(False, states - {"NO-SOURCE", "SKIPPED"}))


def _dotnet(text: str) -> Iterator[Summary]:
    for line in _DOTNET(text):
        failed, passed = line[5] or int(line[1] or line[3] or 0), line[6] or int(line[2] or line[4] or 0)
        yield Summary("dotnet", _result(failed, passed), is_final=line[3] is not None)


_READERS: dict[str, Callable[[str], Iterator[Summary]]] = {
    "pytest": _pytest,
    "unittest": _unittest,
    **dict.fromkeys(("jest", "vitest", "mocha", "playwright", "node", "bun"), _javascript),
    "go": _go,
    "cargo": _cargo,
    "rspec": _rspec,
    "mvn": _maven,
    "gradle": _gradle,
    "dotnet": _dotnet,
}


def plain_output(output: str) -> str:
    """The output without colours and line labels, and with a line break before each line."""
    text = without_terminal_codes(output)
    return _LINE_LABEL.sub("\n", "\n" + text.replace("\r\n", "\n").replace("\r", "\n"))


@functools.lru_cache(maxsize=4)  # one command may run many runners, which all share its output
def summaries_in(text: str, runner: str | None = None) -> tuple[Summary, ...]:
    """The summaries of one runner, or of all, in a `plain_output`. Those of each runner are in order."""
    if runner is None:
        return tuple(summary for read in dict.fromkeys(_READERS.values()) for summary in read(text))
    read = _READERS.get(runner)
    return tuple(summary for summary in read(text) if summary.runner == runner) if read else ()
