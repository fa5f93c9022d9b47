"""Whether each agent CLI is connected, and what keeps its hooks from arriving."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from board.install.connect import codex_trust, settings
from board.install.connect.changes import read
from board.install.connect.clis import CLIS, AgentCli, Scope
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home


@dataclass(frozen=True)
class Problem:
    what: str
    mend: str


@dataclass(frozen=True)
class Connection:
    cli: str
    title: str
    installed: bool
    scope: Scope
    settings: Path
    connected: bool
    problems: tuple[Problem, ...]


def connections(home: Home) -> list[Connection]:
    """Each CLI's user scope, and the current folder's project scope where that is connected or has a problem."""
    found = [_inspect(home, cli, scope) for cli in CLIS.values() for scope in cli.scopes()]
    return [each for each in found if each.scope == "user" or each.connected or each.problems]


def obstacles(cli: AgentCli, path: Path) -> Iterator[Problem]:
    """What keeps the hooks in this file from running, though they are right."""
    if cli.off_switch:
        yield from _switched_off(cli, *cli.off_switch)
    if cli.needs_trust:
        yield from (Problem(*obstacle) for obstacle in codex_trust.obstacles(cli.user_folder(), path))


def _switched_off(cli: AgentCli, name: str, value: bool) -> Iterator[Problem]:
    """The setting that turns hooks off, in the most specific file that has a say for the current folder."""
    project = cli.settings_path("project")
    for path in (project, project.with_name(cli.user_file), cli.settings_path("user")):
        try:
            found: object = settings.parse(read(path) or "", comments=cli.allows_comments)
        except (ValueError, OSError):
            continue  # the CLI skips such a file too
        for key in name.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None and bool(found) == value:
            yield Problem(f"{name} in {path} keeps every hook from running.", "Remove that setting.")
        if found is not None:
            return


def _inspect(home: Home, cli: AgentCli, scope: Scope) -> Connection:
    path = cli.settings_path(scope)
    connected, problems = False, []
    try:
        text = read(path) or ""
        settings.parse(text, comments=cli.allows_comments)
        if connected := bool(settings.ours(text)):
            again = f"Run `board connect {cli.name}{' --scope project' if scope == 'project' else ''}`."
            problems = [Problem(fault, again) for fault in _faults(HookCopy(home), cli, text)]
            problems += obstacles(cli, path)
    except (ValueError, OSError) as error:
        problems = [Problem(f"{path} cannot be used: {error}.", "Correct the file.")]
    return Connection(cli.name, cli.title, cli.is_installed(), scope, path, connected, tuple(problems))


def _faults(copy: HookCopy, cli: AgentCli, text: str) -> Iterator[str]:
    """What connecting again would mend."""
    command, present = copy.command(cli.name), settings.ours(text)
    if any(not handler["command"].endswith((command, copy.asking_command(cli.name))) for handler in present.values()):
        yield f"The hooks do not run {copy.script}: they were edited, or belong to another home or release."
        return
    if not os.access(copy.interpreter, os.X_OK):
        yield f"The hook's Python, {copy.interpreter.resolve()}, is gone."
    if not copy.script.is_file():
        yield f"The hook, {copy.script}, is gone."
    elif not copy.is_current():
        yield f"The hook, {copy.script}, is not the one of this release of the board."
    if version := cli.version():
        events, known = {event for event, _, _ in present}, cli.handlers(command, version).keys()
        if missing := known - events:
            yield f"{cli.title} has events that are not connected: {', '.join(sorted(missing))}."
        if unknown := events - known:
            yield f"This release of {cli.title} may not know these events: {', '.join(sorted(unknown))}."
