"""Finds out whether each agent CLI is connected, and what keeps its hooks from arriving."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from board.client.destination import Destination
from board.install.connect import settings, status_line
from board.install.connect.agent_cli import CLIS, AgentCli, FilesCli, Scope, SettingsCli
from board.install.connect.changes import SettingsError, read
from board.install.connect.hook_copy import HookCopy
from board.install.connect.own_files import OwnFiles
from board.model.finding import Finding
from board.system.home import Home
from board.system.lock import running_url


@dataclass(frozen=True)
class Connection:
    """The state of the board's hooks in one settings file, or in one folder of plugins or hooks."""

    cli: str
    title: str
    installed: bool
    scope: Scope
    settings: Path
    connected: bool
    findings: tuple[Finding, ...]


def connections(home: Home) -> list[Connection]:
    """Each CLI's user scope, and the current folder's project scope where that is connected or has a problem."""
    places = [(cli, scope) for cli in CLIS.values() for scope in cli.scopes()]
    with ThreadPoolExecutor(len(places)) as pool:  # a CLI may take a second to give its version
        found = list(pool.map(lambda place: _inspect(home, *place), places))
    return [each for each in found if each.scope == "user" or each.connected or each.findings]


def obstacles(cli: SettingsCli, path: Path) -> Iterator[Finding]:
    """The CLI's own settings that keep correct hooks in this file from running."""
    if cli.hooks.off_switch:
        yield from _switched_off(cli, *cli.hooks.off_switch)
    if cli.hooks.find_obstacles:
        yield from cli.hooks.find_obstacles(path, settings.board_handlers(read(path) or ""))


def _switched_off(cli: SettingsCli, name: str, off_value: bool) -> Iterator[Finding]:
    """The most specific file that has the setting decides whether hooks run in the current folder."""
    project = cli.settings_path("project")
    for path in (project, project.with_name(cli.hooks.user_file), cli.settings_path("user")):
        try:
            value: object = settings.parse(read(path) or "", comments=cli.hooks.allows_comments)
        except (ValueError, OSError):
            continue  # the CLI skips such a file too
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None and bool(value) == off_value:
            yield Finding("problem", f"{name} in {path} keeps every hook from running.", "Remove that setting.")
        if value is not None:
            return


def _inspect(home: Home, cli: AgentCli, scope: Scope) -> Connection:
    mend = f"Run `board connect {cli.name}{' --scope project' if scope == 'project' else ''}`."
    if isinstance(cli, FilesCli):
        return _inspect_files(HookCopy(home), cli, scope, mend)
    path = cli.settings_path(scope)
    connected, findings = False, []
    try:
        text = read(path) or ""
        settings.parse(text, comments=cli.hooks.allows_comments)
        if connected := bool(settings.board_handlers(text)):
            findings = [*_reasons_to_reconnect(HookCopy(home), cli, text, mend), *obstacles(cli, path)]
        findings += status_line.findings(HookCopy(home), cli, text)
    except (ValueError, OSError) as error:
        findings = [Finding("problem", f"{path} cannot be used: {error}.", "Correct the file.")]
    return Connection(cli.name, cli.title, cli.is_installed(), scope, path, connected, tuple(findings))


def _inspect_files(copy: HookCopy, cli: FilesCli, scope: Scope, mend: str) -> Connection:
    connected, findings = False, []
    try:
        present = OwnFiles.read(cli.folder(scope))
        if connected := bool(present.intact or present.edited):
            findings = [*_state_of_files(copy, cli, present, mend), *_state_of_copy(copy, mend)]
            findings += cli.hooks.find_obstacles(present.folder) if cli.hooks.find_obstacles else []
    except (SettingsError, OSError) as error:
        findings = [Finding("problem", str(error), "Make the folder readable.")]
    return Connection(cli.name, cli.title, cli.is_installed(), scope, cli.folder(scope), connected, tuple(findings))


def _state_of_files(copy: HookCopy, cli: FilesCli, present: OwnFiles, mend: str) -> Iterator[Finding]:
    wanted = copy.own_files(cli)
    for name in present.in_the_way(wanted):
        yield Finding("note", present.why_left(name), f"For the board's own file, first move that one away. {mend}")
    for change in present.changes(wanted):
        if change.before is None:
            yield Finding("problem", f"{change.path} is missing.", mend)
        else:
            yield Finding("note", f"{change.path} is from another release of the board, or another home.", mend)
    for path in (present.folder / name for name in present.intact):
        if cli.hooks.executable and not os.access(path, os.X_OK):
            yield Finding("problem", f"{path} is not executable.", "Make it so with `chmod u+x`.")


def _hook_address(copy: HookCopy) -> str | None:
    """The address that `board connect` gave the hook. None if a variable overrides it, or the hook is not there."""
    if os.environ.get("BOARD_URL") or os.environ.get("BOARD_PORT") or not copy.script.is_file():
        return None
    found = re.search(r"^URL = '(.*)'$", copy.script.read_text(encoding="utf-8", errors="replace"), re.MULTILINE)
    return found[1] if found else None


def _misses_daemon(copy: HookCopy, url: str) -> bool:
    """An address that is known to be another board's, such as an SSH forward, is taken to be meant."""
    destination = Destination(str(copy.home.root), url, "")
    return not destination.is_own_daemon() and not destination.is_other_board()


def _state_of_copy(copy: HookCopy, mend: str) -> Iterator[Finding]:
    def problem(text: str) -> Finding:
        return Finding("problem", text, mend)

    if not os.access(copy.interpreter, os.X_OK):
        yield problem(f"The hook's Python, {copy.interpreter.resolve()}, is gone.")
    if not copy.script.is_file():
        yield problem(f"The hook, {copy.script}, is gone.")
    elif (condition := copy.condition()) == "damaged":
        yield problem(f"The hook, {copy.script}, or one of its modules was changed or removed.")
    elif condition == "other release":
        yield Finding("note", f"The hook, {copy.script}, is from another release of the board. It still works.", mend)
    if (own_url := running_url(copy.home)) and (url := _hook_address(copy)) and _misses_daemon(copy, url):
        yield problem(f"The hook posts to {url}, but this home's board is at {own_url}.")


def _reasons_to_reconnect(copy: HookCopy, cli: SettingsCli, settings_text: str, mend: str) -> Iterator[Finding]:
    def problem(text: str) -> Finding:
        return Finding("problem", text, mend)

    command, present = copy.command(cli.name), settings.board_handlers(settings_text)
    if any(not handler["command"].endswith((command, copy.asking_command(cli.name))) for handler in present.values()):
        yield problem(f"The hooks do not run {copy.script}: they were edited, or belong to another home or release.")
        return
    yield from _state_of_copy(copy, mend)
    if version := cli.version():
        events, known = {position.event for position in present}, cli.handlers(command, version).keys()
        if missing := known - events:
            yield problem(f"{cli.title} has events that are not connected: {', '.join(sorted(missing))}.")
        if unknown := events - known:
            yield problem(f"This release of {cli.title} may not know these events: {', '.join(sorted(unknown))}.")
