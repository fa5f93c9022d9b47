"""Adds one MCP server to the text of a CLI's settings, or removes it, and leaves every other byte as it is.

A library that parses and dumps would reformat the owner's file. Each edit is instead checked by parsing its result.
"""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from board.agents.shared.mcp_settings import SERVER_NAME
from board.install.connect import json_text, settings
from board.model.event import JSONObject


class _Format(NamedTuple):
    """The edits take the text and the key of the servers. Adding also takes the entry."""

    parse: Callable[[str], Any]
    add: Callable[[str, str, JSONObject], str]
    remove: Callable[[str, str], str]


class ServerText:
    """Edits the servers under one key, in one kind of file. Its methods raise a ValueError that says what is wrong."""

    def __init__(self, suffix: str, key: str, *, allows_comments: bool) -> None:
        self._key = key
        as_json = _Format(_parse_jsonc if allows_comments else _parse_json, _add_json, _remove_json)
        self._format = {".toml": _TOML, ".yaml": _YAML}.get(suffix, as_json)

    def entry(self, text: str) -> object:
        """The settings of the server that has the board's name. None if there is no such server."""
        return self._split(text)[1].get(SERVER_NAME)

    def with_entry(self, text: str, entry: JSONObject | None) -> str:
        """With None, the server is removed."""
        others, servers = self._split(text)
        try:
            if SERVER_NAME in servers:
                text = self._format.remove(text, self._key)
            if entry is not None:
                text = self._format.add(text, self._key, entry)
            wanted = {name: one for name, one in servers.items() if name != SERVER_NAME}
            if self._split(text) == (others, wanted | ({SERVER_NAME: entry} if entry else {})):
                return text
        except (ValueError, LookupError, TypeError, yaml.YAMLError):
            pass
        by_hand = (
            f"Add {SERVER_NAME} there by hand, as {json.dumps(entry)}" if entry else f"Remove {SERVER_NAME} by hand"
        )
        raise ValueError(f"its {self._key} is written in a way that the board cannot edit. {by_hand}")

    def _split(self, text: str) -> tuple[JSONObject, JSONObject]:
        """The other settings, and the servers."""
        parsed = self._format.parse(text)
        if not isinstance(parsed, dict):
            raise ValueError("it does not hold settings by name")
        servers = parsed.pop(self._key, None) or {}
        if not isinstance(servers, dict):
            raise ValueError(f"its {self._key} does not hold servers by name")
        return parsed, servers


def _parse_json(text: str) -> JSONObject:
    return settings.parse(text, comments=False)


def _parse_jsonc(text: str) -> JSONObject:
    return settings.parse(json_text.as_plain_json(text))


def _add_json(text: str, key: str, entry: JSONObject) -> str:
    if key in _parse_jsonc(text):
        return json_text.append(text, (key,), entry, key=SERVER_NAME)
    return json_text.append(settings.or_empty(text), (), {SERVER_NAME: entry}, key=key)


def _remove_json(text: str, key: str) -> str:
    text = json_text.remove(text, (key, SERVER_NAME))
    return json_text.remove(text, (key,)) if json_text.is_blank(text, (key,)) else text


def _appended(text: str, lines: list[str]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    return text + newline * bool(text and not text.endswith("\n")) + "".join(line + newline for line in lines)


def _one_line(value: object) -> str:
    """JSON's strings and lists are also valid in TOML and YAML, as long as no character is split into surrogates."""
    return json.dumps(value, ensure_ascii=False)


def _parse_toml(text: str) -> JSONObject:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML ({error})") from None


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_one_line(name)} = {_toml_value(one)}" for name, one in value.items()) + " }"
    return _one_line(value)


def _add_toml(text: str, key: str, entry: JSONObject) -> str:
    values = [f"{name} = {_toml_value(value)}" for name, value in entry.items()]
    return _appended(text, [*[""] * bool(text), f"[{key}.{SERVER_NAME}]", *values])


def _remove_toml(text: str, key: str) -> str:
    """Removes the server's table, and those that the CLI has added below it. Comments stay."""
    own_header = re.compile(rf"""\s*\[\s*{key}\s*\.\s*["']?{SERVER_NAME}["']?\s*[.\]]""")
    kept: list[str] = []
    is_inside = False
    for line in text.splitlines(keepends=True):
        if line.lstrip().startswith("["):
            is_inside = bool(own_header.match(line))
            if is_inside and kept and not kept[-1].strip():
                kept.pop()
        if not is_inside or not line.strip() or line.lstrip().startswith("#"):
            kept.append(line)
    return "".join(kept)


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML ({' '.join(str(error).split())[:200]})") from None


def _yaml_member(mapping: yaml.Node | None, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    members = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    return next(((key, value) for key, value in members if key.value == name), None)


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _is_flow(node: yaml.Node | None) -> bool:
    return isinstance(node, yaml.MappingNode) and bool(node.flow_style)


def _with_first_member(text: str, flow: yaml.Node, name: str, value: object) -> str:
    inside = flow.start_mark.index + 1
    return f"{text[:inside]}{_one_line(name)}: {_one_line(value)}{', ' * bool(flow.value)}{text[inside:]}"


def _add_yaml(text: str, key: str, entry: JSONObject) -> str:
    member = f"{SERVER_NAME}: {_one_line(entry)}"
    root = yaml.compose(text, yaml.SafeLoader)
    found = _yaml_member(root, key)
    if found is None and root and _is_flow(root):
        return _with_first_member(text, root, key, {SERVER_NAME: entry})
    if found is None:
        return _appended(text, [f"{key}:", f"  {member}"])
    name, servers = found
    if _is_flow(servers):
        return _with_first_member(text, servers, SERVER_NAME, entry)
    if isinstance(servers, yaml.MappingNode):
        indent = servers.value[0][0].start_mark.column
    else:
        indent = name.start_mark.column + 2
        text = text[: servers.start_mark.index].rstrip(" ") + text[servers.end_mark.index :]  # `null`, or nothing
    below = _line_end(text, name.end_mark.index)
    return _appended(text[:below], [" " * indent + member]) + text[below:]


def _remove_yaml(text: str, key: str) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    outer = _yaml_member(root, key)
    inner = outer and _yaml_member(outer[1], SERVER_NAME)
    if not outer or not inner:
        raise LookupError  # the server comes from a merge key
    (heading, servers), (name, last) = outer, inner
    if _is_flow(servers):
        name, last = outer if _is_flow(root) and len(servers.value) == 1 else inner
        return text[: name.start_mark.index] + text[last.end_mark.index :].removeprefix(",").lstrip(" ")
    # A block's own end lies past the comments that follow it, so this looks for the end of its last value.
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    text = text[: _line_start(text, name.start_mark.index)] + text[_line_end(text, last.end_mark.index - 1) :]
    start, end = _line_start(text, heading.start_mark.index), _line_end(text, heading.start_mark.index)
    return text[:start] + text[end:] if len(servers.value) == 1 and "#" not in text[start:end] else text


_TOML = _Format(_parse_toml, _add_toml, _remove_toml)
_YAML = _Format(_parse_yaml, _add_yaml, _remove_yaml)
