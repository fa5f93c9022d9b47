"""A scripted stand-in for the Anthropic Messages API, so that the real CLI runs offline and its true usage is known."""

import json
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The CLI also asks the model for things that it never writes to a transcript. They must not use up the script.
SIDE_REQUESTS = ("[SUGGESTION MODE", "Describe your most recent action", "The user stepped away")


@dataclass
class Reply:
    """One answer of the model: its words, then its tool calls as (name, input)."""

    text: str = ""
    calls: list = field(default_factory=list)
    delay: float = 0


class ScriptedModel:
    """`script` maps a phrase of a prompt to the replies for it. `ledger` has each scripted message that was served."""

    def __init__(self):
        self.script = {}
        self.ledger = []
        self.requests = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), MessagesHandler)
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
        for message in self.ledger:
            usage = message["usage"]
            totals[message["model"]].update(
                input=usage["input_tokens"],
                output=usage["output_tokens"],
                cacheRead=usage["cache_read_input_tokens"],
                cacheWrite=usage["cache_creation_input_tokens"],
            )
        return {model: dict(total) for model, total in totals.items()}

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            reply = self._next_reply(request)
        message = build_message(number, request["model"], reply or Reply('{"title": "Shop work"}'))
        if reply:
            time.sleep(reply.delay)
            self.ledger.append(message)
        return message

    def _next_reply(self, request):
        prompts = [text_of(message) for message in request["messages"] if message["role"] == "user"]
        if not request.get("tools") or any(mark in prompts[-1] for mark in SIDE_REQUESTS):
            return None
        for prompt in reversed(prompts):
            for phrase, replies in self.script.items():
                if phrase in prompt:
                    return replies.pop(0) if replies else Reply("Nothing more to do.")
        return Reply("That is not in the script.")


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def build_message(number, model, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    for index, (name, arguments) in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{number:012}{index:012}", "name": name, "input": arguments})
    return {
        "id": f"msg_{number:024}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        # Every count differs from the others, so that one taken twice or for another shows in the totals.
        "usage": {
            "input_tokens": 100 + 7 * number,
            "output_tokens": 40 + 3 * number,
            "cache_read_input_tokens": 9000 + 101 * number,
            "cache_creation_input_tokens": 500 + 13 * number,
        },
    }


def stream_of(message):
    """The server-sent events that carry a message, as (type, fields)."""
    opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield "message_start", {"message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield "content_block_start", {"index": index, "content_block": block | empty}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": message["usage"]}
    yield "message_stop", {}


class MessagesHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send("text/plain", "")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            self.send("application/json", json.dumps({"input_tokens": 900}))
            return
        message = self.server.model.answer(request)
        if request.get("stream"):
            frames = (
                f"event: {kind}\ndata: {json.dumps({'type': kind} | rest)}\n\n" for kind, rest in stream_of(message)
            )
            self.send("text/event-stream", "".join(frames))
        else:
            self.send("application/json", json.dumps(message))

    def send(self, content_type, text):
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """The ledger is the log."""
