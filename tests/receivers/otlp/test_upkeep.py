"""Forgetting, pruning and scrubbing reach the table of spans, and a name never passes for a person."""

import time

from tests.receivers.otlp.exporting import export, request, span
from tests.receivers.otlp.test_conventions import CHAT, agent
from tests.support import files_holding


def run(number, name, began=None):
    """A request that is placed by its trace, and then the agent's span that moves it to the session `s<number>`."""
    start = int((began or time.time()) * 1e9)
    fields = {"trace": f"{number:032x}", "startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 1000)}
    named = agent(name, **{"session.id": f"s{number}"})
    return span(2, 1, (0, 0), CHAT, service=f"{name}-service", **fields), span(1, 0, (0, 0), named, **fields)


def test_no_file_keeps_a_name_that_was_forgotten_pruned_or_scrubbed(daemon):
    board = daemon.start("--no-follow")
    under_way, its_end = run(4, "Unfinished")
    for record in (*run(1, "Forgettable"), *run(2, "Ancient", 1e9), *run(3, "acme-12345"), under_way):
        assert board.http.post("/v1/traces", json=request([record])).json() == {}
    assert (board.home / "spans.db").stat().st_mode & 0o077 == 0
    (board.home / "config.toml").write_text("[masking]\npatterns = ['acme-[0-9]+']\n")
    for word, command in [
        ("Forgettable-service", ("forget", "s1", "--yes")),
        ("Ancient-service", ("prune", "--older-than", "30", "--yes")),
        ("acme-12345", ("scrub",)),
    ]:
        assert files_holding(board.home, word) != []
        assert (result := board.cli(*command)).returncode == 0, result.stderr
        assert files_holding(board.home, word) == []
    board.http.post("/v1/traces", json=request([its_end]))
    assert board.rows().keys() == {"s3", "s4"}
    assert board.row("s4")["usage"]["input"] == 100


def test_a_name_cannot_make_a_row_look_like_a_persons(engine):
    spans = [
        span(1, 0, (0, 1), agent("You · 1a2b3c4d", **{"session.id": "named"})),
        span(1, 0, (0, 1), CHAT | {"session.id": "served"}, service="You", trace="cd" * 16),
        span(1, 0, (0, 1), agent("Young", **{"session.id": "plain"}), trace="ef" * 16),
    ]
    export(engine, spans)
    labels = [engine.registry.get(name).label for name in ("named", "served", "plain")]
    assert labels == ["Agent You · 1a2b3c4d", "Agent You", "Young"]
