"""Recorded lines and payloads, damaged at random, through every source. A failure names its seed."""

import copy
import json
import random
import re
import shutil
from contextlib import closing
from urllib.parse import quote, urlencode

import msgspec
import pytest

from board.agents.catalog import AGENTS
from board.agents.hermes.merge import merge
from board.agents.hermes.spec import SPEC as HERMES
from board.agents.shared.transcripts import Transcripts
from board.model.jsontext import decode
from board.receivers.hooks import Hooks
from board.receivers.tail.reader import ReadOffset, read_part
from board.system.config import Masking
from board.web.replies import REFUSALS
from tests.agents.hermes.stores import CASES, HermesHome, assistant, call, result, said, user
from tests.inprocess import RESTARTS, Engine
from tests.receivers.snapshot.following import Following
from tests.soak.mutating import mutated, mutated_line
from tests.support import FIXTURES

CONTEXTS = ({}, {"entrypoint": "headless"}, {"name": "Nell", "pid": "1"})
QUERY_PARTS = (
    *"\"“”*:()^-+{}',.\\/_%\x00\n\t  ",
    *"AND OR NOT NEAR file: kind: cart total cartTotal 語 İ ß ǅ ² \u0301 \u200d \ufffd 🙂 a/b.py".split(),
)
BY_NAME = {spec.name: spec for spec in AGENTS if isinstance(spec.files, Transcripts)}
TOOLS = {
    "terminal": ({"command": "pytest -q"}, {"output": "1 passed", "exit_code": 0, "error": None}),
    "patch": ({"path": "a.py", "old_string": "a", "new_string": "b"}, {"success": True, "diff": "-a\n+b"}),
    "todo": ({"todos": [{"content": "Fix", "status": "pending"}]}, {"todos": [{"content": "Fix", "status": "done"}]}),
    "clarify": ({"question": "Which?", "choices": ["one", "two"]}, {"user_response": "one"}),
    "delegate_task": ({"tasks": [{"goal": "Look"}]}, {"results": [{"summary": "Seen"}]}),
}


def transcripts_of(cli):
    others = ("hooks.jsonl", "session_index.jsonl")
    return sorted(path for path in (FIXTURES / cli).rglob("*.jsonl") if path.name not in others)


def payloads_of(cli):
    return [path.read_bytes().splitlines() for path in sorted((FIXTURES / cli).rglob("hooks.jsonl"))]


def damaged(lines, chance):
    """The lines with a few of them mutated, and the lines without those."""
    chosen = set(chance.sample(range(len(lines)), min(len(lines), chance.randint(1, 6))))
    changed = [mutated_line(line, chance) if place in chosen else line for place, line in enumerate(lines)]
    return changed, [line for place, line in enumerate(lines) if place not in chosen]


def is_reworded(text, lines, changed):
    """Gemini writes a message several times, and a version with other words is as valid as the rest."""
    word = text.rpartition("/")[2].encode()
    return any(old.count(word) > new.count(word) for old, new in zip(lines, changed, strict=True))


def translated(cli, path, lines):
    path.write_bytes(b"".join(line + b"\n" for line in lines))
    kind, events, place, is_last = BY_NAME[cli].files.parser, [], (ReadOffset(), None), False
    while not is_last:
        part, *place, is_last = read_part(str(path), kind, *place, Masking())
        events += part
    msgspec.json.decode(msgspec.json.encode(place[1].parser), type=kind)  # as the cache keeps it
    return events


def deliver(engine, cli, payloads, context):
    hooks = Hooks(AGENTS, engine.parts)
    for payload in payloads:
        engine.now += 1
        try:
            hooks.receive(cli, payload, urlencode(context and context | {"at": engine.now}))
        except REFUSALS as refusal:
            assert str(refusal)


def content(events):
    """What was said and run, whichever session and id it went to."""
    spoken = {event.get("detail") for event in events if event.get("kind") in ("prompt", "message")}
    return spoken | {event.get("cmd") or event.get("file") for event in events if event.get("kind") != "wait"}


def with_live_line(engine):
    return {session for session, row in engine.rows().items() if row["running"]}


def stored(engine, live=()):
    """Less the live line, which is never stored, and what it decides: the status, and the `live` sessions' outcome."""
    rows = {session: row | {"running": None, "status": None} for session, row in engine.rows().items() if row["count"]}
    rows |= {session: rows[session] | {"outcome": None} for session in live if session in rows}
    return {session: (row, engine.events(session)) for session, row in rows.items()}


def stored_content(engine):
    return content([event for _, events in stored(engine).values() for event in events])


def stored_details(engine):
    return {event["detail"] for _, events in stored(engine).values() for event in events if "detail" in event}


def assert_survives_a_restart(engine, seed):
    before = stored(engine, live := with_live_line(engine))
    assert stored(engine.restart(RESTARTS[seed % len(RESTARTS)]), live) == before, f"seed {seed}"


@pytest.mark.parametrize("cli", BY_NAME)
def test_a_bad_transcript_line_costs_no_neighbour(cli, tmp_path, length):
    shutil.copytree(FIXTURES / cli, tmp_path / cli)
    originals = transcripts_of(cli)
    for seed in range(length(len(originals), 200)):
        original = originals[seed % len(originals)]
        path, lines = tmp_path / original.relative_to(FIXTURES), original.read_bytes().splitlines()
        changed, fewer = damaged(lines, random.Random(seed))
        whole = translated(cli, path, lines)
        owed = content(whole) & content(translated(cli, path, fewer))
        owed = {text for text in owed if text and not is_reworded(text, lines, changed)}
        with closing(Engine(tmp_path / f"board-{seed}")) as engine:
            engine.ingest.merge(translated(cli, path, changed))
            assert owed - stored_content(engine) == set(), f"seed {seed}"
            if not any(event.get("origin") == "person" for event in whole):
                assert not [row for row in engine.rows().values() if row["label"].startswith("You")], f"seed {seed}"
            assert_survives_a_restart(engine, seed)


