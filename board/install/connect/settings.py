"""Finds and edits the board's handlers in the text of a CLI's settings: {"hooks": {event: [{"hooks": [handler]}]}}."""

import json
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from board.agents.shared.hook_settings import HandlerPosition
from board.install.connect import json_text

# Ends each of the board's commands, which tells them from the user's, whichever home or release wrote them.
SIGNATURE = "# agent-activity-board"
APPROVAL_SUFFIX = f" ask || cat >/dev/null; exit 0 {SIGNATURE}"
EMPTY = "{}\n"

Handler = TypedDict("Handler", {"type": str, "command": str, "timeout": int, "async": NotRequired[bool]})

_SPACE = " \t\r\n\ufeff"


def parse(text: str, *, comments: bool = True) -> dict[str, Any]:
    """Raises a ValueError that says what is wrong with the settings."""
    try:
        settings = json.loads(or_empty(json_text.without_comments(text) if comments else text).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON (line {error.lineno}, column {error.colno}: {error.msg})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(settings.get("hooks", {}), dict):
        raise ValueError('its "hooks" is not an object')
    return settings


def board_handlers(text: str) -> dict[HandlerPosition, Handler]:
    return {
        HandlerPosition(event, group_index, index): cast(Handler, handler)
        for event, groups in parse(text).get("hooks", {}).items()
        for group_index, group in enumerate(_items(groups))
        if isinstance(group, dict)
        for index, handler in enumerate(_items(group.get("hooks")))
        if isinstance(handler, dict) and str(handler.get("command")).endswith(SIGNATURE)
    }


def has_approvals(text: str) -> bool:
    return any(handler["command"].endswith(APPROVAL_SUFFIX) for handler in board_handlers(text).values())


def with_handlers(text: str, wanted: Mapping[str, Handler]) -> str:
    """Makes the board's handlers exactly those wanted. A correct handler stays where it is, and a new one goes last."""
    missing = dict(wanted)
    # Go backwards, so that a removal does not shift the positions that are still to be visited.
    for position, handler in reversed(board_handlers(text).items()):
        if missing.get(position.event) == handler:
            del missing[position.event]
        else:
            text = _remove(text, position)
    for event, handler in missing.items():
        text = _add(text, event, handler)
    return text


def _add(text: str, event: str, handler: Handler) -> str:
    group = {"hooks": [handler]}
    hooks = parse(text).get("hooks")
    if hooks is None:
        return json_text.append(or_empty(text), (), {event: [group]}, key="hooks")
    if event not in hooks:
        return json_text.append(text, ("hooks",), [group], key=event)
    if not isinstance(hooks[event], list):
        raise ValueError(f'its "hooks.{event}" is not a list')
    return json_text.append(text, ("hooks", event), group)


def _remove(text: str, position: HandlerPosition) -> str:
    """Removes the handler, and any group, event or "hooks" object that this leaves empty."""
    event, group, index = position
    hooks = parse(text)["hooks"]
    if len(hooks[event][group]["hooks"]) > 1:
        return json_text.remove(text, ("hooks", event, group, "hooks", index))
    if len(hooks[event]) > 1:
        return json_text.remove(text, ("hooks", event, group))
    return json_text.remove(text, ("hooks", event) if len(hooks) > 1 else ("hooks",))


def or_empty(text: str) -> str:
    if not text.strip(_SPACE):
        return EMPTY
    return text if json_text.without_comments(text).strip(_SPACE) else f"{text}\n{EMPTY}"


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []
