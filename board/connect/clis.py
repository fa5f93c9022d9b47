"""What the installer has to know about each agent CLI. Another CLI is one more entry in CLIS."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from board.connect.asking import PATIENCE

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
    off_switch: str  # the setting that turns all hooks off
    true_since: dict[str, Version]  # variables that mislead in older releases, where the hook must not see them
    approval_event: str | None = None  # one whose hook can answer a dialog that shows meanwhile

    def user_folder(self) -> Path:
        return Path(os.environ.get(self.folder_variable) or Path.home() / self.folder).expanduser().absolute()

    def settings_path(self, scope: Scope) -> Path:
        return self.user_folder() / self.user_file if scope == "user" else Path.cwd() / self.folder / self.project_file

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
        handlers = {
            event.name: handler if event.blocking else handler | {"async": True}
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
    off_switch="disableAllHooks",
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

CLIS = {cli.name: cli for cli in (CLAUDE,)}
