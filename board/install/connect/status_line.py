"""Wraps the status line's command in a CLI's settings, so that the board gets a copy of its input.

The wrapper holds the owner's own command, so that command can be put back with no other file at hand.
"""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from board.install.connect import json_text, settings
from board.install.connect.agent_cli import SettingsCli
from board.install.connect.changes import Change, backed_up_texts, read, reporting_errors
from board.install.connect.hook_copy import HookCopy
from board.model.finding import Finding
from board.system.home import Home

_KEY = "statusLine"
_COMMAND = (_KEY, "command")
# The dot keeps the input's last line break, which the shell would drop.
_READ_INPUT = "board_input=$(cat; echo .); "
_WRITE_INPUT = 'printf %s "${board_input%.}"'
_RUN_OWN = f"{_WRITE_INPUT} 2>/dev/null | eval "


def _wrapper(sender: str, own: str | None) -> str:
    """The copy is sent in the background, and holds none of the CLI's pipes open, so the CLI does not wait for it."""
    send = f"(exec >/dev/null 2>&1; {_WRITE_INPUT} | {sender} &)"
    run_own = "" if own is None else f"; {_RUN_OWN}{shlex.quote(own)}"
    return f"{_READ_INPUT}{send}{run_own} {settings.SIGNATURE}"


def _command_in(text: str) -> str | None:
    """None where the settings have no status line. Raises ValueError for one that is not a command."""
    if _KEY not in (parsed := settings.parse(text)):
        return None
    given = parsed[_KEY]
    if not isinstance(given, dict) or given.get("type") != "command" or not isinstance(given.get("command"), str):
        raise ValueError(f'its "{_KEY}" is not of the form {{"type": "command", "command": "…"}}')
    return str(given["command"])


def _is_wrapped(text: str) -> bool:
    given = settings.parse(text).get(_KEY)
    return isinstance(given, dict) and str(given.get("command")).startswith(_READ_INPUT)


def _own_command(text: str) -> str | None:
    command = _command_in(text)
    if command is None or not _is_wrapped(text):
        return command
    _, has_own, quoted = command.removesuffix(settings.SIGNATURE).partition(_RUN_OWN)
    if not command.endswith(settings.SIGNATURE) or len(words := shlex.split(quoted)) != bool(has_own):
        raise ValueError(f'the board\'s wrapper in its "{_KEY}" was edited. Put your own command back by hand')
    return words[0] if has_own else None


def is_connected(path: Path) -> bool:
    with reporting_errors(path):
        return _is_wrapped(read(path) or "")


def adding(path: Path, sender: str) -> Change:
    with reporting_errors(path):
        before = read(path)
        text = settings.or_empty(before or "")
        command, wanted = _command_in(text), _wrapper(sender, _own_command(text))
        if command is None:
            return Change(path, before, json_text.append(text, (), {"type": "command", "command": wanted}, key=_KEY))
        after = text if command == wanted else json_text.replace(text, _COMMAND, json.dumps(wanted, ensure_ascii=False))
        return Change(path, before, after)


def removing(path: Path, home: Home) -> Change:
    with reporting_errors(path):
        before = read(path)
        if before is None or not _is_wrapped(before):
            return Change(path, before, before)
        if (own := _own_command(before)) is None:
            return Change(path, before, json_text.remove(before, (_KEY,)))
        return Change(path, before, json_text.replace(before, _COMMAND, _spelling(own, home, path)))


def _spelling(own: str, home: Home, path: Path) -> str:
    """JSON can spell one string in many ways. A backup has the owner's way."""
    for text in backed_up_texts(home, path):
        try:
            if _command_in(text) == own:
                return json_text.value_at(text, _COMMAND)
        except ValueError:
            continue
    return json.dumps(own, ensure_ascii=False)


def findings(copy: HookCopy, cli: SettingsCli, text: str) -> Iterator[Finding]:
    """Checks the wrapper in the user's settings, whose text is given. Raises ValueError for an edited one."""
    if not _is_wrapped(text):
        return
    if _command_in(text) != _wrapper(copy.status_command(cli.name), _own_command(text)):
        problem = f"The status line does not run {copy.script}: it was edited, or belongs to another home or release."
        yield Finding("problem", problem, f"Run `board connect {cli.name} --status-line`.")
        return
    yield Finding("ok", f"{cli.title}'s status line reports context windows and plan limits.")
    project = cli.settings_path("project")
    for path in {project, project.with_name(cli.hooks.user_file)} - {cli.settings_path("user")}:
        try:
            if _KEY in settings.parse(read(path) or ""):
                yield Finding("note", f"{path} has its own status line, so sessions in this folder report neither.")
        except (ValueError, OSError):
            continue  # the CLI skips such a file too
