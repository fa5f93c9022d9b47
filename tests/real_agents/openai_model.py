"""A scripted stand-in for the OpenAI Responses API, which Codex speaks."""

import json

from tests.real_agents.model import ModelHandler, Question, text_in


class ResponsesHandler(ModelHandler):
    def do_POST(self):
        request = self.request_body()
        spoken = [
            item for item in request["input"] if item.get("role") == "user" or item.get("type") == "agent_message"
        ]
        has_tools = request.get("tools") or any(item.get("tools") for item in request["input"])
        wants_title = "title" in json.dumps((request.get("text") or {}).get("format"))
        prompts = [text_in(item["content"]) for item in spoken]
        answer = self.server.model.answer(Question(request["model"], prompts, bool(has_tools) and not wants_title))
        self.send_stream(stream_of(answer))


def items_of(answer):
    reply = answer.reply
    if reply.text:
        phase = "commentary" if reply.calls else "final_answer"
        content = [{"type": "output_text", "text": reply.text}]
        yield {"type": "message", "id": f"msg_{answer.number}", "role": "assistant", "phase": phase, "content": content}
    for index, (name, given) in enumerate(reply.calls):
        namespace, _, name = name.rpartition(".")
        call = {"call_id": f"call_{answer.number}_{index}", "name": name} | (
            {"namespace": namespace} if namespace else {}
        )
        if isinstance(given, str):
            yield call | {"type": "custom_tool_call", "input": given}
        else:
            yield call | {"type": "function_call", "arguments": json.dumps(given)}


def stream_of(answer):
    response = {"id": f"resp_{answer.number}", "model": answer.model}
    yield "response.created", {"response": response}
    for index, item in enumerate(items_of(answer)):
        yield "response.output_item.done", {"output_index": index, "item": item}
    tokens = answer.usage
    usage = {
        "input_tokens": tokens["input"] + tokens["cacheRead"],
        "input_tokens_details": {"cached_tokens": tokens["cacheRead"]},
        "output_tokens": tokens["output"],
        "output_tokens_details": {"reasoning_tokens": 11},
        "total_tokens": sum(tokens.values()),
    }
    yield "response.completed", {"response": response | {"usage": usage}}
