"""What a session's failures and its Markdown export say of its subagents."""

import pytest

from board.queries.export import markdown
from board.queries.family.timelines import WINDOW_SIZE
from board.queries.interface import WindowRequest


def facts(row):
    lines = markdown.heading(row).splitlines()
    return dict(line.removeprefix("- **").split(":** ") for line in lines if line.startswith("- **"))


def test_the_exports_cost_and_tokens_include_subagents(engine):
    engine.post(kind="prompt", usage={"input": 100, "cost": 0.11})
    engine.post("sub", parent="s", usage={"input": 1000, "cost": 2.28})
    engine.post("subsub", parent="sub", model="unheard-of", usage={"output": 5})
    said = facts(engine.row())
    assert said["Cost"] == "USD 2.39, an estimate at list prices"
    assert (said["Tokens"], said["Unpriced tokens"]) == ("1,100 input, 5 output", "5")
    assert said["Without its subagents"] == "100 input; USD 0.11"
    engine.post("new", parent="s", model="claude-opus-99-0", usage={"input": 1})
    assert facts(engine.row())["Cost"].startswith("≈ USD 2.39")


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["edit"], {"Status": "working", "Tests": "not tested"}),
        (["test", "edit", "error"], {"Outcome": "failed", "Tests": "edited after tests"}),
        (["edit", "test", "idle"], {"Outcome": "done", "Tests": "passed"}),
    ],
)
def test_the_export_uses_the_boards_words(engine, kinds, expected):
    for kind in kinds:
        engine.post(kind=kind, **{"edit": {"file": "a.py"}, "test": {"cmd": "pytest", "ok": True}}.get(kind, {}))
    assert {
        name: text for name, text in facts(engine.row()).items() if name in ("Status", "Outcome", "Tests")
    } == expected


def test_every_failure_is_counted_and_the_latest_are_listed(store):
    store.post(kind="command", ok=False)
    sizes = {"early": 3, "busy": WINDOW_SIZE, "late": 2}
    for number, session in enumerate(name for name, size in sizes.items() for _ in range(size)):
        store.post(session, parent="s", kind="command", ok=False, ts=1_700_000_000 + number)
    store.post("fine", parent="s", kind="command", ok=True)
    window = store.run(store.queries.window("s", WindowRequest("failures")))
    assert (window.counts["failures"], window.earlier, len(window.runs)) == (WINDOW_SIZE + 6, 0, 1)
    listed = [(one.session.id, one.total, len(one.latest)) for one in window.subagent_failures]
    assert listed == [("early", 3, 0), ("busy", WINDOW_SIZE, WINDOW_SIZE - 2), ("late", 2, 2)]
