"""Replays the recorded runs of Codex and Gemini CLI, and writes small transcripts in their formats."""

import json
import shutil
from collections import Counter, defaultdict
from datetime import UTC, datetime
from urllib.parse import urlencode

from board.agents.catalog import AGENTS
from board.agents.shared.transcripts import Transcripts
from board.receivers.hooks import Hooks
from tests.agents.feeding import read_transcript
from tests.support import FIXTURES, json_lines

BY_NAME = {source.name: source for source in AGENTS if isinstance(source.files, Transcripts)}


class Recording:
    def __init__(self, name):
        self.folder = FIXTURES / name
        self.source = BY_NAME[self.folder.parent.name]
        self.expected = json.loads((self.folder / "expected.json").read_text())
        self.hooks = [json.loads(line) for line in (self.folder / "hooks.jsonl").read_text().splitlines()]
        self.session = next(hook["session_id"] for hook in self.hooks if "prompt" in hook)

    def install(self, folder):
        shutil.copytree(self.folder / f"home/.{self.source.name}", folder, dirs_exist_ok=True)
        return sorted(path for path in folder.rglob("*.jsonl") if path.name != "session_index.jsonl")

    def send_hooks(self, engine, **context):
        for payload in self.hooks:
            deliver(engine, self.source.name, payload, **context)

    def read(self, engine):
        for path in sorted((self.folder / "home").rglob("*.jsonl")):
            assert read_transcript(engine, path, self.source) == {}


def deliver(engine, cli, payload, **context):
    header = urlencode({"at": payload.get("at", engine.now)} | context)
    Hooks(AGENTS, engine.parts).receive(cli, json.dumps(payload).encode(), header)


def read_lines(engine, cli, path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json_lines(*lines))
    return read_transcript(engine, path, BY_NAME[cli])


def usage_by_model(engine):
    totals = defaultdict(Counter)
    for session in engine.rows():
        for model, tally in engine.registry.ledger.by_model(session).items():
            totals[model].update(tally.tokens)
    return {model: dict(total) for model, total in totals.items()}


def shown(engine, session):
    return [event for event in engine.events(session) if event["kind"] != "usage"]


def stamp(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()
