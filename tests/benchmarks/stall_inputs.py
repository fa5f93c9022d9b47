"""The history and the large requests of the stall benchmark."""

import json
import time

from tests.forwarding import Forwarding
from tests.inprocess import Engine
from tests.receivers.otlp.exporting import as_protobuf, request, span
from tests.receivers.otlp.test_conventions import TALK
from tests.support import json_lines

LONG = "long"
MEGABYTE = 1_000_000

_DAYS = 400
_MODELS = ("claude-sonnet-4-5", "claude-haiku-4-5", "gpt-5")
_SETTINGS = "\n[budget]\nday = 100\nmonth = 2000\nsession = 50\n\n[terminal]\nreply = true\n"


def output(chars):
    line = "tests/test_cart.py::test_total_with_tax PASSED in 0.02s [ 41%] -- see https://example.test/a_b\n"
    return line * (chars // len(line))


def turns(session, count, start, seconds_apart):
    for turn in range(count):
        usage = {"input": 900, "output": 200, "model": _MODELS[turn % 3], "request": f"{session}-{turn}"}
        events = [
            {"kind": "prompt", "detail": f"Mend part {turn} of the cart"},
            {"kind": "edit", "file": f"/srv/shop/part_{turn % 500}.py", "diff": "-a\n+b"},
            {"kind": "test", "cmd": "pytest", "ok": True, "detail": "3 passed in 0.1s"},
            {"kind": "message", "detail": "The part is mended, and the tests pass.", "usage": usage},
            {"kind": "idle"},
        ]
        for step, event in enumerate(events):
            yield {"session": session, "ts": start + seconds_apart * (5 * turn + step), "summary": "work"} | event


def write_home(home, sessions):
    """Small sessions over 400 days, a tenth of them subagents, and two logs of extreme shapes."""
    folder, now = home / "sessions", time.time()
    for number in range(sessions):
        session, start = f"s-{number}", now - 7200 - number * _DAYS * 86400 / sessions
        first = {"session": session, "ts": start, "kind": "session", "summary": "opened", "source": "mine"}
        first |= {"cwd": f"/srv/project-{number % 40}", "branch": f"SHOP-{100 + number % 700}-work"}
        first |= {"parent": f"s-{number - 1}"} if number % 10 == 9 else {}
        (folder / f"{session}.jsonl").write_text(json_lines(first, *turns(session, 2, start, 200)))
        identity = {"agentId": f"agent-{number % 50}", "name": "Nell", "model": _MODELS[0], "task": None}
        (folder / f"{session}.who.json").write_text(json.dumps(identity))
    (folder / f"{LONG}.jsonl").write_text(json_lines(*turns(LONG, 20_000, now - 3 * 86400, 2)))
    old_event = {"session": "many-keys", "ts": now - 86400, "kind": "other", "summary": "from an earlier release"}
    extra = {f"k{number}": number for number in range(200_000)}
    (folder / "many-keys.jsonl").write_text(json_lines(old_event | {"extra": extra}))
    with (home / "config.toml").open("a") as config:
        config.write(_SETTINGS)


def hook_payload(name, chars):
    """Claude Code writes a large file."""
    written = {"file_path": "/srv/shop/data.txt", "content": output(chars)}
    payload = {"session_id": "hooked", "hook_event_name": name, "cwd": "/srv/shop", "tool_use_id": name}
    return payload | {"tool_name": "Write", "tool_input": written, "tool_response": written}


def trace(requests):
    spans = [span(number + 2, 1, (number - 10**7, number - 10**7), TALK) for number in range(requests)]
    return as_protobuf(request(spans))


def forwarded_batch(folder):
    """The first batch that a home with 50 sessions of 200 events sends."""
    sender = Engine(folder)
    sender.now = time.time()
    for number in range(50):
        sender.send(*turns(f"sent-{number}", 40, sender.now - 7200, 10))
    body = Forwarding(sender, most_bytes=4 << 20).batches()[0]
    sender.close()
    return body
