"""Reads one span by the GenAI conventions or OpenInference, knowing nothing of the other spans of its trace."""

import re
from typing import NamedTuple

from board.agents.shared import calls, conversation
from board.agents.shared.conversation import text_key, with_facts
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.request_ids import looks_unique
from board.agents.shared.telemetry import Record
from board.model.event import RawEvent, RawUsage
from board.model.revision import token_count
from board.receivers.otlp import langchain, messages
from board.receivers.otlp.messages import Message
from board.receivers.otlp.span_table import NO_TEXT, Node, Part, Role

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("embeddings", "embedding"), "embedding"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
}
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_TOTAL = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name", "model_name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", "input.value", "traceloop.entity.input", "gen_ai.prompt")
_RESULT = ("gen_ai.tool.call.result", "tool_response", "output.value", "traceloop.entity.output", "gen_ai.completion")
_TOOL_FINISH_REASONS = ("tool_call", "tool_use", "function_call")
_SHELL_WORDS = frozenset("bash sh shell terminal command cmd exec run execute".split())
_EDIT_WORDS = frozenset("write edit patch replace create append save delete".split())
_WORD = re.compile(r"[A-Za-z][a-z]*")
_LONGEST_NAME = 200


class Reading(NamedTuple):
    """Where a span lies in its trace, and the events that it may give. Those have no session or id yet."""

    node: Node
    events: dict[Part, RawEvent]


def read_span(record: Record) -> Reading:
    node = Node(record.span, record.parent, _role(record), record.start, record.end, record.is_parent_remote)
    node.conversation = record.session(
        "gen_ai.conversation.id", "session.id", "gen_ai.session.id", *langchain.THREAD_IDS
    )
    node.is_log = not record.is_span
    if langchain.is_paused(record):
        node.effect = "pause"
    elif node.role == "tool" and record.scope.endswith("openai_agents") and record.name.startswith("handoff"):
        node.effect = "handoff"
    error = None if node.effect == "pause" else _error(record)
    events: dict[Part, RawEvent] = {}
    if node.role != "other":
        _name(node, record)
    if node.role == "tool":
        events["call"] = _call(record, error)
        if node.effect == "pause":
            events["call"] = with_facts(events["call"] | {"ok": None}, {"outcome": "unfinished"})
    elif node.role == "model":
        events = _exchange(node, record, error)
    elif node.role == "agent" or (not node.parent and "openinference.span.kind" in record.attributes):
        events = _run(node, record)
    if node.role in ("agent", "model", "embedding") and (usage := _usage(record)):
        node.has_usage = True
        events["usage"] = conversation.model_request() | {"ts": record.end, "usage": usage}
    if error is not None:
        node.outcome = "failed"
        if node.role == "agent" or (node.role == "other" and node.is_entry):
            events["end"] = {"ts": record.end, "kind": "error", "detail": error or "Failed"}
    return Reading(node, events)


def _role(record: Record) -> Role:
    if langchain.is_step(record):
        return "agent" if langchain.is_graph(record) else "other"
    kind = record.text("openinference.span.kind").lower()
    operation = record.text("gen_ai.operation.name", "llm.request.type").lower()
    role = _ROLES.get(operation) or _ROLES.get(kind) or _ROLES.get(record.text("traceloop.span.kind"))
    # The OpenAI Agents SDK wraps the agents of each run in a span that is marked as an agent too.
    is_wrapper = record.scope.endswith("openai_agents") and kind and not record.text("agent.name", "graph.node.id")
    if role == "agent" and (is_wrapper or record.name.lower() == "agent workflow"):
        return "other"
    if role or operation or kind:
        return role or "other"
    # Before the conventions named the operation, only the attributes told it.
    if record.text("gen_ai.tool.name"):
        return "tool"
    if record.text("gen_ai.request.model", "gen_ai.response.model") or record.name in messages.MESSAGE_EVENTS:
        return "model"
    if record.name == "agent run":
        return "agent"
    return "model" if record.tokens(*_INPUT, *_OUTPUT) else "other"


def _name(node: Node, record: Record) -> None:
    name = record.text("gen_ai.agent.name", "agent.name", "agent_name")
    if node.role != "agent":
        name = name or langchain.agent_name(record)
    elif langchain.is_step(record):
        name, node.is_nested = langchain.graph_name(record), langchain.is_inside_graph(record)
    else:
        name = name or record.text("graph.node.id", "traceloop.entity.name")
        node.title = record.name.removeprefix("invoke_agent").strip()[:_LONGEST_NAME]
    node.name = name.strip()[:_LONGEST_NAME]


def _error(record: Record) -> str | None:
    """None unless the span failed. A traceback is left out."""
    if record.error is None and not record.text("error.type"):
        return None
    raised = next((event.text("exception.message") for event in record.events if event.name == "exception"), "")
    reason = record.error or raised or record.text("error.type")
    return reason.partition("Traceback (most recent call last)")[0].strip()


def _usage(record: Record) -> RawUsage | None:
    sent, output = record.tokens(*_INPUT), record.tokens(*_OUTPUT)
    read = record.tokens(*_CACHE_READ) or langchain.cached_tokens(record, "cache_read")
    written = record.tokens(*_CACHE_WRITE) or langchain.cached_tokens(record, "cache_creation")
    # Both conventions count the cache as part of the input. Some senders pass on a provider's count that does not.
    is_apart = sent < read + written or record.tokens(*_TOTAL) == sent + output + read + written
    uncached = sent if is_apart else sent - read - written
    usage: RawUsage = {"input": uncached, "output": output, "cacheRead": read, "cacheWrite": written}
    if not (size := token_count(usage)):
        return None
    # Two instrumentations may each report one request, and then only the provider's id tells.
    response_id = record.text("gen_ai.response.id")
    request = f"{response_id}#{size}" if looks_unique(response_id) else f"{record.trace}-{record.span}#{record.start}"
    return usage | {"model": record.text(*_MODEL) or None, "request": request}


