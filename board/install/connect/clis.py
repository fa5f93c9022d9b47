"""What the installer has to know about each agent CLI. Another CLI is one more entry in CLIS."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from board.client.asking import PATIENCE

Scope = Literal["user", "project"]
SCOPES: tuple[Scope, ...] = ("user", "project")
Version = tuple[int, ...]


@dataclass(frozen=True)
class HookEvent:
    name: str
    # The oldest release that was seen to know it. An unknown name makes a CLI warn, or drop all of its settings.
    since: Version
    blocking: bool = False


@dataclass(frozen=True)
class AgentCli:
    name: str  # also its command, and the last part of its /hooks/ route
    title: str
    folder: str
    folder_variable: str
    user_file: str
    project_file: str
    events: tuple[HookEvent, ...]
    assumed_version: Version
    timeout: int  # in the CLI's own unit
    off_switch: tuple[str, bool] | None  # the setting, with dots, and its value that turns all hooks off
    true_since: dict[str, Version]  # variables that mislead in older releases, where the hook must not see them
    approval_event: str | None = None  # one whose hook can answer a dialog that shows meanwhile
    async_since: Version | None = (0,)  # None where every hook blocks
    variable_names_parent: bool = False  # whether its variable stands for HOME, and not for the folder
    allows_comments: bool = False
    uses_login_shell: bool = False  # which may be fish, or another that is not POSIX
    needs_trust: bool = False
    merges_scopes: bool = True  # whether it runs equal hooks of two scopes only once

    def user_folder(self) -> Path:
        given = os.environ.get(self.folder_variable)
        folder = Path(given or Path.home()).expanduser().absolute()
        return folder if given and not self.variable_names_parent else folder / self.folder

    def settings_path(self, scope: Scope) -> Path:
        return self.user_folder() / self.user_file if scope == "user" else Path.cwd() / self.folder / self.project_file

    def scopes(self) -> tuple[Scope, ...]:
        """In the home folder, the project's file may be the user's."""
        return ("user",) if self.settings_path("project") == self.settings_path("user") else SCOPES

    def is_installed(self) -> bool:
        # An editor's extension has the folder and no command.
        return bool(shutil.which(self.name)) or self.user_folder().is_dir()

    def version(self) -> Version | None:
        try:
            said = subprocess.run([self.name, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=15)
        except (OSError, subprocess.TimeoutExpired):
            return None
        found = re.search(rb"(\d+)\.(\d+)\.(\d+)", said.stdout)
        return tuple(map(int, found.groups())) if found and said.returncode == 0 else None

    def handlers(self, command: str, version: Version | None, asking: str | None = None) -> dict[str, dict[str, Any]]:
        """Our handler for each event that this release knows. `asking` is the command for approvals, if wanted."""
        version = version or self.assumed_version
        hiding = "".join(f"unset {name}; " for name, since in self.true_since.items() if version < since)
        handler = {"type": "command", "command": hiding + command, "timeout": self.timeout}
        has_async = self.async_since is not None and version >= self.async_since
        handlers = {
            event.name: handler if event.blocking or not has_async else handler | {"async": True}
            for event in self.events
            if event.since <= version
        }
        if asking and self.approval_event in handlers:
            handlers[self.approval_event] = handler | {"command": hiding + asking, "timeout": PATIENCE + self.timeout}
        return handlers


CLAUDE = AgentCli(
    name="claude",
    title="Claude Code",
    folder=".claude",
    folder_variable="CLAUDE_CONFIG_DIR",
    user_file="settings.json",
    project_file="settings.local.json",
    assumed_version=(2, 0, 0),
    timeout=5,
    off_switch=("disableAllHooks", True),
    true_since={"CLAUDE_CODE_ENTRYPOINT": (2, 0, 0)},  # 1.0.62 says "cli" for a headless run too
    approval_event="PermissionRequest",
    # Never WorktreeCreate: a handler for it replaces the making of worktrees.
    events=(
        HookEvent("SessionStart", (1, 0, 62)),
        HookEvent("UserPromptSubmit", (1, 0, 62)),
        # If async, it is often timed after the PermissionRequest that follows it, and would end that wait.
        HookEvent("PreToolUse", (1, 0, 62), blocking=True),
        HookEvent("PostToolUse", (1, 0, 62)),
        HookEvent("PostToolUseFailure", (2, 1, 0)),
        HookEvent("PostToolBatch", (2, 1, 119)),
        HookEvent("PermissionRequest", (2, 1, 0)),
        HookEvent("PermissionDenied", (2, 1, 90)),
        HookEvent("Notification", (1, 0, 62)),
        HookEvent("Elicitation", (2, 1, 90)),
        HookEvent("ElicitationResult", (2, 1, 90)),
        HookEvent("SubagentStart", (2, 1, 0)),
        HookEvent("SubagentStop", (1, 0, 62)),
        HookEvent("PostCompact", (2, 1, 90)),
        HookEvent("PostModelSwitch", (2, 1, 260)),
        HookEvent("Interrupt", (2, 1, 358)),
        # A headless run exits right after these, and they have to be in before its process is seen to be gone.
        HookEvent("Stop", (1, 0, 62), blocking=True),
        HookEvent("StopFailure", (2, 1, 90), blocking=True),
        HookEvent("SessionEnd", (2, 0, 0), blocking=True),
    ),
)

CODEX = AgentCli(
    name="codex",
    title="Codex CLI",
    folder=".codex",
    folder_variable="CODEX_HOME",
    user_file="hooks.json",
    project_file="hooks.json",
    assumed_version=(0, 130, 0),
    timeout=3,  # the most that it allows for SessionEnd and Interrupt
    off_switch=None,
    true_since={},
    async_since=(0, 177, 0),  # 0.130 skips an async hook altogether
    uses_login_shell=True,
    needs_trust=True,
    merges_scopes=False,
    events=(
        HookEvent("SessionStart", (0, 130, 0), blocking=True),  # it brings the labels, and a short run would cut it off
        HookEvent("UserPromptSubmit", (0, 130, 0)),
        HookEvent("PreToolUse", (0, 130, 0), blocking=True),
        HookEvent("PermissionRequest", (0, 130, 0)),
        HookEvent("PostToolUse", (0, 130, 0)),
        HookEvent("PostCompact", (0, 130, 0)),
        HookEvent("SubagentStart", (0, 177, 0)),
        HookEvent("SubagentStop", (0, 177, 0)),
        HookEvent("Interrupt", (0, 177, 0)),
        HookEvent("Stop", (0, 130, 0), blocking=True),
        HookEvent("SessionEnd", (0, 177, 0), blocking=True),
    ),
)

GEMINI = AgentCli(
    name="gemini",
    title="Gemini CLI",
    folder=".gemini",
    folder_variable="GEMINI_CLI_HOME",
    user_file="settings.json",
    project_file="settings.json",
    assumed_version=(0, 30, 0),
    timeout=5000,
    off_switch=("hooksConfig.enabled", False),
    true_since={},
    async_since=None,
    variable_names_parent=True,
    allows_comments=True,
    # Never the model's events: they fire for each streamed chunk, and carry the whole conversation.
    events=(
        *(
            HookEvent(name, (0, 30, 0))
            for name in "SessionStart BeforeAgent BeforeTool Notification AfterTool AfterAgent".split()
        ),
        HookEvent("SessionEnd", (0, 72, 0)),  # with a hook for it, 0.30 adds debugging text to a headless run's output
    ),
)

CLIS = {cli.name: cli for cli in (CLAUDE, CODEX, GEMINI)}
