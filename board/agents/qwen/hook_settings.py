"""How Qwen Code is configured to run the board's hook."""

from board.agents.qwen import installation, launch
from board.agents.shared.hook_settings import HookEvent, HookSettings

_OLDEST = (0, 15, 0)
_IN_BACKGROUND = """SessionStart PermissionRequest PreToolUse PostToolUse PostToolUseFailure Notification
    SubagentStop StopFailure"""

HOOK_SETTINGS = HookSettings(
    user_folder=installation.config_folder,
    user_file="settings.json",
    project_folder=".qwen",
    project_file="settings.json",
    assumed_version=_OLDEST,
    timeout=5000,  # 0.15 counts in milliseconds, and later releases do so for 1000 or more
    off_switch=("disableAllHooks", True),
    allows_comments=True,
    describe_launch=launch.describe,
    events=(
        *(HookEvent(name, _OLDEST) for name in _IN_BACKGROUND.split()),
        # A background hook gets its payload only when the CLI is next idle, which is seconds after a first prompt.
        HookEvent("UserPromptSubmit", _OLDEST, blocking=True),
        # At its exit, the CLI kills the hooks that run in the background.
        *(HookEvent(name, _OLDEST, blocking=True) for name in ("Stop", "SessionEnd")),
    ),
)
