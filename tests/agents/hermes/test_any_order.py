"""The board shows the merge of the two stores, whatever the order of their writes and of its own reads and restarts."""

import random
from contextlib import closing

import pytest

from board.agents.hermes.merge import merge
from board.agents.hermes.spec import SPEC
from tests.agents.hermes.stores import assistant, call, result, said, user
from tests.inprocess import RESTARTS, Engine
from tests.receivers.snapshot.following import Following

WORDS = ("ok", "look", "go on", "done", "why?")


def conversation(rng):
    """Few texts and close times, so that repeats and ties are common."""
    rows, clock = [], 1000.0

    def now():
        nonlocal clock
        clock += rng.choice((0, 0.25, 0.5, 2))
        return clock

    for turn in range(rng.randint(2, 5)):
        rows.append(user(rng.choice(WORDS), now()))
        for step in range(rng.randint(0, 2)):
            call_id = f"call-{turn}-{step}"
            rows.append(call(call_id, "terminal", now(), rng.choice(("", "look")), command=rng.choice(WORDS)))
            rows.append(result(call_id, now(), output=rng.choice(WORDS), exit_code=rng.randint(0, 1)))
        rows.append(assistant(rng.choice(WORDS), now(), finish_reason="stop"))
    return rows


class History:
    """Writes a conversation to each store at its own pace. `rows` is the database's copy, and `saved` the web UI's."""

    def __init__(self, rng, hermes):
        self.rng, self.hermes = rng, hermes
        self.to_store, self.to_save = (whole := conversation(rng)), list(whole)
        self.rows, self.saved, self.watermark = [], [], None
        hermes.start("s", source="webui", model="m")

    def grow_database(self):
        count = self.rng.randint(1, 3)
        new, self.to_store = self.to_store[:count], self.to_store[count:]
        self.rows += new
        self.hermes.sql("UPDATE sessions SET output_tokens = output_tokens + 7, title = ?", self.rng.choice(WORDS))
        self.hermes.append("s", *new)

    def grow_web_file(self):
        count = self.rng.randint(1, 4)
        new, self.to_save = self.to_save[:count], self.to_save[count:]
        self._save(self.saved + [row | {"timestamp": int(row["timestamp"])} for row in new if self.rng.random() < 0.8])

    def stop_reply(self):
        ts = self.saved[-1]["timestamp"] if self.saved else 1000
        self._save([*self.saved, assistant("half", ts, _partial=True), assistant("stopped", ts, _error=True)])

    def truncate(self):
        kept = self.saved[: self.rng.randint(0, len(self.saved))]
        self.watermark = kept[-1]["timestamp"] if kept else 0
        self._save(kept)

    def rewind(self):
        self.hermes.rewind("s", count := self.rng.randint(1, 3))
        self.rows = self.rows[:-count]

    def rewrite_with_later_times(self):
        self.rows = [row | {"timestamp": row["timestamp"] + 3} for row in self.rows]
        self.hermes.replace("s", *self.rows)

    def compact(self):
        self.rows = self.rows[self.rng.randint(0, len(self.rows)) :]
        self.hermes.compact("s", *self.rows)

    def _save(self, messages):
        self.saved = messages
        self.hermes.save("s", *messages, truncation_watermark=self.watermark)

    def spoken(self):
        merged = merge(self.saved, self.rows, self.watermark)
        return [row["content"] for row in merged if row["role"] != "tool" and row["content"]]


def comparable(engine, left_out):
    events = engine.events() if engine.row() else []
    # A usage event's position depends on the times, so it is ignored when they are.
    events.sort(key=lambda event: event["kind"] == "usage" and "ts" in left_out)
    return [{name: value for name, value in event.items() if name not in left_out} for event in events]


@pytest.mark.parametrize("seed", range(30))
def test_any_order_ends_in_one_fresh_merge(seed, hermes, following, tmp_path):
    rng = random.Random(seed)
    history = History(rng, hermes)
    steps = [history.grow_database, history.grow_web_file] * 4
    left_out = {"seq", "id", "removed"}
    if seed % 2:
        steps += [
            history.stop_reply,
            history.truncate,
            history.rewind,
            history.rewrite_with_later_times,
            history.compact,
        ]
        left_out |= {"ts", "duration"}  # a row that is written again keeps the time that the board first saw
    for _ in range(14):
        rng.choice(steps)()
        if rng.random() < 0.2:
            following.restart(rng.choice(RESTARTS))
        if rng.random() < 0.7:
            assert said(comparable(following.catch_up(), ())) == history.spoken()

    engine = following.catch_up()
    with closing(Engine(tmp_path / "fresh")) as fresh, closing(Following(SPEC, fresh)) as once:
        assert comparable(engine, left_out) == comparable(once.catch_up(), left_out)
        if events := comparable(engine, ()):
            row, fresh_row = engine.row(), fresh.row()
            assert (row["count"], row["last"]) == (len(events), events[-1]["ts"])
            assert all(row[name] == fresh_row[name] for name in ("label", "chip", "title", "usage", "lastSummary"))

    logs = {path: path.read_bytes() for path in engine.home.sessions.iterdir()}
    (engine.home.state / "hermes.jsonl").unlink(missing_ok=True)
    following.restart("killed").catch_up()
    assert {path: path.read_bytes() for path in engine.home.sessions.iterdir()} == logs
