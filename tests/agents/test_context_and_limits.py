"""What each agent's files say of a session's context, and of the plan's limits."""

import itertools
import shutil
from contextlib import closing

import pytest

from tests.agents.feeding import line
from tests.agents.replaying import Follower, Recording, read_lines, stamp
from tests.inprocess import Engine, at_once


def limits(engine):
    found = at_once(engine.queries.limits())
    return [(one["name"], one["windowMinutes"], one["usedPercent"], one["resetsAt"]) for one in found]


def rollout(session, *timed):
    """`timed` has a time and an `event_msg` payload for each line."""
    header = {"timestamp": stamp(timed[0][0]), "type": "session_meta", "payload": {"id": session, "cwd": "/srv"}}
    return [header, *({"timestamp": stamp(ts), "type": "event_msg", "payload": payload} for ts, payload in timed)]


def token_count(rate_limits, total=0, last=0):
    usage = {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}}
    return {"type": "token_count", "info": usage if total else None, "rate_limits": rate_limits}


def test_codex_limits_of_every_shape_whatever_the_order_of_reading(tmp_path):
    now = 1_800_000_000
    weekly = {"used_percent": 13.0, "window_minutes": 10080, "resets_at": stamp(now + 90_000)}
    relative = {
        "primary": {"used_percent": 10.0, "window_minutes": 299, "resets_in_seconds": 1000},
        "secondary": weekly,
    }
    absolute = {"limit_id": "codex", "primary": {"used_percent": 8.0, "window_minutes": 300, "resets_at": now + 700}}
    other = {"limit_id": "spark", "primary": {"used_percent": 1.0, "window_minutes": 300, "resets_in_seconds": 60}}
    flat = {"primary_used_percent": 55.0, "primary_window_minutes": 60}
    gone = {"primary": {"used_percent": 99.0, "window_minutes": 15, "resets_at": now - 1}, "secondary": "?"}
    prompt = {"type": "user_message", "message": "hi"}
    files = {
        "a": [(now - 400, prompt), (now - 300, token_count(relative, 5, 5)), (now - 5, token_count(None, 9, 4))],
        "b": [(now - 500, prompt), (now - 200, token_count(absolute, 5, 5)), (now - 20, token_count(other, 5, 5))],
        "c": [(now - 100, token_count(flat)), (now - 90, token_count(gone))],
    }
    expected = [
        (None, 60, 55, None),
        (None, 300, 8, now + 700),
        (None, 10080, 13, now + 90_000),
        ("spark", 300, 1, now + 40),
    ]
    for order in itertools.permutations(files):
        with closing(Engine(tmp_path / "".join(order))) as engine:
            for name in order:
                assert read_lines(engine, "codex", tmp_path / f"{name}.jsonl", *rollout(name, *files[name])) == {}
                limits(engine)
            assert limits(engine) == limits(engine.restart("without cache")) == expected


@pytest.mark.parametrize(
    ("name", "session_end", "context"),
    [
        ("claude/interactive", "4fc47", (17044, 1_000_000)),
        ("codex/resume-fork", "c0ada", (21541, 475_000)),
        ("gemini/resume", "33f99", (20885, 1_048_576)),
        ("copilot/fork", "b1c86", (10205, 168_000)),
        ("copilot/old-1.0.40", "13b49", None),
        ("qwen/fork", "a1938", (9964, 1_000_000)),
        ("qwen/background", "0f2f9", None),
        ("opencode/turns", "65bpD", (11800, None)),
        ("pi/basic", "88635", (23069, None)),
        ("cline/basic", "d8661", (16923, 200_000)),
        ("hermes/sample", "1b2c3", None),
    ],
)
def test_the_context_after_a_recorded_run(engine, user_home, name, session_end, context):
    recording = Recording(name)
    shutil.copytree(recording.home, user_home, dirs_exist_ok=True)
    with closing(Follower(recording.spec, engine, user_home)) as follower:
        recording.send_hooks(follower.catch_up())
    [found] = [row["context"] for session, row in engine.rows().items() if session.endswith(session_end)]
    assert (found and (found["used"], found["window"])) == context


def test_claude_names_its_long_window_only_in_the_models_attachment(engine, tmp_path):
    def turn(ts, model_id):
        chosen = line("attachment", "", ts, attachment={"type": "model", "identity": {"modelId": model_id}})
        message = {
            "id": f"m{ts}",
            "model": "claude-opus-4-6",
            "usage": {"input_tokens": 9, "cache_read_input_tokens": 1},
        }
        return [chosen, line("assistant", [{"type": "text", "text": "ok"}], ts + 1, message=message)]

    lines = turn(engine.now - 9, "claude-opus-4-6[1m]")
    read_lines(engine, "claude", tmp_path / "s.jsonl", *lines)
    assert engine.row()["context"] == {"used": 10, "window": 1_000_000}
    read_lines(engine, "claude", tmp_path / "s.jsonl", *lines, *turn(engine.now - 5, "claude-opus-4-6"))
    assert engine.row()["context"] == {"used": 10, "window": None}
