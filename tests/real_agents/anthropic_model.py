"""A scripted stand-in for the Anthropic Messages API, which Claude Code speaks."""

import json

from tests.real_agents.model import ModelHandler, Question, text_in

# The CLI also asks the model for things that it never writes to a transcript. They must not use up the script.
SIDE_REQUESTS = ("[SUGGESTION MODE", "Describe your most recent action", "The user stepped away")


class MessagesHandler(ModelHandler):
    writes_cache = True

    def do_POST(self):
        request = self.request_body()
        if "count_tokens" in self.path:
            self.send("application/json", json.dumps({"input_tokens": 900}))
            return
        prompts = [text_in(message["content"]) for message in request["messages"] if message["role"] == "user"]
        is_turn = bool(request.get("tools")) and not any(mark in prompts[-1] for mark in SIDE_REQUESTS)
        message = message_of(self.server.model.answer(Question(request["model"], prompts, is_turn)))
        if request.get("stream"):
            self.send_stream(stream_of(message))
        else:
            self.send("application/json", json.dumps(message))


def message_of(answer):
    number, reply = answer.number, answer.reply
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    for index, (name, arguments) in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{number:012}{index:012}", "name": name, "input": arguments})
    return {
        "id": f"msg_{number:024}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage["input"],
            "output_tokens": answer.usage["output"],
            "cache_read_input_tokens": answer.usage["cacheRead"],
            "cache_creation_input_tokens": answer.usage["cacheWrite"],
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
