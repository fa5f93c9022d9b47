"""What a command sets out to do, as far as its text alone tells: run tests, run a check, or write files."""

import functools
import re
from typing import NamedTuple

from board.model.commands.runners import SCRIPT_RUNNERS, Invocation, invocation_of, script_name
from board.model.commands.steps import Step, joined, steps_of
from board.model.commands.writes import inline_writers, written_paths

_CHECKERS = frozenset("ruff mypy pyright flake8 pylint eslint tsc shellcheck golangci-lint rubocop pre-commit".split())
_BUILD_TOOLS = frozenset("go cargo deno mvn mvnw gradle gradlew dotnet mix swift bazel".split())
_CHECK_SCRIPT = re.compile(r"(?:lint|check|clippy|vet|typecheck)(?:[:_-]\S+)?")
_MOST_RUNNERS = 32


class Script(NamedTuple):
    """A parsed command. The keys of its dictionaries are positions in `steps`."""

    steps: list[Step]
    invocations: dict[int, Invocation]
    writes: dict[int, list[str]]
    checks: list[Step]


@functools.lru_cache(maxsize=1024)  # a call is read when it starts, when it ends, and whenever a page shows it
def script_of(command: str) -> Script:
    steps = steps_of(command)
    invocations: dict[int, Invocation] = {}
    for at, step in enumerate(steps):
        if len(invocations) < _MOST_RUNNERS and (invocation := invocation_of(step)):
            invocations[at] = invocation
    checks = [step for step in steps if _is_check(step)]
    writes = {at: paths for at, step in enumerate(steps) if (paths := written_paths(step))}
    if writes:
        logs = {log for step in [*checks, *(steps[at] for at in invocations)] for log in logs_of(step)}
        writes = {at: rest for at, paths in writes.items() if (rest := [path for path in paths if path not in logs])}
    for at in inline_writers(steps, command):
        writes[at] = [steps[at].folder]
    return Script(steps, invocations, writes, checks)


def command_kind(command: str) -> str:
    """The kind of the event for a shell command."""
    script = script_of(command)
    if any(invocation.runs_tests and invocation.is_certain for invocation in script.invocations.values()):
        return "test"
    if script.checks:
        return "check"
    return "git" if any(step.program in ("git", "gh") for step in script.steps) else "command"


def logs_of(step: Step) -> set[str]:
    """The files that receive the step's output, by a redirect or through `tee`."""
    copies = (word for words in step.readers if words[:1] == ("tee",) for word in words[1:])
    return {*step.outputs, *(joined(step.folder, path) for path in copies)}


def _is_check(step: Step) -> bool:
    if step.program in SCRIPT_RUNNERS:
        name = script_name(step)
        return name in _CHECKERS or bool(_CHECK_SCRIPT.fullmatch(name))
    if step.program in _BUILD_TOOLS:
        return bool(_CHECK_SCRIPT.fullmatch(next((word for word in step.words[1:] if word[:1] not in "-+"), "")))
    return step.program in _CHECKERS
