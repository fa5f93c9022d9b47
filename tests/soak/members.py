"""A member's real daemon in a namespace of its own, and the agents that keep it busy."""

import contextlib
import itertools
import json
import random
import signal
import threading
import time
from datetime import UTC, datetime

import httpx2

from tests.benchmarks.corpus import MODELS, Writer
from tests.soak.network import Namespace
from tests.support import Daemon, json_lines

PRIVATE, FORGOTTEN, SCRUBBED = "privatequokka", "forgottenwombat", "scrubbednumbat"
_PROJECTS = ("shop", "billing", "infra")
_CHANGED_CONFIG = f"""
[masking]
patterns = ["{SCRUBBED}"]
[prices."acme-1"]
input = 3
output = 7
"""


class _Transport(httpx2.HTTPTransport):
    def __init__(self, namespace):
        super().__init__(verify=False)
        self._namespace = namespace

    def handle_request(self, request):
        with self._namespace.entered():
            return super().handle_request(request)


class Member(Daemon):
    """`word` is in all that its agents write, apart from the names that `--share numbers` lets out."""

    def __init__(self, folder, number, share, word, seed):
        super().__init__(folder)
        self.name, self.share, self.token = folder.name, share, None
        self.namespace = Namespace(self.name, number)
        self.http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False, transport=_Transport(self.namespace))
        self.agents = Agents(self, word, seed)

    def start(self):
        with self.namespace.entered():
            return super().start(caught_up=False)

    def kill(self):
        self.stop(signal.SIGKILL)

    def run(self, *arguments, **options):
        with self.namespace.entered():
            done = self.cli(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def lag(self):
        with self.namespace.entered():
            return f"{self.name}: {self.cli('forward').stdout}"

    def forward_to(self, url, share=None):
        self.run("forward", url, "--allow-http", "--share", share or self.share, env={"BOARD_TOKEN": self.token})

    def scrub_and_reprice(self):
        (self.home / "config.toml").write_text(_CHANGED_CONFIG)
        self.stop()
        # On a busy machine its workers, which yield to everything else, take longer than `cli` waits.
        assert self.start().http.post("/api/scrub", headers=self.owner(), timeout=600).json()["ok"]


class _MarkingWriter(Writer):
    def __init__(self, seed, word):
        super().__init__(seed)
        self.word = word

    def words(self, least, most):
        return f"{self.word} {super().words(least, most)}".rpartition(" ")[0] or self.word


class Agents(threading.Thread):
    """Posts, hooks and transcripts of several sessions at once. Whoever holds `turn` stops them."""

    def __init__(self, member, word, seed):
        super().__init__(daemon=True)
        self.turn = threading.Lock()
        self.acknowledged = set()
        """The session and id of each posted event that must be on its timeline."""
        self._member, self._word, self._rng = member, word, random.Random(seed)
        self._writer = _MarkingWriter(seed, word)
        self._numbers = itertools.count()

    def run(self):
        kinds = [self._posting, self._posting, self._writing, self._writing, self._writing]
        sessions = [kind() for kind in kinds]
        while True:
            time.sleep(self._rng.uniform(0, 0.4))
            with self.turn:
                which = self._rng.randrange(len(kinds))
                if next(sessions[which], "ended") == "ended":
                    sessions[which] = kinds[which]()

    def write_history(self, sessions):
        """Every member has the same ids, which must not meet at the receiver."""
        for number in range(sessions):
            cwd, began = self._cwd(), time.time() - self._rng.uniform(1, 9) * 86400
            lines = itertools.islice(self._writer.lines(f"past-{number}", cwd, began), 80 if number else 2500)
            self._append(self._folder(cwd) / f"past-{number}.jsonl", *lines)

    def write_family_to_forget(self):
        """Returns its id. A fork repeats its requests, and must count them once it is forgotten."""
        cwd, writer = self._cwd(), _MarkingWriter(0, FORGOTTEN)
        lines = list(itertools.islice(writer.lines("regret", cwd, time.time() - 7200), 30))
        below = itertools.islice(writer.lines("regret", cwd, time.time() - 7000), 10)
        self._append(self._folder(cwd) / "regret.jsonl", *lines)
        self._append(
            self._folder(cwd) / "regret/subagents/agent-a0.jsonl",
            *(line | {"isSidechain": True, "agentId": "a0"} for line in below),
        )
        copied = json.loads(json.dumps(lines).replace(FORGOTTEN, "kept"))
        self._append(self._folder(cwd) / "sequel.jsonl", *(line | {"sessionId": "sequel"} for line in copied))
        return "regret"

    def _cwd(self):
        return f"/home/{self._word}/{self._rng.choice(_PROJECTS)}"

    def _folder(self, cwd):
        return self._member.user_home / ".claude/projects" / cwd.replace("/", "-")

    def _append(self, path, *lines):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(json_lines(*lines))

    def _send(self, method, path, body):
        """Whether the daemon, which may be dead, has acknowledged it."""
        with contextlib.suppress(httpx2.TransportError):
            return bool(self._member.http.request(method, path, json=body).raise_for_status())
        return False

    def _writing(self):
        """A transcript, whose results revise its calls. It gains subagents, waits and a fork, and may be replaced."""
        rng, cwd, session = self._rng, self._cwd(), f"written-{next(self._numbers)}"
        path, lines, written = self._folder(cwd) / f"{session}.jsonl", self._writer.lines(session, cwd, 0), []
        subagents = {}

        def now(line):
            return line | {"timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")}

        for _ in range(rng.randint(10, 60)):
            written += (new := [now(next(lines)) for _ in range(rng.choice([1, 1, 1, 2, 5, 20]))])
            self._append(path, *new)
            chance = rng.random()
            if chance < 0.3:
                agent = f"a{session.partition('-')[2]}x{rng.randrange(2)}"
                below = subagents.setdefault(agent, self._writer.lines(session, cwd, 0))
                new = [now(next(below)) | {"isSidechain": True, "agentId": agent} for _ in range(3)]
                self._append(path.with_suffix("") / f"subagents/agent-{agent}.jsonl", *new)
            elif chance < 0.4:
                hook = {"hook_event_name": "Notification", "notification_type": "permission_prompt", "cwd": cwd}
                hook |= {"session_id": session, "transcript_path": str(path), "message": self._writer.words(3, 6)}
                self._send("POST", "/hooks/claude", hook)
            elif chance < 0.42:
                fork = f"fork-{next(self._numbers)}"
                self._append(path.with_stem(fork), *(line | {"sessionId": fork} for line in written))
            elif chance < 0.45:
                path.with_suffix(".new").write_text(json_lines(*written))
                path.with_suffix(".new").replace(path)
            yield

    def _posting(self):
        rng, word, session = self._rng, self._word, f"posted-{next(self._numbers)}"
        about = {"session": session, "cwd": self._cwd(), "branch": rng.choice(["main", "SHOP-7-cart"]), "title": word}
        if rng.random() < 0.5:
            about |= {"agent": "45-cart-1", "name": "Nell", "task": f"45-{word}.md", "model": rng.choice(MODELS)}
        ids = []
        for number in range(rng.randint(10, 60)):
            chance = rng.random()
            if ids and chance < 0.05:
                event = {"session": session, "id": ids.pop(rng.randrange(len(ids))), "removed": True}
                self.acknowledged.discard((session, event["id"]))
            elif ids and chance < 0.25:
                event = {"session": session, "id": rng.choice(ids), "ok": rng.random() < 0.7, "usage": self._usage()}
            elif chance < 0.3:
                event = {"session": session, "running": True, "summary": word}
            else:
                event = about | self._event() | {"id": f"e{number}-{word * (word == PRIVATE)}"}
                if chance > 0.9:
                    event |= {"session": f"{session}-sub", "parent": session}
            if self._send("POST", "/api/events", event) and "cwd" in event and "parent" not in event:
                ids.append(event["id"])
                self.acknowledged.add((session, event["id"]))
                if rng.random() < 0.1:
                    marks = {"title": self._writer.words(2, 4), "tags": [PRIVATE if word == PRIVATE else "urgent"]}
                    self._send("PATCH", f"/api/sessions/{session}", marks)
            yield

    def _event(self):
        rng, word, text = self._rng, self._word, self._writer.words
        kinds = ["prompt", "message", "edit", "test", "git", "command", "plan", "wait", "wait", "idle", "error", "end"]
        kind = rng.choice([*kinds, PRIVATE if word == PRIVATE else "deploy"])
        facts = {"input": json.dumps({word: word}), "folder": f"/{word}", "plan": [{"text": word, "state": "active"}]}
        return {
            "kind": kind,
            "summary": text(2, 9) + rng.choice(["", "?", " \0 é 🙂"]),
            "detail": text(2, 200),
            "tool": word,
            "file": f"/{word}/{word}.py",
            "diff": f"-{word}\n+{text(2, 5)}\n",
            "note": {"on": word},
            "cmd": f"git commit -m {word}" if kind == "git" else f"pytest {word}",
            "ok": rng.random() < 0.8,
            "duration": rng.random(),
            "usage": self._usage(),
            "facts": facts,
            **({"ts": time.time() - rng.uniform(0, 3 * 86400)} if rng.random() < 0.15 else {}),
        }

    def _usage(self):
        counts = {name: self._rng.randint(1, 9000) for name in ("input", "output", "cacheRead", "cacheWrite")}
        return counts | {"model": self._rng.choice([*MODELS, "acme-1"])}
