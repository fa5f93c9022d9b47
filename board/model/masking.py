"""Masks secrets before text is stored or shown, and nothing else: people approve commands as they read once masked.

`masking_rules.py` says what counts as a secret. The `masking` modules are part of the installed hook, so they import
nothing else of the board's and compile each regex on first use. Every regex starts from a literal, and any scan that
can fail is bounded, which keeps masking linear in time.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from board.model.masking_rules import KEY_ENDS, RULES, Triggered, triggered
from board.model.masking_scan import AUTH_SCHEME, PLACEHOLDER, Regexes, Span, fits, kind_of, spans_of

MASK = "[masked]"

_SHORT_CHARS = 300  # up to here, `suspects` clears a text faster than applying the rules does
_COLOUR = r"\x1b(?:\[[0-9;:]{0,64}[mK]|\(B)"

_triggered: Callable[[str], Triggered] = triggered


def choose_rules_by(function: Callable[[str], Triggered]) -> None:
    """Gives every masker in this process a faster equal of `triggered`, which may need a library."""
    global _triggered
    _triggered = function


def _replace(text: str, spans: list[Span]) -> str:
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
        self._regexes = Regexes()
        self._added: list[re.Pattern[str]] = []
        for pattern in patterns:
            try:
                self._added.append(re.compile(pattern))
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"masking pattern '{pattern}' is not a regular expression: {error}") from error

    def compile_rules(self) -> None:
        """For a process that has time to spare before its first text, and would have none then."""
        for _, source, _, _ in RULES if self._enabled else ():
            self._regexes[source]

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

    def matches_added(self, text: str) -> bool:
        """Whether one of the user's `patterns` is found in `text`."""
        return self._enabled and any(regex.search(text) for regex in self._added)

    def text(self, text: str) -> str:
        """`text` with its secrets masked. Masking it again changes nothing."""
        if len(text) <= _SHORT_CHARS and not self.suspects(text):
            return text
        # A mask changes what its neighbours follow, so go on until nothing is left to find.
        while self._enabled:
            if "\x1b" in text and (plain := self._masked_without_colours(text)):
                text = plain
                continue
            if not (spans := self._spans(text)) or (masked := _replace(text, spans)) == text:
                break
            text = masked
        return text

    def _masked_without_colours(self, text: str) -> str | None:
        """Text whose colours hide a secret loses its colours too. None if it holds no secret without them."""
        plain = self._regexes[_COLOUR].sub("", text)
        masked = _replace(plain, self._spans(plain))
        return masked if masked != plain else None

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
                sibling = value.get("name", value.get("key")) if name == "value" else None
                masked[shown] = self._under(sibling if isinstance(sibling, str) else name, item)
            return masked
        if isinstance(value, list | tuple):
            return [self._under(key, item) for item in value]
        if not isinstance(value, str):
            return value
        value = self.text(value)
        kind = kind_of(key, self._regexes) if key[-16:].lower().endswith(KEY_ENDS) else ""
        if not kind or self._regexes[PLACEHOLDER].fullmatch(value) or not fits(kind, key, value, self._regexes):
            return value
        scheme = self._regexes[AUTH_SCHEME].match(value) if kind == "header" else None
        return self.text(scheme[0] + MASK) if scheme else MASK

    def secret_positions(self, text: str) -> set[int]:
        """The index of each character that is part of a secret, for a caller who must keep the text's layout."""
        return {index for span in self._spans(text) for index in range(*span)} if self._enabled else set()

    def _spans(self, text: str) -> list[Span]:
        spans: list[Span] = []
        for subject, source, find in _triggered(text):
            spans += spans_of(text, subject, source, find, self._regexes)
        for regex in self._added:
            group = regex.groupindex.get("secret", 0)
            spans += (match.span(group) for match in regex.finditer(text) if match[group])
        return spans
