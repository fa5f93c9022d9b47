"""Reads JSON as programs and people really write it: other encodings, bad bytes, lone surrogates, many values."""

import json
import math
import re
from typing import Any, NoReturn

import msgspec

from board.model.regexes import regex

MAX_DEPTH = 64
TOO_DEEP = "[nested too deeply]"

encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines
_decoder = msgspec.json.Decoder()
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_LINES = msgspec.json.Decoder(msgspec.Raw)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = regex(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..)|.)")
_STRING_OR_BRACKET = regex(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]')
_GAP = regex(r"[ \t\r\n\ufeff]*")


class NotJSON(ValueError):
    """The bytes are not JSON. The message says where they go wrong."""


def decode(data: bytes) -> Any:
    """Decodes one JSON value. A part that is nested past Python's recursion limit is replaced by TOO_DEEP."""
    try:
        return _decoder.decode(data)
    except (ValueError, RecursionError):
        text = tidied(data)
    try:
        values = _values(text)
    except RecursionError:
        values = _values(_cut_deep_values(text))
    if len(values) != 1:
        raise NotJSON(f"expected one JSON value, found {len(values)}")
    return values[0]


def decode_all(data: bytes) -> list[Any]:
    """Every value in a body that holds one, or several in a row, on a line each or pretty-printed.

    Raises RecursionError if a value is nested past Python's recursion limit.
    """
    try:
        return _decoder.decode_lines(data)
    except ValueError:
        return _values(tidied(data))


def count_items(data: bytes) -> int | None:
    """How many values or array items a body holds, without building them. None if the fast decoder cannot read it."""
    try:
        return len(_ARRAY.decode(data) if data[:64].lstrip().startswith(b"[") else _LINES.decode_lines(data))
    except (ValueError, RecursionError):
        return None


def readable(value: Any) -> str:
    """Formats a value as indented JSON. Keys are sorted, so that equal values give the same text."""
    return msgspec.json.format(msgspec.json.encode(value, order="sorted"), indent=1).decode()


def without_surrogates(text: str) -> str:
    """Replaces lone surrogates, which command lines and file names can hold and UTF-8 cannot encode."""
    return _SURROGATE.sub("\ufffd", text)


def tidied(data: bytes) -> str:
    """JSON text in which lone surrogates, and bytes that are no character, are replaced."""
    text = data.decode(json.detect_encoding(data), "replace")
    if "\\ud" in text or "\\uD" in text:
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
    return text


def _values(text: str) -> list[Any]:
    reader = json.JSONDecoder(parse_constant=_refuse_number, parse_float=_finite)
    values = []
    position = 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            value, position = reader.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise NotJSON(f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}") from None
        except ValueError as error:
            raise NotJSON(str(error).partition(";")[0]) from None
        values.append(value)
    return values


def _refuse_number(spelling: str) -> NoReturn:
    raise ValueError(f"{spelling[:30]} is not a number that JSON can hold")


def _finite(spelling: str) -> float:
    number = float(spelling)
    return number if math.isfinite(number) else _refuse_number(spelling)


def _cut_deep_values(text: str) -> str:
    # The cut lies well past MAX_DEPTH, so that a log's line is still seen to be too deep.
    limit = 2 * MAX_DEPTH
    kept = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == limit:
                kept.append(f'{text[start : token.start()]}"{TOO_DEEP}"')
                start = len(text)
        elif token[0] in "]}":
            if depth == limit:
                start = token.end()
            depth -= 1
    return "".join(kept) + text[start:]


def is_too_deep(value: Any, levels: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_too_deep(item, levels - 1) for item in inner)


def cut_deep(value: Any, levels: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if levels == 0:
        return TOO_DEEP
    if isinstance(value, dict):
        return {key: cut_deep(item, levels - 1) for key, item in value.items()}
    return [cut_deep(item, levels - 1) for item in value]
