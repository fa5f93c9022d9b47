"""After any revisions, removals and restarts, the event index equals that of the same timeline written straight."""

import random

import msgspec
import pytest

from tests.engine.test_rebuild import random_event
from tests.inprocess import RESTARTS


def index_and_stats(engine, session):
    log = engine.registry.opened(session).log
    timeline, stats = log.timeline(), log.stats
    event_index = timeline.event_index
    files = {
        path: (file.added, file.removed, [timeline.position(seq) for seq in file.seqs])
        for path, file in event_index.files.items()
    }
    test = [(at.ts, run, stats.last_edit and stats.last_edit > at) for at, run, _ in stats.test_runs]
    return (
        event_index.codes,
        event_index.lengths,
        event_index.calls,
        files,
        test,
        msgspec.structs.replace(stats, packed_test_runs=b"", last_edit=None, last_file_edit=None, turn=0),
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_event_index_depends_only_on_the_timeline(engine, seed):
    rng = random.Random(seed)
    for step in range(80):
        event = random_event(rng, engine.now) | {"session": "s", "detail": None, "running": None}
        engine.send(event | rng.choice([{}, {"kind": "edit"}, {"duration": 2}]))
        if step % 20 == 10:
            engine.restart(rng.choice(RESTARTS))
    engine.send(*(event | {"session": "straight", "id": None} for event in engine.events()))
    assert index_and_stats(engine, "s") == index_and_stats(engine, "straight")


def test_only_edits_that_took_effect_count_and_a_patch_header_does_not(engine):
    engine.post(kind="edit", file="a", diff="--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n--- a rule\n+one\n+two")
    engine.post(kind="edit", file="b", diff="+x", ok=False)
    engine.post(kind="edit", file="c", diff="+x", facts={"outcome": "denied"})
    engine.post(kind="edit", file="d", diff="+x", id="d", facts={"pending": True})
    stats = engine.registry.get("s").log.stats
    assert (stats.files, stats.added, stats.removed) == (1, 2, 1)
    engine.post(id="d", ok=True)
    stats = engine.restart().registry.get("s").log.stats
    assert (stats.files, stats.added, stats.removed) == (2, 3, 1)
