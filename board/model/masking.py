"""Masks secrets before text is stored or shown, and nothing else: people approve commands as they read once masked.

This module is part of the installed hook, so it imports nothing of the board's and compiles each regex on first
use. Every regex starts from a literal, and any scan that can fail is bounded, which keeps masking linear in time.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

MASK = "[masked]"

_Span = tuple[int, int]
_Finder = Callable[["_Scan", re.Match[str]], Iterator[_Span]]

# Each maps the regex for the rest of a token to the prefixes that it follows.
_UNDERSCORE_TOKENS = {
    r"[A-Za-z0-9]{20,}": "gh[pousr]_ npm_ hf_ gsk_ r8_ do[opr]_v1_ shpat_ shpss_ lin_api_ ntn_ sbp_ whsec_",
    r"[A-Za-z0-9]{16,}": "[sr]k_live_ [sr]k_test_",
    r"[\w-]{20,}": "github_pat_ dckr_pat_ lsv2_pt_ sntry[su]_ sb_secret_",
}
_DASH_TOKENS = {
    r"[\w-]{16,}": "sk-ant- sk-proj- sk-svcacct- sk-admin- GOCSPX- AGE-SECRET-KEY- tskey-auth- tskey-api-",
    r"(?=[\w-]{0,24}\d|\w{20})[\w-]{20,}": "sk-",
    r"[\w-]{20,}(?:\.\w\w\.\w{9})?": "glpat- glptt- gl[dr]t-",
    r"[A-Za-z0-9-]{16,}": "xox[abeprs]- xapp-",
    r"[A-Za-z0-9]{32,}": "xai- pplx- tvly-",
    r"AgE[\w-]{20,}": "pypi-",
}
_NAME_ENDS = ("pass", "pwd", "secret", "token", "key", "credential", "authorization", "cookie")
_NAME_SUFFIX = r"(?:word|wd|phrase|_base|(?<=credential)s)?"
_KEY_ENDS = (*_NAME_ENDS, "password", "passwd", "passphrase", "key_base", "credentials")
# A name that ends its line matches too, so that `suspects` sees the keys that `value` acts on.
_OPERATOR = (
    r"(?:(?:\\{0,3}[\"']\]?)?(?P<operator>(?:: ?(?:str|string|bytes))?[ \t]{0,40}(?::=|=>|=(?!=))|[ \t]?:(?!:))|$)"
)
_STRONG_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?:db|mysql|smtp|mail|redis|admin|user|ssh)_?(?:pass|pwd)|secret|secret_key_base"
    r"|(?:api|access|secret|private|account|auth|signing|encryption|master|subscription)_?key"
    r"|(?:access|auth|api|bearer|refresh|session|security|private|bot|github|gh|gitlab|npm|slack|hf)_?token)\Z"
)
_WEAK_NAME = r"(?:token|credentials?|(?<![a-z])(?:pass|pwd)|_key)\Z"
_HEADER_NAME = r"(?:authorization|(?<![a-z_])(?:set_)?cookie)\Z"
_PLACEHOLDER = r"(?:\$(?:[A-Za-z_]+|[A-Z_][A-Z0-9_]*|\d)|\$?\{.*\}|<.*>|(?:%[sr]\W?)+|%\(\w+\)s|%\w+%|\W*)\Z|\[masked\]"
_KEYWORD = r"(?i:none|null|nil|undefined|true|false|yes|no|str|string|bytes|int|bool|boolean|any|required|await|new)\Z"
_REFERENCE = r"[*&!]{0,2}[A-Za-z_]+(?:\??\.[A-Za-z_]\w*)*[.:!]?\Z"
_WORD = r"(?:[^\s\"'`\\;&|<>(){}\[\],$]|\$(?![({])|,(?=\w++(?![=:])))++"
_QUOTED = r"""[bru]?(?P<quote>\\?["'])(?P<body>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){0,4096}+)(?P=quote)"""
_SHELL_QUOTING = r"""(?s)\\.|(?<!\S)#[^\n]*|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?"""
_AUTH_SCHEME = r"(?i:bearer|basic|token|bot|apikey|api-key|negotiate|ntlm) +"
_URL_PASSWORD = (  # it may hold an "@", but never runs on over the host into a query
    r"://[^\s:/?#\"'`;|&<>]{0,256}+:(?!\d*[/?#,])([^\s/@\"'`;|&<>(\\]{1,2048}+(?:@[\w!%*+=.~:-]{0,128}+){0,4})@"
)
# A line's start, also as a file reader or grep numbers it.
_LINE_OPENING = r"(?:\A|\n)(?:[^\s:]*:)?(?: *\d+[\t→:-])?[ \t+-]*\Z"
_COLOUR = r"\x1b\[[0-9;]{0,32}[mK]"
_KEY_LINE = (
    r"(?:[\s\"'+,>#-]|\\+[nrt]|\d{1,6}[\t→:]|\[masked\]|(?:Proc-Type|DEK-Info|Version): [\w,.-]+)*+"
    r"((?:[A-Za-z0-9+/=]++|\\/)++)"
)


class _Regexes(dict[str, re.Pattern[str]]):
    def __missing__(self, source: str) -> re.Pattern[str]:
        self[source] = re.compile(source, re.ASCII)
        return self[source]


class _Scan:
    """One rule's pass over one text: turns a rule's match into the spans to mask."""

    def __init__(self, text: str, regexes: _Regexes) -> None:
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

    def token(self, match: re.Match[str]) -> Iterator[_Span]:
        yield match.start(match.lastindex or 0), match.end()

    def group(self, match: re.Match[str]) -> Iterator[_Span]:
        if not self.regexes[_PLACEHOLDER].match(self.text[match.start(1) : match.end(1)]):
            yield match.span(1)

    def private_key(self, match: re.Match[str]) -> Iterator[_Span]:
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

    def curl(self, match: re.Match[str]) -> Iterator[_Span]:
        if "curl" in self.text[max(0, match.start() - 1000) : match.start()]:
            yield from self._value(match.end(), match["quote"])

    def flag(self, match: re.Match[str]) -> Iterator[_Span]:
        if kind := _kind_of(match["name"], self.regexes):
            for start, end in self._value(match.end()):
                value = self.text[start:end]
                is_prose = self.regexes[r"(?:[A-Z_]+|flag|option|argument|and|or|is|to|for|with|the)\W?\Z"].match(value)
                if not is_prose and (kind == "strong" or _looks_random(value)):
                    yield start, end

    def assignment(self, match: re.Match[str]) -> Iterator[_Span]:
        operator = match["operator"]
        if not operator:
            return
        before = self.text[max(0, match.start() - 64) : match.start()]
        lead = before.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
        name = self.text[match.start() - len(before) + len(lead) : match.end("name")]
        kind = _kind_of(name, self.regexes)
        if name.lower() == "key" and lead.endswith(("?", "&")):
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
        for start, end in self._value(at):
            value = self.text[start:end]
            if kind == "weak" and not _looks_random(value, 16 if name.lower().endswith("key") else 6):
                continue
            if start > at or self._is_literal(lead, name, operator + " " * spaced, start, end):
                yield start, end

    def _is_literal(self, lead: str, name: str, operator: str, start: int, end: int) -> bool:
        """Tell an unquoted value in a shell, .env or YAML file from an expression in code and from prose."""
        value, after = self.text[start:end], self.text[end : end + 40]
        if self.regexes[_KEYWORD].match(value) or (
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
        return _looks_random(value, 32 if is_reference else 4)

    def _header(self, name: str, at: int) -> Iterator[_Span]:
        opening = self.read(r"(?:\\?[\"'])?", at)
        at = opening.end() if opening else at
        if name.lower().endswith("cookie"):
            while pair := self.read(r"(?:; ?)?([\w.-]+)=(\[masked\]|[\w%+/=.:~*!@-]*)", at):
                at = pair.end()
                if pair[2] and pair[1].lower() not in ("path", "domain", "expires", "max-age", "samesite"):
                    yield pair.span(2)
        elif found := self.read(rf"({_AUTH_SCHEME})?+([\w+/=.~:-]+)([(\[])?", at):
            scheme, credential, call = found.groups()
            if not call and (scheme or _looks_random(credential)):
                yield found.span(2)

    def _value(self, at: int, opened: str = "") -> Iterator[_Span]:
        """The quoted string or the word at `at`. Of a string that a shell might run, only its first word."""
        if not opened and (quoted := self.regexes[_QUOTED].match(self.text, at)):
            body, at = quoted["body"], quoted.start("body")
            if self.regexes[_PLACEHOLDER].match(body) or body[0] in " ,)":
                return
            if self._is_inert(quoted):
                yield quoted.span("body")
                return
        elif self.text[at : at + 1] in ("'", '"'):
            at += 1
        if (word := self.read(_WORD, at)) and not self.regexes[_PLACEHOLDER].match(word[0]):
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


def _looks_random(value: str, shortest: int = 6) -> bool:
    if len(value) < shortest or " " in value or value.startswith(("/", "./", "~/")):
        return False
    has_digit = any(digit in value for digit in "0123456789")
    return has_digit or (len(value) >= 20 and value.isalpha())


def _kind_of(name: str, regexes: _Regexes) -> str:
    """A "strong" name holds a secret whatever it looks like, a "weak" one if it looks random; "" holds none."""
    plain = name[-32:].lower().replace("-", "_")
    if regexes[_STRONG_NAME].search(plain) or name.endswith(("TOKEN", "_PASS")):
        return "strong"
    if regexes[_WEAK_NAME].search(plain) and not plain.endswith(("public_key", "cache_key", "idempotency_key")):
        return "weak"
    return "header" if regexes[_HEADER_NAME].search(plain) else ""


def _starts_word(prefix: str) -> str:
    """Look back over `prefix`, capturing it, for the start of a word; an escaped line break counts as one."""
    return rf"(?<=({prefix}))(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix}))"


def _tokens_after(separator: str, tokens: dict[str, str]) -> str:
    """One regex for many providers, which starts from the separator that ends all their prefixes."""
    choices = (f"(?:{'|'.join(map(_starts_word, prefixes.split()))}){rest}" for rest, prefixes in tokens.items())
    return rf"{separator}(?=[\w-]{{16}})(?<=[A-Za-z0-9].)(?:{'|'.join(choices)})"


# A trigger, a regex, whether both read the lower-cased text, and what finds the secret from its match.
# Each regex must treat a line break like the text's end, because `suspects` checks many lines at once.
_RULES: tuple[tuple[str, str, bool, _Finder], ...] = (
    ("_", _tokens_after("_", _UNDERSCORE_TOKENS), False, _Scan.token),
    ("-", _tokens_after("-", _DASH_TOKENS), False, _Scan.token),
    ("AKIA", rf"AKIA{_starts_word('AKIA')}[A-Z0-9]{{16}}(?![A-Za-z0-9])", False, _Scan.token),
    ("ASIA", rf"ASIA{_starts_word('ASIA')}[A-Z0-9]{{16}}(?![A-Za-z0-9])", False, _Scan.token),
    ("AIza", rf"AIza{_starts_word('AIza')}[\w-]{{30,}}", False, _Scan.token),
    ("ya29.", r"ya29\.[\w-]{20,}", False, _Scan.token),
    ("SG.", r"SG\.[\w-]{22}\.[\w-]{40,}", False, _Scan.token),
    ("eyJ", r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nrt]eyJ))[\w-]{8,}+(?:\.[\w-]{2,}+){2,4}", False, _Scan.token),
    ("hooks", r"hooks(?:\.slack\.com/services/\w{1,16}/\w{1,16}|/\d{17,20})/([\w-]{20,})", True, _Scan.group),
    ("-----BEGIN", r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----", False, _Scan.private_key),
    ("://", _URL_PASSWORD, True, _Scan.group),
    ("sig", r"sig(?<=[?&-]sig)(?:nature)?=([\w%+/=-]{16,})", True, _Scan.group),
    ("bearer ", r"bearer (?=[\w.~+/-]{0,40}\d|[a-z]{20})([\w.~+/-]{8,}=*)", True, _Scan.group),
    (
        "curl",
        r"-(?<!\S-)(?:[a-zA-Z]{0,4}u ?|-(?:proxy-)?user[ =])(?P<quote>[\"']?)[\w.@+${}-]{0,128}+:",
        False,
        _Scan.curl,
    ),
    (
        "--",
        rf"--(?<![\w-]--)(?!no-|ask-)(?P<name>[a-z-]{{0,32}}(?:{'|'.join(_NAME_ENDS[:5])}){_NAME_SUFFIX}) +(?![ -])",
        True,
        _Scan.flag,
    ),
    *((end, rf"(?m)(?P<name>{end}{_NAME_SUFFIX}){_OPERATOR}[ \t]*", True, _Scan.assignment) for end in _NAME_ENDS),
)


# No two rules have the same trigger.
_ON_TEXT, _ON_LOWER = (
    {trigger: (source, find) for trigger, source, on_lower, find in _RULES if on_lower == wanted}
    for wanted in (False, True)
)


def _triggered(text: str) -> list[tuple[str, str, _Finder]]:
    """The rules whose trigger is in the text, each as the text that it reads, its regex and its finder."""
    lower = _lowered(text)
    found = []
    for trigger in _ON_TEXT:
        if trigger in text:
            found.append((text, *_ON_TEXT[trigger]))
    for trigger in _ON_LOWER:
        if trigger in lower:
            found.append((lower, *_ON_LOWER[trigger]))
    return found


def _lowered(text: str) -> str:
    """Lower case with every offset kept: U+0130 alone grows when lowered."""
    lower = text.lower()
    return lower if len(lower) == len(text) else text.replace("\u0130", "?").lower()


def _replace(text: str, spans: list[_Span]) -> str:
    """Put one mask over each run of spans. A span that cuts into a mask takes it whole, so masks never nest."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if (cut := text.find(MASK, max(0, start - len(MASK) + 1), start + len(MASK) - 1)) >= 0:
            start = cut
        if (cut := text.find(MASK, max(0, end - len(MASK) + 1), end + len(MASK) - 1)) >= 0:
            end = cut + len(MASK)
        if start > done or not pieces:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join(pieces) + text[done:]


class Masker:
    """Masks the built-in kinds of secret and the user's `patterns`: a whole match, or its group named `secret`."""

    def __init__(self, patterns: Sequence[str] = (), enabled: bool = True) -> None:
        self._enabled = enabled
        self._regexes = _Regexes()
        self._added: list[re.Pattern[str]] = []
        for pattern in patterns:
            try:
                self._added.append(re.compile(pattern))
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"masking pattern '{pattern}' is not a regular expression: {error}") from error

    def suspects(self, text: str) -> bool:
        """False only if `text` and each of its lines need no mask, and no line is a key that `value` acts on."""
        if not self._enabled:
            return False
        if self._added or "\x1b" in text:
            return True  # an added pattern may be anchored to a part of the text, and colours may split a secret
        for subject, source, _ in _triggered(text):  # noqa: SIM110  # `any` costs more, and this runs for each event
            if self._regexes[source].search(subject):
                return True
        return False

    def text(self, text: str) -> str:
        """`text` with its secrets masked. Masking it again changes nothing."""
        # A mask changes what its neighbours follow, so go on until nothing is left to find.
        while self._enabled and (masked := self._masked_once(text)) != text:
            text = masked
        return text

    def _masked_once(self, text: str) -> str:
        if "\x1b" in text:
            # Text whose colours hide a secret loses its colours too.
            plain = self._regexes[_COLOUR].sub("", text)
            if (masked := _replace(plain, self._spans(plain))) != plain:
                return masked
        return _replace(text, spans) if (spans := self._spans(text)) else text

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every string masked, keys too, and those under a secret's name masked whole."""
        return self._under("", value) if self._enabled else value

    def _under(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for name, item in value.items():
                shown = self.text(name)
                if shown in masked:  # keys that mask alike must not overwrite each other
                    shown = f"{shown} ({len(masked) + 1})"
                # Lists of variables are often written as {"name": "DB_PASSWORD", "value": …}.
                sibling = value.get("name") if name == "value" else None
                masked[shown] = self._under(sibling if isinstance(sibling, str) else name, item)
            return masked
        if isinstance(value, list | tuple):
            return [self._under(key, item) for item in value]
        if not isinstance(value, str):
            return value
        value = self.text(value)
        kind = _kind_of(key, self._regexes) if key[-16:].lower().endswith(_KEY_ENDS) else ""
        if not kind or self._regexes[_PLACEHOLDER].fullmatch(value):
            return value
        if kind == "weak" and not _looks_random(value, 16 if key.lower().endswith("key") else 6):
            return value
        scheme = self._regexes[_AUTH_SCHEME].match(value) if kind == "header" else None
        return self.text(scheme[0] + MASK) if scheme else MASK

    def _spans(self, text: str) -> list[_Span]:
        spans: list[_Span] = []
        for subject, source, find in _triggered(text):
            scan = None
            for match in self._regexes[source].finditer(subject):
                scan = scan or _Scan(text, self._regexes)
                if match.end() >= scan.read_to:
                    spans += find(scan, match)
        for regex in self._added:
            group = regex.groupindex.get("secret", 0)
            spans += (match.span(group) for match in regex.finditer(text) if match[group])
        return spans
