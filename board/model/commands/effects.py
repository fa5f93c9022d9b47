"""What a finished call did: the tests that it ran with their results, and the files that it wrote."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from board.model.commands.results import Ending, RunReader, runner_shown, worst_of
from board.model.commands.runners import Invocation
from board.model.commands.scripts import Script, script_of
from board.model.commands.steps import SETUP_PROGRAMS, Step, joined
from board.model.commands.summaries import plain_output, summaries_in
from board.model.commands.writes import says_nothing_changed
from board.model.event import Event
from board.model.regexes import regex
from board.model.suites import Run, Scope

_COMMAND_KINDS = ("command", "test", "check", "git", "tool")
_MOST_WRITERS_CHECKED = 8
# With these errors an agent answers a call that it never handed to a shell, or gave up because another call failed.
_NOT_RUN = regex(
    r"(?:Error: )?(?:<tool_use_error>|PreToolUse:|Hook PreToolUse|Permission (?:to use|for this)|InputValidationError"
    r"|failed to parse function arguments"
    r"|Command rejected because|params(?:/\w++)? must |Tool execution (?:blocked|denied))"
)


class Effects(NamedTuple):
    """Each run and each path comes with the position of its step, which tells what came first within one command."""

    runs: tuple[tuple[int, Run], ...] = ()
    writes: tuple[tuple[int, str], ...] = ()


NO_EFFECTS = Effects()


def effects_of(event: Event) -> Effects:
    """Folders and paths are absolute, or relative to the session's folder."""
    is_test = event["kind"] == "test"
    if not is_test and ("cmd" not in event or event["kind"] not in _COMMAND_KINDS):
        return NO_EFFECTS
    if (ending := ending_of(event)) is None:
        return NO_EFFECTS
    folder = folder_of(event)
    if "cmd" not in event:
        return _reported(event["summary"], event.get("detail", event["summary"]), ending, folder)
    script = script_of(event["cmd"])
    if not (is_test or script.invocations or script.writes):
        return NO_EFFECTS
    return _of_command(event["cmd"], event.get("detail", ""), ending, folder, is_test)


def ending_of(event: Event) -> Ending | None:
    """None for a call that never ran, or that has no result yet."""
    facts = event.get("facts", {})
    outcome = facts.get("outcome")
    if outcome == "denied" or (outcome is None and facts.get("pending") and "ok" not in event):
        return None
    exit_code = facts.get("exitCode")
    if exit_code is None and event.get("ok") is False and _NOT_RUN.match(event.get("detail", "")):
        return None
    return Ending(
        event.get("ok") if exit_code is None else exit_code == 0,
        exit_code,
        outcome in (None, "done", "failed") and not facts.get("detached"),
    )


def folder_of(event: Event) -> str:
    return joined(event.get("cwd", ""), event.get("facts", {}).get("folder", ""))


def placed_in(folder: str, run: Run) -> Run:
    """The run, with its own folder as seen from `folder`."""
    return Run(run.name, run.runner, joined(folder, run.folder), run.scope, run.result)


def check_passed(event: Event) -> bool:
    """For a check that ended well: whether that is the checker's own exit status, and not that of a pipe."""
    if event.get("facts", {}).get("detached"):
        return False
    return "cmd" not in event or all(step.shares_success for step in script_of(event["cmd"]).checks)


def _reported(title: str, output: str, ending: Ending, folder: str) -> Effects:
    """A test event without a command. Its title may name the runner, and its `ok` is about the tests themselves."""
    named = next(iter(script_of(title).invocations.values()), Invocation("", "", Scope(), is_script=True))
    summaries = summaries_in(plain_output(output))
    said = worst_of(summaries)
    if said != "failed" and not ending.is_finished:
        said = "unknown"
    elif ending.ok is False or (ending.ok and not summaries):
        said = "passed" if ending.ok else "failed"
    return Effects(((0, Run(named.name, runner_shown(named, summaries), joined(folder, named.folder), Scope(), said)),))


@functools.lru_cache(maxsize=8)  # storing an event asks twice: for its own result, and for the session's verdict
def _of_command(command: str, output: str, ending: Ending, folder: str, is_test: bool) -> Effects:
    script, text = script_of(command), plain_output(output)
    invocations = {at: invocation for at, invocation in script.invocations.items() if invocation.runs_tests}
    if is_test and not script.invocations:
        # The sender says that this command runs tests, so its first real program is taken for the runner.
        programs = ((at, step) for at, step in enumerate(script.steps) if step.program not in ("", *SETUP_PROGRAMS))
        at, step = next(programs, (0, Step()))
        script = script._replace(steps=script.steps or [step])
        invocations = {at: Invocation(step.program, step.folder, Scope(step.words[1:]), is_script=True)}
    runs = RunReader(script, invocations, text, ending).runs() if invocations else ()
    writes = [(at, joined(folder, path)) for at in _writers(script, text, ending) for path in script.writes[at]]
    return Effects(tuple([(at, placed_in(folder, run)) for at, run in runs]), tuple(writes))


def _writers(script: Script, text: str, ending: Ending) -> Iterator[int]:
    """The positions of the steps that write files, less those that evidently changed nothing."""
    for number, at in enumerate(script.writes):
        step = script.steps[at]
        was_refused = ending.ok is False and step.owns_failure and step.program == "git" and "CONFLICT" not in text
        if not was_refused and not (number < _MOST_WRITERS_CHECKED and says_nothing_changed(step, text)):
            yield at
