"""Finds the tool calls in the JavaScript that Codex's code mode runs, without running it."""

import re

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


def calls_in(script: str) -> list[tuple[str, object]]:
    """Returns the name and input of each `tools.name(input)`, in order. A value that the script computes is None."""
    return _Reader(script).calls()


class _Reader:
    """Reads the literals and constants of one script."""

    def __init__(self, script: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(script) if token]
        self._at = 0
        self._constants: dict[str, object] = {}

    def calls(self) -> list[tuple[str, object]]:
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

    def _value(self, depth: int) -> object:
        """Reads up to the next comma or closing bracket. An expression of several terms gives None."""
        value, open_brackets = self._term(depth), 0
        while (token := self._next()) and (open_brackets or token not in _VALUE_ENDS):
            open_brackets += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            value = None
            self._at += 1
        return value

    def _term(self, depth: int) -> object:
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

    def _members(self, depth: int, *, keyed: bool) -> list[tuple[str, object]]:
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

    # Encoding as UTF-16 and decoding again joins escaped surrogate pairs.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
