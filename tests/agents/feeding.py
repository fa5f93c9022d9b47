"""Feeds single hook payloads and transcripts to an in-process engine, and builds them in Claude Code's format."""

import json
import shutil
from datetime import UTC, datetime
from urllib.parse import urlencode

from board.agents.catalog import AGENTS
from board.receivers.hooks import Hooks
from board.receivers.tail.reader import ReadOffset, read_part
from board.system.config import Masking
from tests.support import FIXTURES

CLAUDE = next(spec for spec in AGENTS if spec.name == "claude")
RECORDINGS = FIXTURES / "claude"


def recorded_hooks(name):
    return [json.loads(line) for line in (RECORDINGS / name / "hooks.jsonl").read_text().splitlines()]


def install_transcripts(name, user_home):
    shutil.copytree(RECORDINGS / name / "home", user_home, dirs_exist_ok=True)


def send_hooks(engine, *payloads, **context):
    """With `context`, the payloads are sent as the board's own hook sends them. Without it, they are bare."""
    hooks = Hooks(AGENTS, engine.parts)
    for payload in payloads:
        engine.now += 1
        header = urlencode({"at": engine.now} | context) if context else ""
        hooks.receive("claude", json.dumps({"session_id": "s"} | payload).encode(), header)


def read_transcript(engine, path, spec=CLAUDE):
    """Returns the lines that were skipped, by reason."""
    offset, state, is_last = ReadOffset(), None, False
    while not is_last:
        events, offset, state, is_last = read_part(str(path), spec.files.parser, offset, state, Masking())
        engine.ingest.merge(events)
    return offset.skipped


def hook(name, **fields):
    return {"hook_event_name": name, **fields}


def line(role, content, ts, **fields):
    stamp = datetime.fromtimestamp(ts, UTC).isoformat()
    message = {"role": role, "content": content} | fields.pop("message", {})
    return {"type": role, "sessionId": "s", "uuid": f"u{ts}", "timestamp": stamp, "message": message} | fields


def tool_use(call_id, name="Bash", **arguments):
    return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]


def tool_result(call_id, content="", **fields):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}]


def story(events):
    """One line for each event: its kind and summary, and its outcome unless it succeeded."""

    def remark(event):
        outcome = event.get("facts", {}).get("outcome", "done")
        return f" ({outcome})" if outcome != "done" and "tool" in event else " (failed)" * (event.get("ok") is False)

    return [f"{event['kind']}: {event['summary']}{remark(event)}" for event in events]


def write_to_spool(daemon, at, payload):
    (daemon.home / "spool").mkdir(exist_ok=True)
    path = daemon.home / f"spool/{round(at * 1e6):020}-1.hook"
    draft = path.with_name(".draft")
    draft.write_text(f"1 claude at={at:.6f}&entrypoint=cli\n{json.dumps({'session_id': 's'} | payload)}")
    draft.rename(path)
