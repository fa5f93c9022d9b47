"""A scripted stand-in for the Gemini API."""

import json
import re

from tests.real_agents.model import ModelHandler, Question, text_in

THOUGHT_TOKENS = 11


class GenerateHandler(ModelHandler):
    def do_POST(self):
        request = self.request_body()
        model, method = re.search(r"models/([^:]+):(\w+)", self.path).groups()
        if method == "countTokens":
            self.send("application/json", json.dumps({"totalTokens": 900}))
            return
        prompts = [text_in(content["parts"]) for content in request["contents"] if content["role"] == "user"]
        has_tools = any(tool.get("functionDeclarations") for tool in request.get("tools", ()))
        body = json.dumps(response_of(self.server.model.answer(Question(model, prompts, has_tools))))
        if method == "streamGenerateContent":
            self.send("text/event-stream", f"data: {body}\n\n")
        else:
            self.send("application/json", body)


def response_of(answer):
    parts = [{"text": answer.reply.text}] if answer.reply.text else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in answer.reply.calls]
    tokens = answer.usage
    return {
        "responseId": f"response-{answer.number}",
        "modelVersion": answer.model,
        "candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": parts}}],
        "usageMetadata": {
            "promptTokenCount": tokens["input"] + tokens["cacheRead"],
            "cachedContentTokenCount": tokens["cacheRead"],
            "candidatesTokenCount": tokens["output"] - THOUGHT_TOKENS,
            "thoughtsTokenCount": THOUGHT_TOKENS,
            "totalTokenCount": sum(tokens.values()),
        },
    }
