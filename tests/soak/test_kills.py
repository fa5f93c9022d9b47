"""`kill -9` in the middle of posts, sidecar changes, an import, a spool's draining, forwarding and notifying."""

import contextlib
import itertools
import json
import random
import signal
import threading
import time

import httpx2

from tests.agents.feeding import hook, write_to_spool
from tests.benchmarks.corpus import make_corpus
from tests.soak.comparing import whole_timeline
from tests.support import eventually


class Poster(threading.Thread):
    """Posts numbered events, with a new model on every tenth, until the daemon dies."""

    def __init__(self, url, session, acknowledged):
        super().__init__()
        self.url, self.session, self.acknowledged = url, session, acknowledged

    def run(self):
        with httpx2.Client(trust_env=False, verify=False) as http, contextlib.suppress(httpx2.TransportError):
            # It starts from the event that got no answer, which may or may not have been stored.
            for n in itertools.count(len(self.acknowledged)):
                event = {"session": self.session, "id": n, "summary": n, "name": self.session, "model": f"m{n // 10}"}
                http.post(f"{self.url}/api/events", json=event).raise_for_status()
                self.acknowledged.append(str(n))


def test_no_acknowledged_event_is_lost_or_doubled_and_no_label_changes(daemon, outputs, length):
    rng = random.Random(9)
    acknowledged = {session: [] for session in "abc"}
    transcripts, spooled, labels = [], 0, {}
    began = time.time() - 86400
    for round_number in range(length(4, 200)):
        transcripts += make_corpus(daemon.user_home / ".claude/projects", 4, lines=150, seed=round_number)
        for _ in range(60):
            write_to_spool(
                daemon,
                began + spooled,
                hook("UserPromptSubmit", session_id="spooled", prompt=f"no {spooled}" if spooled % 20 else "yes"),
            )
            spooled += 1
        daemon.start(caught_up=False)
        for session, sent in acknowledged.items():
            if sent:
                row = daemon.row(session)
                assert row["count"] - len(sent) in (0, 1)
                assert row["chip"] in (f"m{(len(sent) - 1) // 10}", f"m{len(sent) // 10}")
        for session, row in daemon.rows().items():
            assert labels.setdefault(session, row["label"]) == row["label"]
        goals = {session: len(sent) + rng.randint(1, 80) for session, sent in acknowledged.items()}
        posters = [Poster(daemon.url, session, sent) for session, sent in acknowledged.items()]
        for poster in posters:
            poster.start()
        outputs.cause_notifications()
        eventually(lambda goals=goals: all(len(acknowledged[session]) >= goal for session, goal in goals.items()))
        daemon.stop(signal.SIGKILL)
        for poster in posters:
            poster.join()

    rows = daemon.start().rows()
    for session, sent in acknowledged.items():
        assert [event["summary"] for event in whole_timeline(daemon, session)] in (sent, [*sent, str(len(sent))])
    assert (rows["spooled"]["count"], rows["spooled"]["label"]) == (spooled, "You · spooled")
    assert {session: rows[session]["label"] for session in labels} == labels
    for path in transcripts:
        messages = [json.loads(line)["message"] for line in path.read_text().splitlines()]
        parts = [
            part
            for message in messages
            for part in ([{}] if isinstance(message["content"], str) else message["content"])
        ]
        ends = sum(message.get("stop_reason") == "end_turn" for message in messages)
        assert rows[path.stem]["count"] == ends + sum(part.get("type") != "tool_result" for part in parts)
        assert rows[path.stem]["usage"]["output"] == sum(m["usage"]["output_tokens"] for m in messages if "usage" in m)
    outputs.check(may_repeat=True)
