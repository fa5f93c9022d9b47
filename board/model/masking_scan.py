"""Reads the value that follows a match, and judges by its name and its shape whether it is a secret.

This module is part of the installed hook, like `masking.py`, which says what that demands.
"""

import re
from collections.abc import Callable, Iterator

Span = tuple[int, int]
Finder = Callable[["Scan", re.Match[str]], Iterator[Span]]

_NAME_CHARS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_DIGITS = frozenset("0123456789")
_STRONG_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?:db|mysql|smtp|mail|redis|admin|user|ssh)_?(?:pass|pwd)|secret|secret_key_base"
    r"|(?:require|root|store|key)pass|masterauth|(?:client|private)_?key_?data|preshared_?key"
    r"|(?:api|access|secret|private|account|auth|signing|encryption|master|subscription)_?key"
    r"|(?:access|auth|api|bearer|refresh|session|security|private|bot|github|gh|gitlab|npm|slack|hf)_?token)\Z"
)
_WEAK_NAME = r"(?:token|credentials?|(?<![a-z])(?:pass|pwd)|_key)\Z"
_HEADER_NAME = r"(?:authorization|(?<![a-z_])(?:set_)?cookie)\Z"
PLACEHOLDER = r"(?:\$(?:[A-Za-z_]+|[A-Z_][A-Z0-9_]*|\d)|\$?\{.*\}|<.*>|(?:%[sr]\W?)+|%\(\w+\)s|%\w+%|\W*)\Z|\[masked\]"
KEYWORD = r"(?i:none|null|nil|undefined|true|false|yes|no|str|string|bytes|int|bool|boolean|any|required|await|new)\Z"
_REFERENCE = r"[*&!]{0,2}[A-Za-z_]+(?:\??\.[A-Za-z_]\w*)*[.:!]?\Z"
_WORD = r"(?:[^\s\"'`\\;&|<>(){}\[\],$]|\$(?![({])|,(?=\w++(?![=:])))++"
_QUOTED = r"""[bru]?(?P<quote>\\?["'])(?P<body>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){0,4096}+)(?P=quote)"""
_SHELL_QUOTING = r"""(?s)\\.|(?<!\S)#[^\n]*|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?"""
AUTH_SCHEME = r"(?i:bearer|basic|token|bot|apikey|api-key|negotiate|ntlm) +"
# A line's start, also as a file reader or grep numbers it.
_LINE_OPENING = r"(?:\A|\n)(?:[^\s:]*:)?(?: *\d+[\t→:-])?[ \t+-]*\Z"
_KEY_LINE = (
    r"(?:[\s\"'+,>#-]|\\+[nrt]|\d{1,6}[\t→:]|\[masked\]|(?:Proc-Type|DEK-Info|Version): [\w,.-]+)*+"
    r"((?:[A-Za-z0-9+/=]++|\\/)++)"
)


class Regexes(dict[str, re.Pattern[str]]):
    def __missing__(self, source: str) -> re.Pattern[str]:
        self[source] = re.compile(source, re.ASCII)
        return self[source]


