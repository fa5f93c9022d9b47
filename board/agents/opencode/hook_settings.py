"""The plugin that `board connect` gives OpenCode."""

from importlib import resources

from board.agents.opencode import installation
from board.agents.shared.hook_files import HookCalls, HookFiles


def _contents(calls: HookCalls) -> dict[str, str]:
    plugin = resources.files(__package__).joinpath("plugin.js").read_text(encoding="utf-8")
    return {"agent-board.js": f"{calls.javascript}\n{plugin}"}


HOOK_FILES = HookFiles(
    user_folder=installation.config_folder,
    subfolder="plugins",
    contents=_contents,
    project_folder=".opencode",
    advice_after_change="OpenCode loads plugins when it starts, so restart any that is running.",
)