@pytest.mark.parametrize("cli", BY_NAME)
def test_a_bad_hook_payload_costs_no_neighbour(cli, tmp_path, length):
    recordings = payloads_of(cli)
    for seed in range(length(len(recordings), 100)):
        chance = random.Random(seed)
        payloads, context = recordings[seed % len(recordings)], chance.choice(CONTEXTS)
        mixed = [each for payload in payloads for each in (mutated_line(payload, chance), payload)]
        prompts = {json.loads(payload).get("prompt") for payload in payloads}
        # A payload's `prompt` may hold machine text, so only the prompts that undamaged payloads give are owed.
        with closing(Engine(tmp_path / f"clean-{seed}")) as engine:
            deliver(engine, cli, payloads, context)
            owed = prompts & stored_details(engine)
        with closing(Engine(tmp_path / f"board-{seed}")) as engine:
            deliver(engine, cli, mixed, context)
            assert owed - stored_details(engine) == set(), f"seed {seed}"
            assert not [row for row in engine.rows().values() if row["label"].startswith("You")], f"seed {seed}"
            assert_survives_a_restart(engine, seed)


def test_hermes_s_merge_keeps_the_web_file_whole_whatever_the_rows_hold(length):
    for seed in range(length(100, 5000)):
        chance, case = random.Random(seed), CASES[seed % len(CASES)]
        given = [
            [mutated(row, chance) if chance.random() < 0.3 else row for row in case[store]]
            for store in ("sidecar", "state_db")
        ]
        given = decode(json.dumps(given).encode())  # as both stores are read
        before = copy.deepcopy(given)
        merged = iter(merge(*given, chance.choice([None, 0, 1000.5])))
        assert given == before, f"seed {seed}"
        for row in given[0]:
            assert any(each.get("content") == row.get("content") for each in merged), f"seed {seed}"


def write_hermes_session(hermes, session, chance):
    """Whole prompts with bad messages between them. Gives the prompts."""
    prompts, messages = [f"Use {name}" for name in TOOLS], []
    for turn, (name, (given, answer)) in enumerate(TOOLS.items(), 1):
        ts = 1000 + 10 * turn
        reply = assistant("Done", ts + 3, reasoning="Hm", finish_reason="stop", _turnDuration=3)
        steps = [call(name, name, ts + 1, **given), result(name, ts + 2, **answer), reply]
        messages += [user(prompts[turn - 1], ts), *(mutated(step, chance) for step in steps)]
    about = {"title": "Shop", "model": "m", "workspace": "/srv/shop", "created_at": 1000, "parent_session_id": "p"}
    about |= {"input_tokens": 5, "output_tokens": 7, "estimated_cost": 0.1, "profile": "default", "source_tag": "cron"}
    about |= {"active_stream_id": "a", "pending_user_message": "More", "pending_started_at": 2000}
    hermes.start(session, user(prompts[0], 1010), source="cron")
    hermes.save(session, *messages, **mutated(about, chance))
    return prompts


def test_a_bad_hermes_message_costs_no_neighbour(engine, user_home, length):
    with closing(HermesHome(user_home / ".hermes")) as hermes, closing(Following(HERMES, engine)) as following:
        for seed in range(length(10, 300)):
            prompts = write_hermes_session(hermes, f"s{seed}", random.Random(seed))
            assert following.catch_up().row(f"s{seed}"), f"seed {seed}: {following.failure_reasons()}"
            assert [text for text in said(engine.events(f"s{seed}")) if text in prompts] == prompts, f"seed {seed}"
        before = stored(engine, live := with_live_line(engine))
        for how in RESTARTS:
            assert stored(following.restart(how).catch_up(), live) == before, how


def test_no_page_or_search_fails_on_what_was_stored(daemon, tmp_path, length):
    chance = random.Random(0)

    def renamed(lines, number):
        return [re.sub(rb"-[0-9a-f]{12}\b", lambda end: end[0][:-3] + b"%03d" % number, line) for line in lines]

    with closing(Engine(daemon.home)) as engine, closing(HermesHome(daemon.user_home / ".hermes")) as hermes:
        for number in range(length(2, 40)):
            write_hermes_session(hermes, f"hermes-{number}", chance)
            for cli in BY_NAME:
                header, *lines = renamed(chance.choice(transcripts_of(cli)).read_bytes().splitlines(), number)
                lines = [mutated_line(line, chance) for line in lines]
                engine.ingest.merge(translated(cli, tmp_path / "transcript.jsonl", [header, *lines]))
    daemon.start()
    for number in range(length(1, 15)):
        for cli in BY_NAME:
            for payload in renamed(chance.choice(payloads_of(cli)), number):
                reply = daemon.http.post(f"/hooks/{cli}", content=mutated_line(payload, chance))
                assert reply.status_code in (204, 400, 422), reply.text
    paths = ["/", "/history", "/usage", "/api/doctor", "/api/usage?by=day"]
    paths += [f"/s/{quote(session, safe='')}" for session in daemon.rows()]
    for _ in range(length(40, 1000)):
        typed = "".join(chance.choices(QUERY_PARTS, k=chance.randint(1, 8)))
        paths.append(chance.choice(["/api/search", "/search"]) + "?" + urlencode({"q": typed}))
    assert [path for path in paths if daemon.http.get(path).status_code != 200] == []
