"""The hooks file that `board connect` gives Copilot CLI."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from board.agents.copilot import installation, launch
from board.agents.shared.hook_files import HookCalls, HookFiles
from board.model.finding import Finding

# Never add preToolUse or permissionRequest: they fire for calls that need no permission too, and can deny a call.
_EVENTS = "sessionStart userPromptSubmitted notification postToolUse errorOccurred agentStop sessionEnd".split()
# The settings may have comments, so they are searched and not parsed.
_HOOKS_OFF = re.compile(r'^[^/\n]*"disableAllHooks"\s*:\s*true', re.MULTILINE)


def _contents(calls: HookCalls) -> dict[str, str]:
    hooks = {event: [{"type": "command", "bash": calls.shell(event), "timeoutSec": 5}] for event in _EVENTS}
    return {"agent-board.json": json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"}


def _find_obstacles(_folder: Path) -> Iterator[Finding]:
    for path in (installation.config_folder() / name for name in ("settings.json", "config.json")):
        with contextlib.suppress(OSError):
            if path.is_file() and _HOOKS_OFF.search(path.read_text(errors="replace")):
                yield Finding("problem", f"Copilot CLI runs no hooks: disableAllHooks is on in {path}.", "Turn it off.")


HOOK_FILES = HookFiles(
    user_folder=installation.config_folder,
    subfolder="hooks",
    contents=_contents,
    project_folder=".github",
    find_obstacles=_find_obstacles,
    advice_after_change="Copilot CLI reads its hooks when it starts, so restart any that is open.",
    describe_launch=launch.describe,
)
