"""How Gemini CLI is configured to run the board's hook."""

from board.agents.gemini import installation, launch
from board.agents.shared.hook_settings import HookEvent, HookSettings

HOOK_SETTINGS = HookSettings(
    user_folder=installation.config_folder,
    user_file="settings.json",
    project_folder=".gemini",
    project_file="settings.json",
    assumed_version=(0, 30, 0),
    timeout=5000,
    off_switch=("hooksConfig.enabled", False),
    async_since=None,
    allows_comments=True,
    describe_launch=launch.describe,
    # Never add the model's events: they fire for each streamed chunk, and carry the whole conversation.
    events=(
        *(
            HookEvent(name, (0, 30, 0))
            for name in "SessionStart BeforeAgent BeforeTool Notification AfterTool AfterAgent".split()
        ),
        HookEvent("SessionEnd", (0, 72, 0)),  # in 0.30, this hook adds debugging text to a headless run's output
    ),
)