def _exchange(node: Node, record: Record, error: str | None) -> dict[Part, RawEvent]:
    """The events of one request to a model."""
    answers = messages.received(record) or _plain(record, "output.value", "assistant")
    prompt = messages.new_prompt(messages.sent(record) or _plain(record, "input.value", "user"))
    events = _said(node, record, prompt, "\n\n".join(answer.text for answer in answers if answer.text))
    reasons = str(record.json("gen_ai.response.finish_reasons", "llm.finish_reason"))
    node.calls_tools = any(one.calls_tools for one in answers) or any(one in reasons for one in _TOOL_FINISH_REASONS)
    if thinking := "\n\n".join(answer.thinking for answer in answers if answer.thinking):
        events = {"thinking": {"ts": record.end, "kind": "thinking", "detail": thinking}, **events}
    if error is not None:
        detail = f"A model request failed: {error}".removesuffix(": ")
        events["failure"] = {"ts": record.end, "kind": "other", "ok": False, "detail": detail}
    elif record.is_span and not (node.reply or node.calls_tools):
        # Usage alone would not show that the agent is working.
        node.reply = NO_TEXT
        events["reply"] = {"ts": record.end, "kind": "other", "summary": "The model answered"}
    return events


def _plain(record: Record, name: str, role: str) -> list[Message]:
    """OpenInference's input or output, which is any text or JSON."""
    return messages.listed(record.json(name), role)


def _run(node: Node, record: Record) -> dict[Part, RawEvent]:
    """The prompt and the answer of an agent's run."""
    # pydantic-ai lists the whole conversation, and says where this run's part starts.
    history = messages.listed(record.json("pydantic_ai.all_messages"), "user")
    own = history[record.count("pydantic_ai.new_message_index") :]
    given = _plain(record, "input.value", "user") or messages.sent(record)
    prompt = messages.new_prompt(given) or next((one.text for one in own if one.role == "user"), "")
    answers = messages.received(record) or _plain(record, "output.value", "assistant")
    answer = record.text("final_result") or (answers[-1].text if answers and answers[-1].role == "assistant" else "")
    # A run that is cancelled, or that stops before a call, ends its span with no error.
    was_cancelled = prompt and own and "final_result" not in record.attributes and own[-1].role != "assistant"
    if was_cancelled or (answers and answers[-1].calls_tools and not answer and langchain.is_step(record)):
        node.outcome = "unfinished"
    return _said(node, record, prompt, answer.strip())


def _said(node: Node, record: Record, prompt: str, reply: str) -> dict[Part, RawEvent]:
    events: dict[Part, RawEvent] = {}
    if prompt:
        node.prompt = text_key(prompt)
        events["prompt"] = {"ts": record.start, "kind": "prompt", "detail": prompt}
    if reply:
        node.reply = text_key(reply)
        events["reply"] = {"ts": record.end, "kind": "message", "detail": reply}
    return events


def _call(record: Record, error: str | None) -> RawEvent:
    name = record.text("gen_ai.tool.name", "tool.name") or record.name.removeprefix("execute_tool ") or "Tool"
    result, is_error = langchain.tool_result(record.json(*_RESULT))
    ok: bool | None = error is None and not is_error
    call = _described(name, langchain.tool_input(record.json(*_ARGUMENTS)))
    detail = result if result is None or type(result) is str else calls.as_json(result)
    if "cmd" in call:
        # A tool that returns has not said that its command succeeded.
        ending = as_object(result)
        code = next((ending[key] for key in ("exit_code", "exitCode", "returncode") if key in ending), None)
        ok = ok and (None if type(code) is not int else code == 0)
        call = with_facts(call, {"exitCode": code if type(code) is int and as_number(code) is not None else None})
        detail = "\n".join(filter(None, (as_text(ending.get(key)) for key in ("output", "stdout", "stderr")))) or detail
    timing: RawEvent = {"ts": record.start, "duration": round(record.end - record.start, 3)}
    return call | timing | {"ok": ok, "detail": detail or error or None}


def _described(name: str, given: object) -> RawEvent:
    """An agent's own tools can be called anything, so a tool counts as a shell or an editor by its name and input."""
    words = {word.lower() for word in _WORD.findall(name)}
    arguments = as_object(given) or ({"input": given} if given else {})
    command = as_text(arguments.get("command") or arguments.get("cmd"))
    if words <= _SHELL_WORDS | {"tool"} and words - {"run", "execute", "exec", "tool"}:
        command = command or as_text(given)
    if words & _SHELL_WORDS and command.strip():
        return calls.command_call(name, command)
    file = as_text(arguments.get("file_path") or arguments.get("path") or arguments.get("filename"))
    if file and words & _EDIT_WORDS:
        return calls.file_call(name, "edit", "Edit", [file], "")
    if file and "read" in words:
        return calls.file_call(name, "read", "Read", [file], "")
    call = calls.other_call(name, "tool", arguments)
    subject = next((value for value in arguments.values() if type(value) is str), "")
    return call if (call["summary"] or "").strip() != name else call | {"summary": f"{name} {subject}"}
