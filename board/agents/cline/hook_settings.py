"""The hook scripts that `board connect` gives Cline."""

from board.agents.cline import installation, launch
from board.agents.shared.hook_files import HookCalls, HookFiles

_EVENTS = (
    "TaskStart",
    "TaskResume",
    "PreToolUse",
    "PostToolUse",
    "TaskComplete",
    "TaskError",
    "TaskCancel",
    "SessionShutdown",
)


def _contents(calls: HookCalls) -> dict[str, str]:
    """Cline runs every script that is named after the event, with any of several endings and in any letter case.

    People name theirs `TaskStart` or `TaskStart.sh`, so the board's take a rare ending and run beside those.
    """
    return {f"{event}.bash": f"#!/bin/sh\n{calls.shell(event)}\n" for event in _EVENTS}


HOOK_FILES = HookFiles(
    user_folder=installation.config_folder,
    subfolder="hooks",
    contents=_contents,
    project_folder=".cline",
    executable=True,
    advice_after_change="Cline looks for hooks when a session starts, so they apply from its next session.",
    describe_launch=launch.describe,
)
