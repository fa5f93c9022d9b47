"""A scripted model behind any provider's API, so that a real CLI runs offline and its true usage is known."""

import itertools
import json
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """One answer of the model: its words, then its tool calls as (name, input)."""

    text: str = ""
    calls: list = field(default_factory=list)
    delay: float = 0


@dataclass
class Question:
    model: str
    prompts: list
    is_turn: bool
    """False for a request that the CLI makes on the side, such as for a title."""


@dataclass
class Answer:
    number: int
    model: str
    reply: Reply
    usage: dict


class ScriptedModel:
    """`script` maps a phrase of a prompt to the replies for it. `ledger` has each scripted answer that was served."""

    def __init__(self, handler):
        self.script = {}
        self.ledger = []
        self.requests = []
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def usage_by_model(self):
        """The ledger's totals, under the names that /api/usage gives them."""
        totals = defaultdict(Counter)
        for answer in self.ledger:
            totals[answer.model].update(answer.usage)
        return {model: dict(total) for model, total in totals.items()}

    def answer(self, question):
        with self._lock:
            number = next(self._numbers)
            reply = self._next_reply(question.prompts) if question.is_turn else None
        # Every count differs from the others, so that one taken twice or for another shows in the totals.
        usage = {"input": 100 + 7 * number, "output": 40 + 3 * number, "cacheRead": 9000 + 101 * number}
        usage["cacheWrite"] = 500 + 13 * number if self._server.RequestHandlerClass.writes_cache else 0
        answer = Answer(number, question.model, reply or Reply('{"title": "Shop work"}'), usage)
        if reply:
            time.sleep(reply.delay)
            self.ledger.append(answer)
        return answer

    def _next_reply(self, prompts):
        for prompt in reversed(prompts):
            for phrase, replies in self.script.items():
                if phrase in prompt:
                    return replies.pop(0) if replies else Reply("Nothing more to do.")
        return Reply("That is not in the script.")


def text_in(content):
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or part.get("encrypted_content") or "" for part in content)


class ModelHandler(BaseHTTPRequestHandler):
    writes_cache = False

    def do_HEAD(self):
        self.send("text/plain", "")

    def request_body(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.model.requests.append(body)
        return body

    def send_stream(self, events):
        frames = (f"event: {kind}\ndata: {json.dumps({'type': kind} | rest)}\n\n" for kind, rest in events)
        self.send("text/event-stream", "".join(frames))

    def send(self, content_type, text):
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """The ledger is the log."""
