"""How Pi is made to load the board's extension."""

from importlib import resources

from board.agents.pi import installation, launch
from board.agents.shared.hook_files import HookCalls, HookFiles


def _contents(calls: HookCalls) -> dict[str, str]:
    extension = resources.files(__package__).joinpath("extension.js").read_text(encoding="utf-8")
    return {"agent-board.js": calls.javascript + extension}


HOOK_FILES = HookFiles(
    user_folder=installation.config_folder,
    subfolder="extensions",
    contents=_contents,
    project_folder=".pi",
    describe_launch=launch.describe,
)
