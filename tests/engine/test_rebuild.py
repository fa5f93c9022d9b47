"""For any run of events, launch records and restarts, the disk alone gives what the live daemon showed."""

import json
import random

import pytest

from tests.inprocess import RESTARTS

SESSIONS = ["a", "A", "b", "c d"]
KINDS = ["prompt", "message", "edit", "test", "wait", "idle", "end", "usage", "report", "odd"]


def random_event(rng, now):
    choices = {
        "id": (0.6, ["1", "2", "3", "4", "5"]),
        "kind": (0.7, KINDS),
        "summary": (0.6, ["one", "two\nlines", "x" * 290 + " PASSWORD=" + "fake1" * 9]),
        "detail": (0.2, [*["body"] * 9, "y " * 40_000]),
        "ts": (0.5, [now - 2000, now - 50, now - 50, now - 7, now + 10, now + 10**6]),
        "removed": (0.15, [True, True, False]),
        "running": (0.1, [True, True, False]),
        "agent": (0.1, ["x", "review-y"]),
        "name": (0.05, ["Nell", "Reed"]),
        "model": (0.15, ["claude-opus-4-8", "unlisted"]),
        "task": (0.1, ["45-a", "docs"]),
        "origin": (0.3, ["unknown", "unknown", "unknown", "person"]),
        "parent": (0.1, SESSIONS),
        "title": (0.15, ["T1", "T2"]),
        "cwd": (0.1, ["/p/one", "/p/two"]),
        "file": (0.3, ["a.py", "b.py"]),
        "diff": (0.2, ["@@\n+a\n-b\n", "@@\n+c\n"]),
        "ok": (0.2, [True, False]),
        "usage": (0.3, [{"input": 5}, {"output": 7, "request": "r"}, {"input": 9, "request": "r", "cost": 0.1}]),
        "facts": (0.2, [{"pending": True}, {"call": "1"}, {"outcome": "denied"}]),
        "other": (0.1, [1, {"deep": [2]}]),
    }
    fields = {name: rng.choice(values) for name, (chance, values) in choices.items() if rng.random() < chance}
    return {"session": rng.choice(SESSIONS), **fields}


def stored_part(engine):
    for session in list(engine.registry.newest_first()):
        session.live = None
        engine.registry.changed(session)
    return {session: (row, engine.events(session)) for session, row in engine.rows().items()}


def reference_timeline(path):
    """The documented reading of a log, written apart from the product's."""
    events = {}
    for seq, text in enumerate(path.read_bytes().splitlines(), 1):
        line = json.loads(text)
        event = events.setdefault(line.get("id", seq), {"seq": seq})
        event.update(line | {name: event.get(name, {}) | line[name] for name in ("extra", "facts") if name in line})
    return sorted((event for event in events.values() if not event.get("removed")), key=lambda e: (e["ts"], e["seq"]))


def latest(timeline, name):
    return next((event[name] for event in reversed(timeline) if name in event), None)


@pytest.mark.parametrize("seed", range(40))
def test_rows_rebuilt_from_disk_equal_the_live_ones(engine, seed):
    rng = random.Random(seed)
    for _ in range(70):
        engine.now += rng.choice([0, 0, 1, 30, 1000, -5])
        step = rng.random()
        if step < 0.08:
            engine.launch(rng.choice(["x", "review-y"]), **{rng.choice(["name", "model", "task"]): rng.choice("PQ")})
        elif step < 0.14:
            engine.checkpoint()
        elif step < 0.24:
            live = stored_part(engine)
            assert stored_part(engine.restart(rng.choice(RESTARTS))) == live
        else:
            engine.send(*(random_event(rng, engine.now) for _ in range(rng.choice([1, 1, 5]))))
    live = stored_part(engine)
    for how in RESTARTS:
        assert stored_part(engine.restart(how)) == live

    largest_by_request = {}
    for session, (row, events) in live.items():
        timeline = reference_timeline(engine.home.sessions / f"{engine.registry.get(session).stem}.jsonl")
        assert events == timeline
        assert (row["count"], row["started"]) == (len(timeline), latest(timeline[:1], "ts"))
        assert [row[name] for name in ("last", "lastKind", "lastSummary", "parent", "cwd")] == [
            latest(timeline, name) for name in ("ts", "kind", "summary", "parent", "cwd")
        ]
        for event in timeline:
            usage = event.get("usage", {})
            key = usage.get("request", (session, event["seq"]))
            largest_by_request[key] = max(
                largest_by_request.get(key, 0), usage.get("input", 0) + usage.get("output", 0)
            )
    assert sum(sum(row["usage"].values()) for row, _ in live.values()) == sum(largest_by_request.values())
