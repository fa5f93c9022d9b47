"""`--share numbers` lets no word out, whichever field holds it, and still gives the home's figures."""

import gzip
import json
import random

import msgspec
import pytest

from board.engine.projects import Project
from board.forward.numbers import line_in_numbers, summary_in_numbers
from board.model.event_codes import KINDS
from board.model.fields import FACT_READERS, READERS
from board.model.forwarding import Summary
from board.model.outcome import outcome_of
from tests.forwarding import Forwarding

MARK = "zqxj"
LABELS = {"session", "parent", "name", "model", "branch", "source", "agent", "child", "host", "project"}
"""The fields that may go. Where one may hold a path or a sentence, the test plants the mark in that."""


def marked_event(rng, session):
    def words():
        return rng.choice([MARK, f"fix the {MARK} bug?", f"/home/{MARK}/app.py", f"end{MARK}", f"line:{MARK}"])

    reading = {"source": words(), "name": words(), "windowMinutes": 300, "usedPercent": 95, "at": 1}
    facts = {name: words() for name, reader in FACT_READERS.items() if takes_text(reader) and name not in LABELS}
    facts |= {
        "totalledIn": MARK,
        "plan": [{"text": words(), "state": "active", "id": words()}],
        "files": [{"path": words(), "diff": words()}],
        "process": {"pid": 1, "seen": 1, "namespace": words()},
        "answer": {"decision": "allow", "by": words()},
        "window": {"model": words(), "tokens": 10},
        "limits": [reading],
        "linkedPullRequests": [{"url": f"https://example.com/{MARK}/pull/1", "ts": 1}],
        "agentTotals": [{"model": words(), "cost": 1}],
        "project": f"/home/{MARK}/a/shop",
        "repository": f"/home/{MARK}/a/shop",
        "pending": True,
        "heldUp": True,
        "unset": ["detail"],
    }
    event = {name: words() for name, reader in READERS.items() if takes_text(reader) and name not in LABELS}
    event |= {
        "id": f"{words()}{rng.randrange(9)}",
        "kind": rng.choice([*KINDS, MARK]),
        "summary": rng.choice([words(), f"Session ended {MARK}"]),
        "cmd": rng.choice([f"pytest {MARK}", f"git commit -m {MARK}"]),
        "detail": rng.choice([words(), f"[main 1234abc] {MARK}", f"1 failed in {MARK}"]),
        "cwd": f"/{MARK}/{rng.choice('ab')}/shop",
        "task": rng.choice([words(), f"45-{MARK}"]),
        "agent": f"the {MARK} agent",
        "model": f"/models/{MARK}/llama.gguf",
        "source": f"~/{MARK}/script",
        "ok": rng.random() < 0.3,
        "usage": {"input": 9, "request": words(), "model": f"C:\\{MARK}\\m", MARK: words()},
        "facts": dict(rng.sample(sorted(facts.items()), rng.randrange(len(facts)))),
        "extra": {MARK: words()},
        MARK: [words()],
    }
    chosen = dict(rng.sample(sorted(event.items()), rng.randrange(len(event) // 2, len(event))))
    return {"session": session, **chosen, **({"running": True} if rng.random() < 0.1 else {})}


def takes_text(reader):
    try:
        return reader(f"/{MARK}") is not None
    except ValueError:
        return False


@pytest.mark.parametrize("seed", range(3))
def test_no_word_leaves_whichever_field_holds_it(engine, seed):
    rng, sent = random.Random(seed), {"numbers": b"", "all": b""}
    forwardings = {share: Forwarding(engine, share) for share in sent}
    engine.log("s0").write_text(f'{{"ts": 1, "kind": "{MARK}", "{MARK}": 1}}\n{{"{MARK}\n{{"ts": "{MARK}"}}\n')
    for _ in range(60):
        session = f"s{rng.randrange(4)}"
        engine.send(marked_event(rng, session) | ({"parent": "s2"} if session == "s3" else {}))
        engine.registry.marks.titles.update({session: MARK if rng.random() < 0.2 else None}, sync=False)
        engine.registry.marks.tags.update({session: [MARK]}, sync=False)
        engine.now += rng.choice([1, 400])
        for share, forwarding in forwardings.items():
            sent[share] += b"".join(map(gzip.decompress, forwarding.batches()))
    assert sent["all"].count(MARK.encode()) > 1000
    assert MARK.encode() not in sent["numbers"].lower()
    assert sent["numbers"].count(b'"project":"shop"') > 10


@pytest.mark.parametrize(
    ("at_home", "sent"),
    [
        ("api", "api"),
        ("shop/api", "shop/api"),
        ("shop/private/src/api", "api"),
        ("shop\\private\\api\\", "api"),
        ("/srv/private/api", "api"),
        ("C:/private/api", "api"),
        ("/", "/"),
    ],
)
def test_a_project_keeps_the_name_that_tells_it_apart_unless_that_is_a_path(at_home, sent):
    summary = summary_in_numbers(Summary("Agent", "idle", project=at_home, project_path="/srv/private/api"))
    assert summary.project == sent
    assert Project(summary.project, summary.project_path).is_called([sent.rpartition("/")[2] or "/"])
    assert "private" not in repr(summary)


def test_a_field_that_is_added_later_is_withheld():
    later = msgspec.defstruct("Later", [("diary", str, "")], bases=(Summary,))
    assert MARK not in repr(summary_in_numbers(later("You · s", "idle", diary=MARK)))
    line = {"ts": 1, "diary": MARK, "usage": {"input": 1, "diary": MARK}, "facts": {"diary": MARK, "unset": [MARK]}}
    assert line_in_numbers(line, b"key") == {"ts": 1, "usage": {"input": 1}}


def test_the_hash_of_a_prompt_in_an_id_cannot_be_guessed_without_the_homes_key():
    assert len({line_in_numbers({"id": "prompt-1a2b@5"}, key)["id"] for key in (b"one", b"other")}) == 2


@pytest.mark.parametrize(
    "ending",
    [
        {"kind": "end", "id": "end-1", "summary": "Session ended: logout"},
        {"kind": "end", "id": "gone-1", "summary": "Its process is gone"},
        {"kind": "end", "summary": "All done"},
        {"kind": "idle", "facts": {"outcome": "interrupted"}},
        {"kind": "error", "summary": "Overloaded"},
    ],
)
def test_the_lines_fold_to_the_same_count_status_and_outcome_and_claim_nothing_about_tests(
    engine, other_engine, ending
):
    engine.post(kind="prompt", summary="Run them")
    engine.post(kind="edit", file="/a.py")
    engine.post(kind="test", id="call", cmd="pytest | tail", facts={"pending": True})
    engine.post(id="call", ok=True)
    engine.post(**ending)
    [update] = json.loads(gzip.decompress(*Forwarding(engine, "numbers").batches()))["updates"]
    other_engine.log().write_text("".join(json.dumps(line) + "\n" for line in update["lines"]))
    here, there = engine.row(), other_engine.restart().row()
    assert outcome_of(other_engine.registry.get("s").state, there["status"]) == here["outcome"] is not None
    assert (there["count"], there["status"], there["tests"], there["files"]) == (4, here["status"], None, 0)
