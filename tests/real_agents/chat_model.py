"""A scripted stand-in for the OpenAI Chat Completions API, which Hermes speaks."""

import json

from tests.real_agents.model import ModelHandler, Question, text_in


class ChatHandler(ModelHandler):
    def do_GET(self):
        """Hermes probes for the kind of server and its models, and does without."""
        self.send_error(404)

    def do_POST(self):
        request = self.request_body()
        if not self.path.endswith("/chat/completions"):
            self.send_error(404)
            return
        prompts = [text_in(message["content"]) for message in request["messages"] if message["role"] == "user"]
        answer = self.server.model.answer(Question(request["model"], prompts, bool(request.get("tools"))))
        head = {"id": f"chatcmpl-{answer.number}", "created": 0, "model": answer.model}
        choice = {"index": 0, "finish_reason": "tool_calls" if answer.reply.calls else "stop"}
        if not request.get("stream"):
            whole = {"choices": [choice | {"message": message_of(answer)}], "usage": usage_of(answer)}
            self.send("application/json", json.dumps(head | whole | {"object": "chat.completion"}))
            return
        chunks = [
            {"choices": [{"index": 0, "finish_reason": None, "delta": message_of(answer)}]},
            {"choices": [choice | {"delta": {}}]},
            {"choices": [], "usage": usage_of(answer)},
        ]
        frames = [*(json.dumps(head | chunk | {"object": "chat.completion.chunk"}) for chunk in chunks), "[DONE]"]
        self.send("text/event-stream", "".join(f"data: {frame}\n\n" for frame in frames))


def message_of(answer):
    calls = [
        {
            "index": index,
            "id": f"call_{answer.number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for index, (name, given) in enumerate(answer.reply.calls)
    ]
    return {"role": "assistant", "content": answer.reply.text or None} | ({"tool_calls": calls} if calls else {})


def usage_of(answer):
    tokens = answer.usage
    return {
        "prompt_tokens": tokens["input"] + tokens["cacheRead"],
        "prompt_tokens_details": {"cached_tokens": tokens["cacheRead"]},
        "completion_tokens": tokens["output"],
        "total_tokens": sum(tokens.values()),
    }
