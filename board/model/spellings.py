"""Reads a posted field that is plainly meant as one of the board's, such as `agentId` or a provider's `usage`.

Only what a sender posts is read this way. The field also stays under `extra`, as it was sent, and a value that does not
fit gives a warning and never a refusal, because an unknown field has always been accepted.
"""

import re
from collections.abc import Callable
from typing import Any

from board.model.event import JSONObject
from board.model.event_codes import KINDS
from board.model.fields import READERS, TOKEN_FIELDS, USAGE_READERS

Warn = Callable[[str], None]

_NAMES, _USAGE_NAMES = frozenset(READERS), frozenset(USAGE_READERS)
_AMOUNTS = frozenset((*TOKEN_FIELDS, "cost"))
_EARLIEST_TIMESTAMP = 1e9
"""A smaller `timestamp` counts from the sender's own start. As a `ts` it would be decades old, and soon be pruned."""
_SEPARATORS = re.compile(r"[-_ ]")

# Names are compared in lower case and without separators.
_FIELDS = {name: name for name in READERS if name != "v"} | {
    "sessionid": "session",
    "eventid": "id",
    "agentid": "agent",
    "subagentid": "agent",
    "agentname": "name",
    "agenttype": "name",
    "subagenttype": "name",
    "agentmodel": "model",
    "modelid": "model",
    "modelname": "model",
    "parentsession": "parent",
    "parentsessionid": "parent",
    "timestamp": "ts",
    "toolname": "tool",
    "filepath": "file",
    "command": "cmd",
    "success": "ok",
    "gitbranch": "branch",
    "usagemetadata": "usage",
    "tokenusage": "usage",
}

# Where each count is found, first match first. A dot leads into a nested object.
_INPUT = ("prompttokens", "inputtokens", "prompttokencount", "promptevalcount")
_OUTPUT = ("completiontokens", "outputtokens", "candidatestokencount", "evalcount")
_CACHE_READ_APART = ("cachereadinputtokens", "cacheread")
_CACHE_READ_WITHIN = (
    *("prompttokensdetails.cachedtokens", "inputtokensdetails.cachedtokens", "inputtokendetails.cacheread"),
    *("cachedinputtokens", "cachedcontenttokencount", "promptcachehittokens", "cachedtokens"),
)
_CACHE_WRITE_APART = ("cachecreationinputtokens", "cachewriteinputtokens", "cachewrite")
_CACHE_WRITE_WITHIN = ("inputtokendetails.cachecreation", "prompttokensdetails.cachewritetokens")
# Some libraries count these two within the input, and others apart from it.
_CACHE_READ_EITHER = ("cachereadtokens",)
_CACHE_WRITE_EITHER = ("cachewritetokens", "cachecreationtokens")
_CACHE_READ = (*_CACHE_READ_APART, *_CACHE_READ_WITHIN, *_CACHE_READ_EITHER)
_CACHE_WRITE = (*_CACHE_WRITE_APART, *_CACHE_WRITE_WITHIN, *_CACHE_WRITE_EITHER)
_OTHER_USAGE = {
    "cacheWrite1h": ("cachecreation.ephemeral1hinputtokens", "cachewrite1h"),
    "cost": ("cost", "costusd", "totalcostusd"),
    "model": ("model",),
    "request": ("request", "requestid"),
}
_USAGE_FACTS = {"tier": ("speed", "servicetier"), "searches": ("servertooluse.websearchrequests",)}
_ORDINARY_TIERS = ("standard", "default", "auto")


def as_meant(raw: Any, warn: Warn) -> Any:
    """The event with each plainly meant field added under its documented name. A documented field always wins."""
    if type(raw) is not dict:
        return raw
    if not _NAMES.issuperset(raw):
        raw = _with_documented_names(raw, warn)
    usage = raw.get("usage")
    if type(usage) is dict and (not _USAGE_NAMES.issuperset(usage) or _AMOUNTS.isdisjoint(usage)):
        raw = _with_documented_usage(raw, usage, warn)
    return raw


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name[:64]).lower()


def _with_documented_names(raw: JSONObject, warn: Warn) -> JSONObject:
    event = dict(raw)
    for given, value in raw.items():
        if given in _NAMES or value is None:
            continue
        name, value = _field_meant(_plain(given), value)
        if name is None or _is_given(event.get(name)):
            continue
        try:
            READERS[name]({key: value[key] for key in _USAGE_NAMES & value.keys()} if _is_usage(name, value) else value)
        except ValueError as error:
            warn(f"{given!r} was not read as {name!r}, which {error}")
            if name in ("agent", "name", "parent") and event.get("origin") is None:
                event["origin"] = "unknown"  # the sender tried to name an agent, so this is not the person
        else:
            event[name] = value
    if "usage" not in event and (counts := {name: raw[name] for name in raw if _is_token_count(_plain(name))}):
        event["usage"] = counts
    return event


