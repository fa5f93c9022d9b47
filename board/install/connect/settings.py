"""Our handlers in the text of a CLI's settings: {"hooks": {event: [{"hooks": [handler]}]}}."""

import json
from collections.abc import Mapping
from typing import Any

from board.install.connect import json_text
from board.install.connect.hook_copy import ASKING_END, SIGNATURE

Handler = dict[str, Any]
Place = tuple[str, int, int]  # event, group, handler
EMPTY = "{}\n"

_SPACE = " \t\r\n\ufeff"


def parse(text: str, *, comments: bool = True) -> dict[str, Any]:
    """The settings, or a ValueError that says what is wrong with them."""
    try:
        settings = json.loads(_or_empty(json_text.without_comments(text) if comments else text).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON (line {error.lineno}, column {error.colno}: {error.msg})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(settings.get("hooks", {}), dict):
        raise ValueError('its "hooks" is not an object')
    return settings


def ours(text: str) -> dict[Place, Handler]:
    return {
        (event, group_index, index): handler
        for event, groups in parse(text).get("hooks", {}).items()
        for group_index, group in enumerate(_items(groups))
        if isinstance(group, dict)
        for index, handler in enumerate(_items(group.get("hooks")))
        if isinstance(handler, dict) and str(handler.get("command")).endswith(SIGNATURE)
    }


def has_approvals(text: str) -> bool:
    return any(handler["command"].endswith(ASKING_END) for handler in ours(text).values())


def with_handlers(text: str, wanted: Mapping[str, Handler]) -> str:
    """The text with just these handlers of ours, by event. One that is right stays put; a new one goes last."""
    missing = dict(wanted)
    # From the end, so that a removal moves nothing that is still to come.
    for place, handler in reversed(ours(text).items()):
        if missing.get(place[0]) == handler:
            del missing[place[0]]
        else:
            text = _remove(text, place)
    for event, handler in missing.items():
        text = _add(text, event, handler)
    return text


def _add(text: str, event: str, handler: Handler) -> str:
    group = {"hooks": [handler]}
    hooks = parse(text).get("hooks")
    if hooks is None:
        return json_text.append(_or_empty(text), (), {event: [group]}, key="hooks")
    if event not in hooks:
        return json_text.append(text, ("hooks",), [group], key=event)
    if not isinstance(hooks[event], list):
        raise ValueError(f'its "hooks.{event}" is not a list')
    return json_text.append(text, ("hooks", event), group)


def _remove(text: str, place: Place) -> str:
    """Remove the handler, and with it whatever holds nothing else."""
    event, group, index = place
    hooks = parse(text)["hooks"]
    if len(hooks[event][group]["hooks"]) > 1:
        return json_text.remove(text, ("hooks", event, group, "hooks", index))
    if len(hooks[event]) > 1:
        return json_text.remove(text, ("hooks", event, group))
    return json_text.remove(text, ("hooks", event) if len(hooks) > 1 else ("hooks",))


def _or_empty(text: str) -> str:
    if not text.strip(_SPACE):
        return EMPTY
    return text if json_text.without_comments(text).strip(_SPACE) else f"{text}\n{EMPTY}"


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
