"""How Codex is configured to run the board's hook, and whether the user has trusted that hook."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from board.agents.codex import installation, launch
from board.agents.shared.hook_settings import HandlerPosition, HookEvent, HookSettings
from board.model.finding import Finding

_HOW_TO_TRUST = 'Start `codex` and accept them under "Hooks need review" or /hooks. Until then it skips them silently.'


def _find_obstacles(hooks_file: Path, positions: Collection[HandlerPosition]) -> Iterator[Finding]:
    """Reads the switch and the trust records in `config.toml`. Only the user may change that file."""
    path = installation.config_folder() / "config.toml"
    try:
        config = tomllib.loads(path.read_bytes().decode())
    except FileNotFoundError:
        config = {}
    except (ValueError, OSError):
        return  # Codex does not start with such a file, and says why
    if _table(config, "features").get("hooks") is False:
        yield Finding("problem", f"features.hooks in {path} keeps every hook from running.", "Remove that setting.")
    records = _table(_table(config, "hooks"), "state")
    untrusted = 0
    for event, group, handler in positions:
        key = f"{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{group}:{handler}"
        record = _table(records, f"{hooks_file}:{key}") or _table(records, f"{hooks_file.resolve()}:{key}")
        untrusted += "trusted_hash" not in record or record.get("enabled") is False
    if untrusted:
        text = f"Codex does not trust the board's hooks for {untrusted} of {len(positions)} events yet."
        yield Finding("problem", text, _HOW_TO_TRUST)


def _table(parent: Mapping[str, object], name: str) -> Mapping[str, object]:
    table = parent.get(name)
    return table if isinstance(table, dict) else {}


HOOK_SETTINGS = HookSettings(
    user_folder=installation.config_folder,
    user_file="hooks.json",
    project_folder=".codex",
    project_file="hooks.json",
    assumed_version=(0, 130, 0),
    timeout=3,  # the longest that Codex allows for SessionEnd and Interrupt
    async_since=(0, 177, 0),  # 0.130 skips an async hook altogether
    uses_login_shell=True,
    merges_scopes=False,
    find_obstacles=_find_obstacles,
    advice_after_change=f"Hooks that are new or changed need your trust. {_HOW_TO_TRUST}",
    describe_launch=launch.describe,
    drop_inherited=launch.drop_inherited,
    events=(
        # This event brings the labels, and a short run would exit before a background hook had delivered them.
        HookEvent("SessionStart", (0, 130, 0), blocking=True),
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