class Scan:
    """One rule's pass over one text: turns a rule's match into the spans to mask."""

    def __init__(self, text: str, regexes: Regexes) -> None:
        self.text = text
        self.regexes = regexes
        # Both positions only advance.
        self.read_to = 0
        self._quoting = (0, 0)

    def read(self, source: str, at: int) -> re.Match[str] | None:
        found = self.regexes[source].match(self.text, at)
        if found:
            self.read_to = found.end()
        return found

    def before(self, at: int, length: int = 64) -> str:
        return self.text[max(0, at - length) : at]

    def whole_name(self, match: re.Match[str]) -> tuple[str, str]:
        """The text that leads up to the name, and the name. The match has only the end of it, such as `key`."""
        before = self.before(match.start())
        lead = before.rstrip(_NAME_CHARS)
        return lead, self.text[match.start() - len(before) + len(lead) : match.end("name")]

    def token(self, match: re.Match[str]) -> Iterator[Span]:
        yield match.start(match.lastindex or 0), match.end()

    def group(self, match: re.Match[str]) -> Iterator[Span]:
        start, end = match.span(match.lastindex or 0)
        if not self.regexes[PLACEHOLDER].match(self.text[start:end]):
            yield start, end

    def private_key(self, match: re.Match[str]) -> Iterator[Span]:
        """Mask line by line, so that a diff keeps its shape and an unterminated key ends where its base64 does."""
        at = match.end()
        while line := self.read(_KEY_LINE, at):
            body, at = line[1], line.end()
            is_last = body.endswith("=") or self.regexes[r"(?:[\s\"'+,]|\\+[nr]|\d+[\t→:]){0,40}-+END|\Z"].match(
                self.text, at
            )
            if not (len(body) >= 16 or is_last) or self.regexes[r"(?:[a-z/]{1,39}|END)\Z"].match(body):
                return
            yield line.span(1)

    def curl(self, match: re.Match[str]) -> Iterator[Span]:
        if "curl" in self.before(match.start(), 1000):
            yield from self.value(match.end(), match["quote"])

    def flag(self, match: re.Match[str]) -> Iterator[Span]:
        if kind := kind_of(match["name"], self.regexes):
            for start, end in self.value(match.end()):
                value = self.text[start:end]
                is_prose = self.regexes[r"(?:[A-Z_]+|flag|option|argument|and|or|is|to|for|with|the)\W?\Z"].match(value)
                if not is_prose and (kind == "strong" or looks_random(value)):
                    yield start, end

    def assignment(self, match: re.Match[str]) -> Iterator[Span]:
        operator = match["operator"]
        if not operator:
            return
        lead, name = self.whole_name(match)
        kind = kind_of(name, self.regexes)
        if name.lower() == "key" and lead.endswith(("?", "&", "tls.")):
            kind = "weak"
        at = match.end()
        if not kind or (lead.endswith("${") and operator == ":"):
            return
        spaced = self.text[match.start("operator") + len(operator) : at] != ""
        if operator == "=" and spaced and self.text[at : at + 1] not in "\"'":
            return  # `PASSWORD= command` runs the command
        if kind == "header":
            yield from self._header(name, at)
            return
        for start, end in self.value(at):
            value = self.text[start:end]
            if not fits(kind, name, value, self.regexes):
                continue
            if start > at or self._is_literal(lead, name, operator + " " * spaced, start, end):
                yield start, end

    def _is_literal(self, lead: str, name: str, operator: str, start: int, end: int) -> bool:
        """Tell an unquoted value in a shell, .env or YAML file from an expression in code and from prose."""
        value, after = self.text[start:end], self.text[end : end + 40]
        if self.regexes[KEYWORD].match(value) or (
            after.startswith(("(", "[")) and self.regexes[r"[\w.]+\Z"].match(value)
        ):
            return False
        is_reference = self.regexes[_REFERENCE].match(value)
        if operator == "=":
            is_code = "." in value or after.startswith((",", ")")) or value == name or lead.endswith(".")
            return not (is_reference and is_code) or name.isupper()
        if operator == ":":
            return False  # `secret:name` in an ARN, a scope or a slice
        opens_line = self.regexes[_LINE_OPENING].search(lead)
        ends_line = self.regexes[r"[ \t]*(?:[\r\n#]|\Z)"].match(after)
        is_type_or_alias = is_reference and (value[0] in "*&!" or value[0].isupper() or "." in value or value == name)
        if operator == ": " and opens_line and ends_line and not is_type_or_alias:
            return True
        return looks_random(value, 32 if is_reference else 4)

    def _header(self, name: str, at: int) -> Iterator[Span]:
        opening = self.read(r"(?:\\?[\"'])?", at)
        at = opening.end() if opening else at
        if name.lower().endswith("cookie"):
            while pair := self.read(r"(?:; ?)?([\w.-]+)=(\[masked\]|[\w%+/=.:~*!@-]*)", at):
                at = pair.end()
                if pair[2] and pair[1].lower() not in ("path", "domain", "expires", "max-age", "samesite"):
                    yield pair.span(2)
        elif found := self.read(rf"({AUTH_SCHEME})?+([\w+/=.~:-]+)([(\[])?", at):
            scheme, credential, call = found.groups()
            if not call and (scheme or looks_random(credential)):
                yield found.span(2)

    def value(self, at: int, opened: str = "") -> Iterator[Span]:
        """The quoted string or the word at `at`. Of a string that a shell might run, only its first word."""
        if not opened and (quoted := self.regexes[_QUOTED].match(self.text, at)):
            body, at = quoted["body"], quoted.start("body")
            if self.regexes[PLACEHOLDER].match(body) or body[0] in " ,)":
                return
            if self._is_inert(quoted):
                yield quoted.span("body")
                return
        elif self.text[at : at + 1] in ("'", '"'):
            at += 1
        if (word := self.read(_WORD, at)) and not self.regexes[PLACEHOLDER].match(word[0]):
            yield word.span()

    def _is_inert(self, quoted: re.Match[str]) -> bool:
        body = quoted["body"]
        if self.regexes[r"[^\s;&|<>`(\"']*\Z"].match(body):
            return True
        if self.regexes[r"\$[({]|`|[;&|<>]\s|\s[;&|<>]"].search(body):
            return False
        # In `echo "password="x;reboot;""` the quote after the name closes a string.
        at = quoted.start("quote")
        while self._quoting[1] <= at:
            found = self.regexes[_SHELL_QUOTING].search(self.text, self._quoting[1])
            self._quoting = found.span() if found else (at, len(self.text))
        start, end = self._quoting
        return quoted.end("body") < end if start < at or quoted["quote"][0] != "\\" else False


