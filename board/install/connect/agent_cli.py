"""The agent CLIs that can be connected, as they are installed on this machine."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Literal, NamedTuple

from board.agents.catalog import AGENTS
from board.agents.shared.hook_files import HookFiles
from board.agents.shared.hook_settings import HookEvent, HookSettings, Version
from board.client.hook import ANSWER_TIMEOUT_SECONDS
from board.install.connect.settings import Handler

Scope = Literal["user", "project"]
SCOPES: tuple[Scope, ...] = ("user", "project")


class SettingsCli(NamedTuple):
    """An agent whose hooks are entries in a settings file that it shares with the user."""

    name: str
    title: str
    hooks: HookSettings

    def settings_path(self, scope: Scope) -> Path:
        if scope == "user":
            return self.hooks.user_folder() / self.hooks.user_file
        return Path.cwd() / self.hooks.project_folder / self.hooks.project_file

    def scopes(self) -> tuple[Scope, ...]:
        """In the user's home folder, both scopes may be the same file."""
        return ("user",) if self.settings_path("project") == self.settings_path("user") else SCOPES

    def is_installed(self) -> bool:
        return _is_installed(self)

    def version(self) -> Version | None:
        try:
            done = subprocess.run([self.name, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=15)
        except (OSError, subprocess.TimeoutExpired):
            return None
        found = re.search(rb"(\d+)\.(\d+)\.(\d+)", done.stdout)
        return tuple(map(int, found.groups())) if found and done.returncode == 0 else None

    def approval_event(self) -> HookEvent | None:
        approval = self.hooks.approval
        return next((event for event in self.hooks.events if approval and event.name == approval.event), None)

    def handlers(
        self, command: str, version: Version | None, approval_command: str | None = None
    ) -> dict[str, Handler]:
        """The board's handler for each event that this release of the CLI has."""
        hooks = self.hooks
        version = version or hooks.assumed_version
        unset = "".join(f"unset {name}; " for name, since in hooks.reliable_since.items() if version < since)
        has_async = hooks.async_since is not None and version >= hooks.async_since
        handlers = {}
        for event in hooks.events:
            handler: Handler = {"type": "command", "command": unset + command, "timeout": hooks.timeout}
            if approval_command and event == self.approval_event():
                handler["command"] = unset + approval_command
                handler["timeout"] += ANSWER_TIMEOUT_SECONDS
            elif has_async and not event.blocking:
                handler["async"] = True
            if event.since <= version:
                handlers[event.name] = handler
        return handlers


class FilesCli(NamedTuple):
    """An agent whose hooks are files of the board's own."""

    name: str
    title: str
    hooks: HookFiles

    def folder(self, scope: Scope) -> Path:
        project = self.hooks.project_folder
        base = Path.cwd() / project if scope == "project" and project else self.hooks.user_folder()
        return base.absolute() / self.hooks.subfolder

    def scopes(self) -> tuple[Scope, ...]:
        return ("user",) if self.folder("project") == self.folder("user") else SCOPES

    def is_installed(self) -> bool:
        return _is_installed(self)


AgentCli = SettingsCli | FilesCli
"""An agent that has hooks. Its name is also its command, and the last part of its /hooks/ route."""


def _is_installed(cli: AgentCli) -> bool:
    # An editor's extension has the folder, but no command.
    return bool(shutil.which(cli.name)) or cli.hooks.user_folder().is_dir()


def _cli(name: str, title: str, hooks: HookSettings | HookFiles) -> AgentCli:
    return FilesCli(name, title, hooks) if isinstance(hooks, HookFiles) else SettingsCli(name, title, hooks)


CLIS = {agent.name: _cli(agent.name, agent.title, agent.hook_settings) for agent in AGENTS if agent.hook_settings}
