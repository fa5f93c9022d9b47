"""A token count in quotes is read, and one that is no number is reported. Neither silently becomes 0."""

import contextlib
import json
import re
import shutil
import sqlite3

import pytest

from board.agents.catalog import AGENTS
from board.model.cleaning import BadEvent, events_in
from board.receivers.otlp.reading import read_request
from board.system.config import Masking
from tests.agents.replaying import Follower, recordings_of, usage_by_model

COUNT = re.compile(
    r'("(?:\w*[tT]oken\w*|input|output|cached|thoughts|reasoning|total|read|write|cache\w+)": ?)(\d+)(?=[,}\s])'
)


def respell(home, spelling):
    """Rewrites every token count in the agent's JSON and databases."""
    for path in [path for path in home.rglob("*") if path.is_file()]:
        if path.suffix in (".json", ".jsonl"):
            path.write_text(COUNT.sub(rf"\1{spelling}", path.read_text()))
        elif path.suffix == ".db":
            with contextlib.closing(sqlite3.connect(path)) as db, db:
                db.create_function("respelled", 1, lambda text: COUNT.sub(rf"\1{spelling}", text))
                db.create_function("as_text", 1, lambda count: json.loads(re.sub(r"()(.+)", spelling, str(count))))
                columns = (
                    "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
                )
                for table, column in db.execute(
                    f"{columns} AND (c.name = 'data' OR c.name GLOB '*_tokens')"
                ).fetchall():
                    change = "respelled" if column == "data" else "as_text"
                    db.execute(f"UPDATE {table} SET {column} = {change}({column}) WHERE {column} IS NOT NULL")


@pytest.mark.parametrize("spelling", [r'"\2"', r'"\2 or so"'])
@pytest.mark.parametrize("spec", AGENTS, ids=lambda spec: spec.name)
def test_in_an_agents_files(spec, spelling, engine, user_home):
    recording = next(each for each in recordings_of(spec) if each.expected["usage"])
    shutil.copytree(recording.home, user_home, dirs_exist_ok=True)
    respell(user_home, spelling)
    with contextlib.closing(Follower(spec, engine, user_home)) as follower:
        engine.run(follower.receiver.catch_up())
        is_reported = any("token count is no number" in finding.text for finding in follower.receiver.findings())
    assert set(recording.expected["sessions"]) <= set(engine.rows())
    if spelling == r'"\2"':
        assert (usage_by_model(engine), is_reported) == (recording.expected["usage"], False)
    else:
        assert is_reported


@pytest.mark.parametrize(("count", "tokens", "rejected"), [("12", 12, 0), ("1,200", 0, 1)])
def test_in_telemetry(count, tokens, rejected):
    given = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": count, "gen_ai.usage.output_tokens": "3"}
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": str(17 * 10**17)}
    span["endTimeUnixNano"] = span["startTimeUnixNano"]
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in given.items()]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    batch = read_request(body, "traces", True, Masking(), None)
    [[(_, events)]] = batch.traces.values()
    [usage] = [event["usage"] for event in events.values() if "usage" in event]
    assert (usage["input"], usage["output"], batch.rejected) == (tokens, 3, rejected)


@pytest.mark.parametrize("count", ["12", "1,200"])
@pytest.mark.parametrize(
    "usage", ['"usage": {"input": "%s"}', '"usage": {"prompt_tokens": "%s"}', '"input_tokens": "%s"']
)
def test_in_a_post(engine, usage, count):
    complaints = []
    try:
        [event] = events_in(f'{{"session": "s", {usage % count}}}'.encode(), engine.registry.masker, complaints.append)
    except BadEvent as error:
        assert "input" in str(error)
    else:
        assert event["usage"]["input"] == 12 if count == "12" else "was not read" in complaints[0]