def _is_given(value: object) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _is_usage(name: str, value: object) -> bool:
    return name == "usage" and type(value) is dict


def _is_token_count(name: str) -> bool:
    return "token" in name and name in (*_INPUT, *_OUTPUT, *_CACHE_READ, *_CACHE_WRITE)


def _field_meant(name: str, value: Any) -> tuple[str | None, Any]:
    if name == "durationms" and type(value) in (int, float) and 0 <= value < 1e15:
        return "duration", value / 1000
    if name == "exitcode" and type(value) is int:
        return "ok", value == 0
    if name == "timestamp" and type(value) in (int, float) and value < _EARLIEST_TIMESTAMP:
        return None, value
    if name == "type" and type(value) is str and value.strip().lower() in KINDS:
        return "kind", value
    return _FIELDS.get(name), value


def _with_documented_usage(raw: JSONObject, usage: JSONObject, warn: Warn) -> JSONObject:
    values = _UsageValues(usage, warn)
    found = _token_counts(values, warn) | {name: values.read(name, names) for name, names in _OTHER_USAGE.items()}
    meant = usage | {name: value for name, value in found.items() if value is not None and usage.get(name) is None}
    if all(meant.get(name) is None for name in _AMOUNTS):
        names = ", ".join(name[:40] for name in list(usage)[:5]) or "nothing"
        warn(f"'usage' has no known token count (it holds {names}): send input, output, cacheRead and cacheWrite")
    facts = {
        "tier": values.read("model", _USAGE_FACTS["tier"], unless=_ORDINARY_TIERS),
        "searches": values.read("input", _USAGE_FACTS["searches"]) or None,
    }
    facts = {name: value for name, value in facts.items() if value is not None}
    if facts and type(given := raw.get("facts") or {}) is dict:
        raw = raw | {"facts": facts | given}
    return raw | {"usage": meant}


class _UsageValues:
    """The values in a usage and in the objects directly inside it, by their plain names."""

    def __init__(self, usage: JSONObject, warn: Warn) -> None:
        self._warn = warn
        self._values: dict[str, tuple[str, Any]] = {}
        for name, value in usage.items():
            inner = {f"{name}.{key}": item for key, item in value.items()} if type(value) is dict else {name: value}
            self._values |= {_plain(key): (key, item) for key, item in inner.items() if item is not None}

    def has(self, names: tuple[str, ...]) -> bool:
        return any(name in self._values for name in names)

    def read(self, like: str, names: tuple[str, ...], unless: tuple[str, ...] = ()) -> Any:
        """The first of the named values that passes the check of the usage field `like`, else None."""
        for given, value in (self._values[name] for name in names if name in self._values):
            try:
                is_quoted_count = like in TOKEN_FIELDS and type(value) is str and value.isdecimal() and len(value) < 14
                if (value := USAGE_READERS[like](int(value) if is_quoted_count else value)) not in unless:
                    return value
            except ValueError as error:
                self._warn(f"'usage' field {given[:60]!r} was not read, because it {error}")
        return None

    def count(self, *names: str) -> int | None:
        count: int | None = self.read("input", names)
        return count


def _token_counts(values: _UsageValues, warn: Warn) -> dict[str, int | None]:
    """The board's four counts do not overlap, while most providers count cached tokens within the input."""
    given, output = values.count(*_INPUT, "input"), values.count(*_OUTPUT, "output")
    read, write = values.count(*_CACHE_READ), values.count(*_CACHE_WRITE)
    cached = (read or 0) + (write or 0)
    if given is not None and cached and _input_includes_cache(values, given, output or 0, cached, warn):
        given -= cached
    # Google reports thinking and the results of its built-in tools apart from the prompt and the answer.
    if thoughts := values.count("thoughtstokencount"):
        output = min((output or 0) + thoughts, 10**12)
    if tool_results := values.count("tooluseprompttokencount"):
        given = min((given or 0) + tool_results, 10**12)
    return {"input": given, "output": output, "cacheRead": read, "cacheWrite": write}


def _input_includes_cache(values: _UsageValues, given: int, output: int, cached: int, warn: Warn) -> bool:
    if cached > given or not values.has(_INPUT):
        return False
    total = values.count("totaltokens")
    if total in (given + output, given + output + cached) and not values.has(_CACHE_READ_APART):
        return total == given + output
    if values.has(("prompttokens", "prompttokencount", *_CACHE_READ_WITHIN, *_CACHE_WRITE_WITHIN)):
        return True
    if values.has((*_CACHE_READ_EITHER, *_CACHE_WRITE_EITHER)):
        warn("'usage' does not show whether its input includes the cached tokens; it was read as including them")
        return True
    return False
