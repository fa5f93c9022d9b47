"""Registers `board mcp` in an agent CLI's settings, takes it out again, and checks it for `board doctor`."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from board.agents.catalog import AGENTS
from board.agents.shared.mcp_settings import SERVER_NAME, McpSettings
from board.install.connect import settings
from board.install.connect.agent_cli import SCOPES, Scope
from board.install.connect.changes import Change, SettingsError, backed_up_texts, read, reporting_errors
from board.install.connect.server_text import ServerText
from board.model.finding import Finding
from board.system.home import Home

# An agent's PATH may lack `board`, and it may not pass BOARD_HOME on. With -P, a project's own folder named `board`
# cannot take the package's place. These words also tell the board's entry from the owner's, so they must not change.
_RUN_BOARD = ("-P", "-m", "board")
_ARGUMENTS = [*_RUN_BOARD, "mcp", "--home"]


class McpCli(NamedTuple):
    """An agent CLI that takes MCP servers."""

    name: str
    title: str
    mcp: McpSettings

    def files(self, scope: Scope) -> list[Path]:
        return (
            list(self.mcp.user_files()) if scope == "user" else [Path.cwd() / name for name in self.mcp.project_files]
        )

    def registered_in(self, scope: Scope) -> list[Path]:
        """A file that does not mention the server is not parsed, so its faults trouble only those who use --mcp."""
        found = []
        for path in self.files(scope):
            with contextlib.suppress(OSError):
                if SERVER_NAME.encode() in path.read_bytes() and _command_of(self._entry_in(path)):
                    found.append(path)
        return found

    def adding(self, scope: Scope, home: Home) -> Change:
        files = self.files(scope)
        for path in files:
            if (entry := self._entry_in(path)) is not None and not _command_of(entry):
                raise SettingsError(f"{path} has a server of your own named {SERVER_NAME}. Rename or remove it first.")
        path = next(iter(self.registered_in(scope) or filter(Path.exists, files)), files[-1])
        command = [sys.executable, *_ARGUMENTS, str(home.root)]
        with reporting_errors(path):
            before, editor = read(path), self._editor(path)
            entry = editor.entry(before or "")
            if _command_of(entry) == command:
                return Change(path, before, before)
            # What the owner or the CLI has added to the entry, such as a timeout, stays.
            wanted = (entry if isinstance(entry, dict) else {}) | self.mcp.entry(command)
            return Change(path, before, editor.with_entry(before or "", wanted))

    def removing(self, path: Path, home: Home) -> Change:
        with reporting_errors(path):
            before, editor = read(path) or "", self._editor(path)
            entry, after = editor.entry(before), editor.with_entry(before, None)
            # Removing the server also removes an empty setting or file that the owner had. The backup restores those.
            backups = backed_up_texts(home, path, editor.entry)
            original = next((text for text in backups if editor.entry(text) is None), None)
            with contextlib.suppress(ValueError):
                if original is not None and isinstance(entry, dict):
                    restored = editor.with_entry(editor.with_entry(original, entry), None)
                    if restored == after:
                        return Change(path, before, original)
            return Change(path, before, None if after in ("", settings.EMPTY) and not path.is_symlink() else after)

    def findings(self, home: Home) -> Iterator[Finding]:
        # In the user's home folder, both scopes may be the same file.
        scopes = {path: scope for scope in reversed(SCOPES) for path in self.registered_in(scope)}
        for path, scope in scopes.items():
            mend = f"Run `board connect {self.name} --mcp{' --scope project' * (scope == 'project')}`."
            server = f"{self.title}'s MCP server in {path}"
            entry = self._entry_in(path)
            python, *_, its_home = _command_of(entry) or ("", "")
            if not can_run_board(python):
                yield Finding("problem", f"{server} cannot start: {python} is gone or has no board.", mend)
            elif its_home != str(home.root):
                yield Finding("note", f"{server} reads another home, {its_home}.", mend)
            elif _is_disabled(entry):
                yield Finding("note", f"{server} is switched off there.")
            else:
                yield Finding("ok", f"{self.title} has the board's MCP server in {path}.")

    def _editor(self, path: Path) -> ServerText:
        return ServerText(path.suffix, self.mcp.key, allows_comments=self.mcp.allows_comments)

    def _entry_in(self, path: Path) -> object:
        with reporting_errors(path):
            return self._editor(path).entry(read(path) or "")


MCP_CLIS = {agent.name: McpCli(agent.name, agent.title, agent.mcp) for agent in AGENTS if agent.mcp}


def mcp_findings(home: Home) -> Iterator[Finding]:
    for cli in MCP_CLIS.values():
        try:
            yield from cli.findings(home)
        except SettingsError as error:
            yield Finding("problem", str(error), "Correct the file.")


@functools.cache
def can_run_board(python: str) -> bool:
    """Tries it with as little environment as an agent may give its servers."""
    variables = {name: os.environ[name] for name in ("HOME", "PATH", "LANG") if name in os.environ}
    try:
        command = [python, *_RUN_BOARD, "--version"]
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _command_of(entry: object) -> list[str] | None:
    """The words of an entry that `board connect` wrote, wherever in the entry its CLI keeps them."""
    if not isinstance(entry, dict):
        return None
    command, arguments = entry.get("command"), entry.get("args")
    words = [
        *(command if isinstance(command, list) else [command]),
        *(arguments if isinstance(arguments, list) else []),
    ]
    if words[1:-1] == _ARGUMENTS:
        return list(map(str, words))
    return next(filter(None, map(_command_of, entry.values())), None)


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and (entry.get("enabled") is False or entry.get("disabled") is True)
