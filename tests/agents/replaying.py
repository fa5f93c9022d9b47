"""Replays the recorded runs in tests/fixtures through the real receivers, in process."""

import asyncio
import json
import pickle
import shutil
from collections import Counter, defaultdict
from datetime import UTC, datetime
from urllib.parse import urlencode

from board.agents.catalog import AGENTS
from board.agents.shared.snapshots import Snapshots
from board.model.fields import timestamp
from board.receivers.hooks import Hooks
from board.receivers.snapshot.receiver import SnapshotReceiver
from board.receivers.tail.receiver import TailReceiver
from tests.agents.feeding import read_transcript
from tests.support import FIXTURES, json_lines

BY_NAME = {spec.name: spec for spec in AGENTS}


class Recording:
    """One run of an agent, named `<agent>/<run>`. tests/fixtures/README.md describes the folder."""

    def __init__(self, name):
        self.name = name
        self.folder = FIXTURES / name
        self.home = self.folder / "home"
        self.spec = BY_NAME[self.folder.parent.name]
        self.expected = json.loads((self.folder / "expected.json").read_text())
        hooks = self.folder / "hooks.jsonl"
        self.hooks = [json.loads(line) for line in hooks.read_text().splitlines()] if hooks.exists() else []

    @property
    def session(self):
        """The session of the first prompt that a hook reported."""
        return next(hook["session_id"] for hook in self.hooks if "prompt" in hook)

    def install(self, folder):
        """Copies the agent's own folder, such as `.codex`, to `folder`. Returns the transcripts."""
        shutil.copytree(self.home / f".{self.spec.name}", folder, dirs_exist_ok=True)
        return sorted(path for path in folder.rglob("*.jsonl") if path.name != "session_index.jsonl")

    def send_hooks(self, engine, **context):
        hooks = Hooks(AGENTS, engine.parts)
        for payload in self.hooks:
            deliver(engine, self.spec.name, payload, hooks, **context)

    def read(self, engine):
        for path in sorted(self.home.rglob("*.jsonl")):
            assert read_transcript(engine, path, self.spec) == {}

    def writes(self):
        """The time, path and bytes of each write: a line of a JSON Lines file, or the whole of any other file."""
        writes = []
        for path in sorted(path for path in self.home.rglob("*") if path.is_file()):
            at, data = 0, path.read_bytes()
            for piece in data.splitlines(keepends=True) if path.suffix == ".jsonl" else [data]:
                at = max([at, *_times_in(json.loads(piece))]) if path.suffix == ".jsonl" else 0
                writes.append((at, path.relative_to(self.home), piece))
        return sorted(writes, key=lambda write: write[0])


def recordings_of(spec):
    return [Recording(f"{spec.name}/{home.parent.name}") for home in sorted((FIXTURES / spec.name).glob("*/home"))]


def _times_in(value):
    if isinstance(value, dict):
        yield from [timestamp(value["timestamp"])] if "timestamp" in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _times_in(item)


class Follower:
    """Runs an agent's real receiver on an in-process engine. It reads only when the test calls `catch_up`."""

    def __init__(self, spec, engine, user_home):
        self.spec, self.engine, self.user_home = spec, engine, user_home
        self._runner = asyncio.Runner()
        self._start()

    def _start(self):
        self.engine.parts.workers.run = _run_as_a_worker_would
        receiver_class = SnapshotReceiver if isinstance(self.spec.files, Snapshots) else TailReceiver
        self.receiver = receiver_class(self.spec, self.engine.parts, None)

    def catch_up(self):
        self._runner.run(self.receiver.catch_up())
        assert self.receiver.caught_up
        assert not self.receiver.failures
        return self.engine

    def append(self, path, data):
        """Adds to a file under HOME, and reads it."""
        (self.user_home / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.user_home / path).open("ab") as file:
            file.write(data)
        return self.catch_up()

    def play(self, recording):
        """Writes the files and sends the hooks in the order of their times. Yields each payload once it is sent."""
        steps = [*recording.writes(), *((payload["at"], None, payload) for payload in recording.hooks)]
        hooks = Hooks(AGENTS, self.engine.parts)
        for at, path, content in sorted(steps, key=lambda step: step[0]):
            self.engine.now = at or self.engine.now
            if path:
                self.append(path, content)
            else:
                deliver(self.engine, self.spec.name, content, hooks)
                yield content

    def restart(self, how="cleanly"):
        """Takes the ways of `Engine.restart`. `killed` also loses the read offsets since the last restart."""
        if how != "killed":
            self._runner.run(self.engine.parts.syncer.sync())
        self.engine.restart(how)
        self._start()
        return self

    def close(self):
        self._runner.close()


async def _run_as_a_worker_would(function, *arguments):
    """Starting real workers for each of many small boards would take most of the tests' time."""
    function, arguments = pickle.loads(pickle.dumps((function, arguments)))
    return pickle.loads(pickle.dumps(function(*arguments)))


def deliver(engine, cli, payload, hooks=None, **context):
    """Sends a payload as the board's own hook does."""
    header = urlencode({"at": payload.get("at", engine.now)} | context)
    (hooks or Hooks(AGENTS, engine.parts)).receive(cli, json.dumps(payload).encode(), header)


def read_lines(engine, cli, path, *lines):
    """Replaces the file's content, and reads the file from its start."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json_lines(*lines))
    return read_transcript(engine, path, BY_NAME[cli])


def usage_by_model(engine):
    totals = defaultdict(Counter)
    for session in engine.rows():
        for model, tally in engine.registry.ledger.by_model(session).items():
            totals[model].update(tally.tokens)
    return {model: dict(total) for model, total in totals.items()}


def is_call(event):
    return "tool" in event and event["kind"] != "wait"


def calls_made(engine):
    """Counts by tool. A fork's copy of a call has the same id and time as the original, and is not counted again."""
    events = [event for session in engine.rows() for event in engine.events(session) if is_call(event)]
    return Counter({(event["id"], event["ts"]): event["tool"] for event in events}.values())


def shown(engine, session):
    return [event for event in engine.events(session) if event["kind"] != "usage"]


def stamp(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()
