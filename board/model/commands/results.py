"""Decides how each test runner in one command ended.

A runner's own summary decides. Without one an exit status does, but only if it is certainly the runner's.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from board.model.commands.runners import Invocation
from board.model.commands.scripts import Script, logs_of
from board.model.commands.steps import SETUP_PROGRAMS, Step, Words, joined
from board.model.commands.summaries import Summary, plain_output, summaries_in
from board.model.regexes import regex
from board.model.suites import Run, RunResult

_FILE_PRINTERS = ("cat", "tail", "head", "grep", "egrep", "rg", "sed", "awk")
_LOG_FILE = regex(r"\.(?:log|txt|out|output)$")
_LINE_LIMIT = regex(r"(?:-n ?|--lines[= ]|-)(\d{1,9})")
WAS_CUT = regex(r"(?:lines|characters|chars|tokens) truncated|[Oo]utput (?:too large|truncated)| cut …\]")
_EXIT_CODE = regex(r"\n(?:Error: )?Exit code:? (\d{1,3})$", re.MULTILINE)
_TIMED_OUT = regex(r"\n(?:Error: )?Command (?:timed out|was (?:automatically )?cancelled)")
# After any of these, some tests never ran: an interrupt, a crash of pytest, a .NET project that does not compile, or a
# tox environment that failed.
_ENDED_EARLY = regex(
    r"\n(?:!++ (?:KeyboardInterrupt|_pytest\.outcomes\.Exit)|INTERNALERROR>|signal: (?:interrupt|killed)|Terminated\b"
    r"|Killed\b|[^\n(]{1,300}+\([\d,]++\): error [A-Z]{2,5}\d| *+[\w.-]++: FAIL code \d)"
)
# With any of these, an exit status of 0 does not show that tests ran and passed.
_EMPTY_SUCCESS = regex(
    r"\n(?:g?make(?:\[\d++\])?: (?:Nothing to be done for .test|.test\S*+ is up to date|\[.*\(ignored\))"
    r"|(?:Error: )?[Nn]o tests?(?: were)?(?: found| executed| specified| configured| yet|$))",
    re.MULTILINE,
)
_PRINTED_FAILURE = regex(
    r"\n(?:g?make(?:\[\d++\])?: \*\*\* \[[^\]\n]*?test|npm (?:ERR!|error) (?:Test failed|Lifecycle script `test)"
    r"| ?ELIFECYCLE |ERROR task failed|(?:\[\w++\] )?BUILD FAIL|error: could not compile)"
)
_SETUP_FAILED = regex(r"\bcd:(?:\d++:)? (?:no such file|can't cd|[^\n:]{1,300}: No such file)|/activate: No such file")
_NO_SUCH_SCRIPT = regex(r"[Mm]issing script: |No rule to make target .test|no task \S{1,80} found")
_STATUS_VARIABLE = regex(r"\$\?|\$\{PIPESTATUS\[0\]\}")
_PYTEST_NO_TESTS = 5
_TIMEOUT_STATUS, _NOT_FOUND_STATUSES, _SIGNAL_STATUSES = 124, (126, 127), (129, 130, 137, 141, 143)


class Ending(NamedTuple):
    """How a whole call ended."""

    ok: bool | None
    exit_code: int | None
    is_finished: bool
    """False for a call that was stopped, or that goes on in the background."""


class RunReader:
    """Works out the result of each runner that one command calls, from the output that they all share."""

    def __init__(self, script: Script, invocations: dict[int, Invocation], text: str, ending: Ending) -> None:
        self._steps, self._invocations, self._text = script.steps, invocations, text
        exit_code = ending.exit_code
        if exit_code is None and ending.ok is False and (stated := _EXIT_CODE.match(text)):
            exit_code = int(stated[1])
        was_stopped = exit_code in (_TIMEOUT_STATUS, *_SIGNAL_STATUSES) or (not ending.ok and _TIMED_OUT.search(text))
        self._ending = Ending(ending.ok, exit_code, ending.is_finished and not was_stopped)
        self._has_ended_early = bool(_ENDED_EARLY.search(text))

    def runs(self) -> Iterator[tuple[int, Run]]:
        summaries = self._summaries_by_step()
        has_chain_failed, previous = False, -1
        for at, invocation in self._invocations.items():
            has_chain_failed = has_chain_failed and all(
                step.needs_previous for step in self._steps[previous + 1 : at + 1]
            )
            previous = at
            if not summaries[at] and (has_chain_failed or not invocation.is_certain or self._never_started(at)):
                continue
            result = self._result(at, summaries[at])
            has_chain_failed = result == "failed" and not self._steps[at].readers
            runner = runner_shown(invocation, summaries[at])
            yield at, Run(invocation.name, runner, invocation.folder, invocation.scope, result)

    def _summaries_by_step(self) -> dict[int, Sequence[Summary]]:
        if self._prints_other_results():
            return dict.fromkeys(self._invocations, ())
        groups: dict[str | None, list[int]] = {}
        for at, invocation in self._invocations.items():
            groups.setdefault(None if invocation.is_script else invocation.name, []).append(at)
        shares: dict[int, Sequence[Summary]] = {}
        for runner, positions in groups.items():
            found = [one for one in summaries_in(self._text, runner) if runner or one.runner not in groups]
            shares |= self._shared_out(found, positions)
        return shares

    def _shared_out(self, summaries: list[Summary], positions: list[int]) -> dict[int, Sequence[Summary]]:
        """Says which summaries belong to which of several calls of one runner."""
        if len(positions) == 1:
            return {positions[0]: summaries}
        is_in_order = len({one.runner for one in summaries}) == 1 and all(one.is_final for one in summaries)
        between = self._steps[positions[0] : positions[-1] + 1]
        is_chain = all(step.needs_previous for step in between[1:]) and not any(s.readers or s.outputs for s in between)
        if is_in_order and (len(summaries) == len(positions) or (is_chain and len(summaries) < len(positions))):
            return {at: summaries[number : number + 1] for number, at in enumerate(positions)}
        # The owner of each summary is not known, so a failure counts against every call that may have had it.
        is_usable = len(summaries) >= len(positions) or worst_of(summaries) == "failed"
        nameless = [one._replace(runner="") for one in summaries] if is_usable else []
        return {at: () if self._status(at) else nameless for at in positions}

    def _prints_other_results(self) -> bool:
        """Whether the command also prints an older log, or text of its own, that could pass for a summary."""
        logs = {log for at in self._invocations for log in logs_of(self._steps[at])}
        for step in self._steps:
            if step.outputs:
                continue
            if step.program in ("echo", "printf") and summaries_in(plain_output(" ".join(step.words[1:]))):
                return True
            files = (joined(step.folder, word) for word in step.words[1:] if _LOG_FILE.search(word))
            if step.program in _FILE_PRINTERS and not logs.issuperset(files):
                return bool(summaries_in(self._text))
        return False

    def _never_started(self, at: int) -> bool:
        step, text = self._steps[at], self._text
        if self._status(at) or len(text) > 4000:
            return False
        program = re.escape(step.program)
        return bool(
            (step.owns_failure and self._ending.exit_code in _NOT_FOUND_STATUSES)
            or re.search(rf"{program}: (?:command )?not found|not found: {program}|No module named {program}\b", text)
            or (step.program == "pytest" and "error: unrecognized arguments" in text)
            or (step.needs_previous and _SETUP_FAILED.search(text))
            or (self._invocations[at].is_script and _NO_SUCH_SCRIPT.search(text))
        )

    def _result(self, at: int, summaries: Sequence[Summary]) -> RunResult:
        step, invocation, status = self._steps[at], self._invocations[at], self._status(at)
        is_watching = any(word.startswith(("--watch", "watch")) for word in step.words)
        if (is_watching or (status and not invocation.is_script)) and summaries and summaries[-1].is_final:
            summaries = summaries[-1:]  # the others are of earlier rounds, or were printed by the tests themselves
        said = worst_of(summaries)
        if said == "failed" or (summaries and said == "unknown"):
            return said
        found_none = invocation.name == "pytest" and step.owns_failure and self._ending.exit_code == _PYTEST_NO_TESTS
        if found_none or (self._has_ended_early and not status):
            return "unknown"
        if not summaries:
            if status is None and invocation.name == "gradle" and "\nBUILD SUCCESSFUL" in self._text:
                return "passed"  # Gradle prints no counts when every test passes
            if status is None or (status and self._may_have_run_nothing(at)):
                return "unknown"
            return "passed" if status else "failed"
        if status:
            return "passed"
        is_final = summaries[-1].is_final
        if is_final and not invocation.is_script and not step.is_repeated:
            return "unknown" if self._may_hide_failures(at, is_final) else "passed"
        # More could have followed this summary, so it counts only if the output shows the run to its end.
        is_whole = self._ending.is_finished and not step.is_background and not self._may_hide_failures(at, False)
        return "passed" if is_whole and (is_final or status is None) else "unknown"

    def _may_have_run_nothing(self, at: int) -> bool:
        """A file of pytest's tests that is run as a program only defines them, and prints nothing."""
        step = self._steps[at]
        is_silent = not self._text.strip() and not step.outputs
        may_be_empty = self._invocations[at].name.startswith("test_") or "--if-present" in step.words
        return (is_silent and may_be_empty) or bool(_EMPTY_SUCCESS.search(self._text))

    def _status(self, at: int) -> bool | None:
        """Whether the runner exited with 0, or None if that is not certain."""
        step, ending = self._steps[at], self._ending
        if not ending.is_finished or step.is_background:
            return None
        if ending.ok and step.shares_success:
            return True
        if ending.ok is False and step.owns_failure:
            return False
        if (echoed := self._echoed_status(at)) is not None:
            return None if echoed >= _TIMEOUT_STATUS else echoed == 0
        is_alone = self._follows_only_setup(at) and len(self._steps) == at + 1 + len(step.readers)
        return False if is_alone and _PRINTED_FAILURE.search(self._text) else None

    def _follows_only_setup(self, at: int) -> bool:
        return all(step.program in ("", *SETUP_PROGRAMS) for step in self._steps[:at])

    def _echoed_status(self, at: int) -> int | None:
        """The status that a command such as `pytest; echo "exit: $?"` prints."""
        step = self._steps[at]
        echo = next(iter(self._steps[at + 1 + len(step.readers) :][:1]), Step())
        line = " ".join(echo.words[1:])
        variable = _STATUS_VARIABLE.search(line)
        if echo.program != "echo" or not variable or (step.readers and variable[0] == "$?") or step.is_repeated:
            return None
        before, after = re.escape(line[: variable.start()]), re.escape(line[variable.end() :])
        printed = re.findall(rf"^{before}(\d{{1,3}}){after}$", self._text, re.MULTILINE)
        # After `lint && pytest`, a status other than 0 may be the linter's.
        is_only_suspect = not step.needs_previous or self._follows_only_setup(at)
        return int(printed[0]) if len(printed) == 1 and (is_only_suspect or printed[0] == "0") else None

    def _may_hide_failures(self, at: int, is_final: bool) -> bool:
        """Whether a failure could be missing from the output, which shows only passes."""
        step, logs = self._steps[at], logs_of(self._steps[at])
        filters = list(step.readers)
        for later in self._steps[at + 1 :] if logs else ():
            if later.program in _FILE_PRINTERS and any(joined(later.folder, word) in logs for word in later.words):
                filters += [later.words, *later.readers]
        # These two print their failures on a line after the count of passes.
        if is_final and self._invocations[at].name not in ("mocha", "playwright"):
            return any(words[:1] == ("grep",) and any(map(_prints_only_matches, words)) for words in filters)
        ending = self._text[-300:] if len(self._text) > 4000 else self._text
        is_cut = bool(WAS_CUT.search(ending) or WAS_CUT.search(self._text[:300]))
        return is_cut or any(self._may_drop_failures(words) for words in filters)

    def _may_drop_failures(self, words: Words) -> bool:
        arguments = " ".join(words[1:])
        match words[:1]:
            case ("tee" | "cat",):
                return False
            case ("tail",):
                # Most runners end on a line that tells of any failure, but `dotnet test` only lists its projects.
                return "! " in self._text and "- Failed:" in self._text and self._fills(arguments)
            case ("head",):
                return "-c" in arguments or self._fills(arguments)
            case ("grep" | "egrep" | "rg",):
                is_inverted = any(word[:1] == "-" and word[1:].isalpha() and "v" in word for word in words)
                names_failures = "fail" in arguments.lower() or "test result" in arguments or "Tests" in arguments
                return names_failures == is_inverted or any(map(_prints_only_matches, words))
        return True

    def _fills(self, arguments: str) -> bool:
        """Whether the output has as many lines as `head` or `tail` lets through. Agents trim a few blank lines."""
        limit = _LINE_LIMIT.search(arguments)
        return self._text.count("\n") + 2 >= (int(limit[1]) if limit else 10)


def _prints_only_matches(word: str) -> bool:
    return word[:1] == "-" and word[1:].isalpha() and "o" in word


def worst_of(summaries: Sequence[Summary]) -> RunResult:
    """A package without tests does not count against the others."""
    results = {summary.result for summary in summaries}
    return "failed" if "failed" in results else "passed" if "passed" in results else "unknown"


def runner_shown(invocation: Invocation, summaries: Sequence[Summary]) -> str:
    if not invocation.is_script:
        return invocation.name
    return "+".join(sorted({summary.runner for summary in summaries}))
