"""Finds where a receiver differs from its members' own boards. It asks both sides through the public API."""

import json
from collections import Counter, defaultdict
from urllib.parse import quote

import pytest

from board.forward.settings import home_id, own_key
from board.model.receiving import Origin
from board.system.home import Home

_ROW_NUMBERS = (
    *("id", "label", "owner", "chip", "agentId", "agentName", "agentModel", "status", "outcome", "count", "started"),
    *("last", "parent", "source", "project", "branch", "ticket", "usage", "cost", "unpriced", "approximate"),
    *("withSubagents", "context", "tests", "files"),
)
_EVENT_NUMBERS = ("seq", "ts", "session", "ok", "duration", "parent", "model", "source", "branch")
_SESSION_IDS = ("session", "parent", "child", "totalledIn")
_SUMS = ("input", "output", "cacheRead", "cacheWrite", "cost", "unpriced", "approximate", "requests", "waited")
_ZONE = "Asia/Kathmandu"


def differences(board, members):
    """Yields a sentence for each. Rows change with the clock, so both sides' are read first, and close together."""
    at_home, unclaimed, pairs = {member: member.rows() for member in members}, board.rows(), []
    for member, rows in at_home.items():
        origin = Origin(member.name, home_id(own_key(Home(member.home))), "")
        for session, row in rows.items():
            where = f"{member.name}'s {session}"
            if received := unclaimed.pop(origin.id_of(session), None):
                pairs.append((where, member, origin, session))
                yield from _unequal(where, _row(_as_received(row, origin), member), _row(received, member))
            else:
                yield f"{where} is missing"
    yield from (f"{row['owner']} does not have {row['id']} ({row['title']})" for row in unclaimed.values())
    for where, member, origin, session in pairs:
        ours = [_event(_with_ids(event, origin), member) for event in whole_timeline(member, session)]
        theirs = [_event(event, member) for event in whole_timeline(board, origin.id_of(session))]
        yield from _unequal(f"{where}, events", dict(enumerate(ours)), dict(enumerate(theirs)))
    for by in ("owner", "project", "model", "day"):
        yield from _unequal(f"usage by {by}", _roughly(_totals(by, members)), _totals(by, [board]))
        for member in members:
            ours, theirs = _roughly(_totals(by, [member])), _totals(by, [board], owner=member.name)
            yield from _unequal(f"{member.name}'s usage by {by}", ours, theirs)


def whole_timeline(board, session):
    path = f"/api/sessions/{quote(session, safe='')}/events"
    if (reply := board.http.get(path, params={"limit": 5000})).status_code != 200:
        return []
    page = reply.json()
    while page["offset"]:
        earlier = board.get(path, limit=5000, before=page["offset"])
        page = earlier | {"events": earlier["events"] + page["events"]}
    return page["events"]


def _unequal(where, ours, theirs):
    for key in ours | theirs:
        here, there = ours.get(key), theirs.get(key)
        if type(here) is type(there) is dict:
            yield from _unequal(f"{where}, {key}", here, there)
        elif here != there:
            yield f"{where}, {key}: {here!r:.600} at home, and {there!r:.600} at the receiver"


def _with_ids(fields, origin):
    named = {name: origin.id_of(fields[name]) for name in _SESSION_IDS if fields.get(name)}
    return fields | named | ({"facts": _with_ids(fields["facts"], origin)} if "facts" in fields else {})


def _as_received(row, origin):
    def with_owner(text):
        return origin.owner + text.removeprefix("You") if text.startswith("You · ") else text

    row = json.loads(json.dumps(row).replace(r"\u0000", r"\ufffd"))  # PostgreSQL's text cannot hold a NUL
    warnings = [warning | {"text": with_owner(warning["text"])} for warning in row["warnings"]]
    changed = {"id": origin.id_of(row["id"]), "owner": origin.owner, "label": with_owner(row["label"])}
    return _with_ids(row, origin) | changed | {"warnings": warnings}


def _row(row, member):
    """A home's own rows name no host. Among so many rows, some count of silent minutes is always just rising."""
    row = row | {"warnings": [one["kind"] if one["kind"] == "silent" else one for one in row["warnings"]]}
    return {name: row[name] for name in (row if member.share == "all" else _ROW_NUMBERS) if name != "host"}


def _event(event, member):
    if member.share == "all":
        return event
    usage = {name: value for name, value in event.get("usage", {}).items() if name != "request"}
    return {name: event.get(name) for name in _EVENT_NUMBERS} | {"usage": usage}


def _roughly(totals):
    """Each board rounds its own cost and time, so two equal sums can differ in the last place."""
    return {
        key: sums | {"cost": pytest.approx(sums["cost"], abs=2e-6), "waited": pytest.approx(sums["waited"], abs=2e-3)}
        for key, sums in totals.items()
    }


def _totals(by, boards, **filters):
    sums = defaultdict(Counter)
    for board in boards:
        for row in board.get("/api/usage", by=by, tz=_ZONE, **filters)["rows"]:
            key = (row["key"] or board.name) if by == "owner" else row["key"]
            sums[key].update({name: row[name] or 0 for name in _SUMS})
    return {key: dict(figures) for key, figures in sums.items()}
