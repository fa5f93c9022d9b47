"""A seeded, synthetic Claude Code history. A line averages about 1 kB.

`migration` is a word that is common everywhere. Every 100th session has `zebraneedle` in a prompt, and
`toolonlyneedle` in a tool's output.
"""

import itertools
import json
import os
import random
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

COMMON_WORDS = (
    "the a to of and in is for that with this test file function error return config request handler session cache "
    "migration schema index query retry timeout parser token stream event buffer commit branch build deploy fixture "
    "assert import module class async await worker queue lock write read update delete user account payment invoice"
).split()
SYLLABLES = "ba ce di fo gu ka le mi no pu ra se ti vo wu xa ze lor ten mar".split()
PROJECTS = "billing web-app infra pipeline mobile auth docs search cli training".split()
MODELS = ["claude-sonnet-4-5-20250929"] * 3 + ["claude-opus-4-5-20251101", "claude-haiku-4-5-20251001"]


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        invented = ("".join(self.rng.choices(SYLLABLES, k=self.rng.randint(2, 4))) for _ in range(20_000))
        self._vocabulary = [*COMMON_WORDS, *invented]
        self._zipf = list(itertools.accumulate(1 / (rank + 2) for rank in range(len(self._vocabulary))))

    def words(self, least, most):
        return " ".join(self.rng.choices(self._vocabulary, cum_weights=self._zipf, k=self.rng.randint(least, most)))

    def code(self, lines):
        return "\n".join("    {} = {}({}, {})".format(*self.words(4, 4).split()) for _ in range(lines))

    def uuid(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def call(self, cwd):
        path = f"{cwd}/src/{self.rng.choice(COMMON_WORDS[11:])}.py"
        match self.rng.choice(["Read", "Read", "Bash", "Bash", "Edit", "Edit", "Grep", "Write"]):
            case "Read":
                return "Read", {"file_path": path}, self.code(self.rng.randint(8, 36))
            case "Bash":
                return "Bash", {"command": f"pytest -q {path}", "description": self.words(5, 5)}, self.words(10, 120)
            case "Edit":
                edit = {"file_path": path, "old_string": self.code(3), "new_string": self.code(4)}
                return "Edit", edit, self.words(10, 120)
            case "Grep":
                return "Grep", {"pattern": self.words(1, 1), "path": cwd}, self.words(10, 120)
        return "Write", {"file_path": path, "content": self.code(10)}, self.words(10, 120)

    def messages(self, cwd, has_needles):
        """Role, content and stop reason, for ever."""
        while True:
            yield "user", self.words(12, 60) + " zebraneedle" * has_needles, None
            for _ in range(self.rng.randint(3, 14)):
                (name, given, output), call_id = self.call(cwd), f"toolu_{self.rng.getrandbits(96):024x}"
                use = {"type": "tool_use", "id": call_id, "name": name, "input": given}
                yield "assistant", [{"type": "text", "text": self.words(5, 25)}, use], "tool_use"
                result = {"type": "tool_result", "tool_use_id": call_id, "is_error": self.rng.random() < 0.04}
                yield "user", [result | {"content": output + " toolonlyneedle" * has_needles}], None
                has_needles = False
            yield "assistant", [{"type": "text", "text": self.words(40, 140)}], "end_turn"

    def lines(self, session, cwd, began, has_needles=False):
        rng, model, parent = self.rng, self.rng.choice(MODELS), None
        for count, (role, content, stop_reason) in enumerate(self.messages(cwd, has_needles)):
            began += rng.uniform(0.3, 15)
            message = {"role": role, "content": content}
            if role == "assistant":
                usage = {
                    "input_tokens": rng.randint(3, 400),
                    "output_tokens": rng.randint(40, 900),
                    "cache_creation_input_tokens": rng.randint(0, 3000),
                    "cache_read_input_tokens": 12_000 + 400 * (count % 400),
                }
                request = f"msg_{rng.getrandbits(96):024x}"
                message |= {
                    "id": request,
                    "type": "message",
                    "model": model,
                    "stop_reason": stop_reason,
                    "usage": usage,
                }
            line = {"parentUuid": parent, "isSidechain": False, "userType": "external", "entrypoint": "cli", "cwd": cwd}
            line |= {"sessionId": session, "version": "2.1.30", "gitBranch": "main", "type": role, "message": message}
            stamp = datetime.fromtimestamp(began, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
            yield line | {"uuid": (parent := self.uuid()), "timestamp": stamp}


def make_corpus(folder, sessions=1000, lines=200, seed=1):
    """Fills `folder`, normally HOME/.claude/projects, with sessions of the last 60 days. Returns their paths."""
    writer = Writer(seed)
    paths = []
    for number in range(sessions):
        session, cwd = writer.uuid(), f"/home/dev/code/{writer.rng.choice(PROJECTS)}"
        began = time.time() - 15 * lines - writer.rng.uniform(7200, 60 * 86400)
        written = list(itertools.islice(writer.lines(session, cwd, began, number % 100 == 0), lines))
        paths.append(path := Path(folder, cwd.replace("/", "-"), f"{session}.jsonl"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in written))
        ended = datetime.fromisoformat(written[-1]["timestamp"]).timestamp()
        os.utime(path, (ended, ended))
    return paths
