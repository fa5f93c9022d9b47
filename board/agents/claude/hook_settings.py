"""How Claude Code is configured to run the board's hook."""

from board.agents.claude import installation, launch
from board.agents.shared.hook_settings import ApprovalHook, HookEvent, HookSettings

HOOK_SETTINGS = HookSettings(
    user_folder=installation.config_folder,
    user_file="settings.json",
    project_folder=".claude",
    project_file="settings.local.json",
    assumed_version=(2, 0, 0),
    timeout=5,
    off_switch=("disableAllHooks", True),
    reliable_since={launch.ENTRYPOINT_VARIABLE: (2, 0, 0)},  # 1.0.62 says "cli" for a headless run too
    approval=ApprovalHook("PermissionRequest", launch.TERMINAL_ENTRYPOINT, launch.is_dialog_open),
    describe_launch=launch.describe,
    # Never add WorktreeCreate: a handler for that event replaces Claude Code's own way of making worktrees.
    events=(
        HookEvent("SessionStart", (1, 0, 62)),
        HookEvent("UserPromptSubmit", (1, 0, 62)),
        # In the background, this hook often starts after the next PermissionRequest's, and would end that wait.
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
        # A headless run exits right after these events. They must arrive before the board sees the process gone.
        HookEvent("Stop", (1, 0, 62), blocking=True),
        HookEvent("StopFailure", (2, 1, 90), blocking=True),
        HookEvent("SessionEnd", (2, 0, 0), blocking=True),
    ),
)
