"""Finds out whether each agent CLI is connected, and what keeps its hooks from arriving."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from board.client.destination import Destination
from board.install.connect import settings
from board.install.connect.agent_cli import CLIS, AgentCli, Scope
from board.install.connect.changes import read
from board.install.connect.hook_copy import HookCopy
from board.model.finding import Finding
from board.system.home import Home
from board.system.lock import running_url


@dataclass(frozen=True)
class Connection:
    """The state of the board's hooks in one settings file."""

    cli: str
    title: str
    installed: bool
    scope: Scope
    settings: Path
    connected: bool
    findings: tuple[Finding, ...]


def connections(home: Home) -> list[Connection]:
    """Each CLI's user scope, and the current folder's project scope where that is connected or has a problem."""
    found = [_inspect(home, cli, scope) for cli in CLIS.values() for scope in cli.scopes()]
    return [each for each in found if each.scope == "user" or each.connected or each.findings]


def obstacles(cli: AgentCli, path: Path) -> Iterator[Finding]:
    """The CLI's own settings that keep correct hooks in this file from running."""
    if cli.hooks.off_switch:
        yield from _switched_off(cli, *cli.hooks.off_switch)
    if cli.hooks.find_obstacles:
        yield from cli.hooks.find_obstacles(path, settings.board_handlers(read(path) or ""))


def _switched_off(cli: AgentCli, name: str, off_value: bool) -> Iterator[Finding]:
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
    path = cli.settings_path(scope)
    connected, findings = False, []
    try:
        text = read(path) or ""
        settings.parse(text, comments=cli.hooks.allows_comments)
        if connected := bool(settings.board_handlers(text)):
            mend = f"Run `board connect {cli.name}{' --scope project' if scope == 'project' else ''}`."
            findings = [*_reasons_to_reconnect(HookCopy(home), cli, text, mend), *obstacles(cli, path)]
    except (ValueError, OSError) as error:
        findings = [Finding("problem", f"{path} cannot be used: {error}.", "Correct the file.")]
    return Connection(cli.name, cli.title, cli.is_installed(), scope, path, connected, tuple(findings))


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


def _reasons_to_reconnect(copy: HookCopy, cli: AgentCli, settings_text: str, mend: str) -> Iterator[Finding]:
    def problem(text: str) -> Finding:
        return Finding("problem", text, mend)

    command, present = copy.command(cli.name), settings.board_handlers(settings_text)
    if any(not handler["command"].endswith((command, copy.asking_command(cli.name))) for handler in present.values()):
        yield problem(f"The hooks do not run {copy.script}: they were edited, or belong to another home or release.")
        return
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
    if version := cli.version():
        events, known = {position.event for position in present}, cli.handlers(command, version).keys()
        if missing := known - events:
            yield problem(f"{cli.title} has events that are not connected: {', '.join(sorted(missing))}.")
        if unknown := events - known:
            yield problem(f"This release of {cli.title} may not know these events: {', '.join(sorted(unknown))}.")
