"""Finds the tool calls in the JavaScript that Codex's code mode runs, as far as their input is written out."""

import re
from typing import Any

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)"""
    r"""|("(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?|-?\d+(?:\.\d+)?|[\w$]+|\S)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_WORDS = {"true": True, "false": False}
_VALUE_ENDS = (",", ")", "}", "]", ";", "")
_DEEPEST = 32


def calls_in(script: str) -> list[tuple[str, Any]]:
    """Each `tools.name(input)`, in order. What only running the script would tell is None."""
    return _Reader(script).calls()


class _Reader:
    def __init__(self, script: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(script) if token]
        self._at = 0
        self._constants: dict[str, Any] = {}

    def calls(self) -> list[tuple[str, Any]]:
        found = []
        for start, token in enumerate(self._tokens):
            if token == "const" and self._tokens[start + 2 : start + 3] == ["="]:
                self._at = start + 3
                value = self._term(0)
                is_whole = self._next() in _VALUE_ENDS or self._next().isidentifier()
                self._constants[self._tokens[start + 1]] = value if is_whole else None
            elif token == "tools" and self._tokens[start + 1 : start + 4 : 2] == [".", "("]:
                self._at = start + 4
                found.append((self._tokens[start + 2], self._value(0)))
        return found

    def _next(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def _value(self, depth: int) -> Any:
        """Up to the next comma or closing bracket. More than one term is an expression."""
        value, open_brackets = self._term(depth), 0
        while (token := self._next()) and (open_brackets or token not in _VALUE_ENDS):
            open_brackets += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            value = None
            self._at += 1
        return value

    def _term(self, depth: int) -> Any:
        token = self._next()
        if token in _VALUE_ENDS or token == "(" or depth > _DEEPEST:
            return None
        self._at += 1
        if token in ("{", "["):
            members = self._members(depth, keyed=token == "{")
            return {key: item for key, item in members if item is not None} if token == "{" else [m[1] for m in members]
        if token[0] in "\"'`":
            return None if token[0] == "`" and "${" in token.replace("\\$", "") else _unescaped(token[1:-1])
        if token.lstrip("-").isdecimal() and len(token) < 16:
            return int(token)
        return _WORDS.get(token, self._constants.get(token))

    def _members(self, depth: int, *, keyed: bool) -> list[tuple[str, Any]]:
        members = []
        while self._next() not in _VALUE_ENDS:
            key = self._next().strip("\"'")
            if keyed and self._tokens[self._at + 1 : self._at + 2] == [":"]:
                self._at += 2
            members.append((key, self._value(depth + 1)))
            self._at += self._next() == ","
        self._at += 1
        return members


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        digits = escape[1] or escape[2] or escape[3]
        return chr(int(digits, 16)) if digits else _ESCAPED.get(escape[4], escape[4])

    # The way through UTF-16 joins the halves of an escaped pair.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