def looks_random(value: str, shortest: int = 6) -> bool:
    if len(value) < shortest or " " in value or value.startswith(("/", "./", "~/")):
        return False
    return not _DIGITS.isdisjoint(value) or (len(value) >= 20 and value.isalpha())


def kind_of(name: str, regexes: Regexes) -> str:
    """A "strong" name holds a secret whatever it looks like, a "weak" one if it looks random; "" holds none.

    A "header" holds one after its scheme, and an "auth" holds a user and password in base64.
    """
    plain = name[-32:].lower().replace("-", "_")
    if regexes[_STRONG_NAME].search(plain) or name.endswith(("TOKEN", "_PASS")):
        return "strong"
    if regexes[_WEAK_NAME].search(plain) and not plain.endswith(("public_key", "cache_key", "idempotency_key")):
        return "weak"
    if plain == "auth" or plain.endswith("_auth"):
        return "auth"
    return "header" if regexes[_HEADER_NAME].search(plain) else ""


def fits(kind: str, name: str, value: str, regexes: Regexes) -> bool:
    """Whether the value has the shape that a name of this kind demands of a secret."""
    if kind == "auth":
        is_base64 = regexes[r"[A-Za-z0-9+/]{7,}+={0,2}\Z"].match(value) and "auth" not in value.lower()
        return bool(is_base64) and (value.endswith("=") or looks_random(value, 12))
    return kind != "weak" or looks_random(value, 16 if name.lower().endswith("key") else 6)


def spans_of(text: str, subject: str, source: str, find: Finder, regexes: Regexes) -> list[Span]:
    """Applies one rule. Its regex reads `subject`, which is `text` or its lower-cased copy."""
    spans: list[Span] = []
    scan = None
    for match in regexes[source].finditer(subject):
        scan = scan or Scan(text, regexes)
        if match.end() >= scan.read_to:
            spans += find(scan, match)
    return spans
