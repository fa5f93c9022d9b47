import random

import pytest

from board.model.context import COMPACTED
from board.model.event import Event, Facts
from board.model.event_codes import KINDS
from board.model.state import SessionState


def random_event(rng, seq):
    """Any field or fact can occur, so that a new value of the state is tested as soon as it is added."""
    rarely = rng.choice([0.003, 0.03])
    event = {name: f"{name} {seq}" for name in Event.__annotations__ if rng.random() < rarely}
    facts = {name: rng.choice([f"{name} {seq}", ""]) for name in Facts.__annotations__ if rng.random() < rarely}
    facts.pop("requests", None)
    event.pop("usage", None)
    if rng.random() < 0.2:
        event["usage"] = {"input": rng.choice([0, seq]), "model": "m"}
    if rng.random() < 0.1:
        event["ok"] = rng.random() < 0.5
    return event | {
        "id": f"{rng.choice(['end', 'gone-', 'call'])}{seq}",
        "ts": float(rng.randrange(40)),
        "kind": rng.choice([*KINDS, "message", "message", "prompt"]),
        "summary": rng.choice([f"Step {seq}"] * 20 + [f"Shall I do step {seq}?", COMPACTED, "Session ended"]),
        "facts": facts,
    }


@pytest.mark.parametrize("count", [20, 300])
def test_events_that_are_added_together_give_the_same_state_as_one_by_one(count):
    rng = random.Random(count)
    for _ in range(40):
        events = {seq: random_event(rng, seq) for seq in range(1, count)}
        together, one_by_one = SessionState(), SessionState()
        together.add_all(events)
        for seq, event in events.items():
            one_by_one.add(seq, event)
        assert together == one_by_one
