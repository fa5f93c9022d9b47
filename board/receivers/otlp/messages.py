"""Finds a span's messages, in each of the forms that the GenAI conventions and OpenInference have had."""

from typing import NamedTuple

from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.telemetry import Record, parsed
from board.model.event import JSONObject

MESSAGE_EVENTS = {
    "gen_ai.user.message": "user",
    "gen_ai.assistant.message": "assistant",
    "gen_ai.tool.message": "tool",
    "gen_ai.choice": "choice",
}
"""The span events and log records that each hold one message, with its role. A choice is what the model answered."""
DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_TEXT_TYPES = ("text", "input_text", "output_text")
_THINKING_TYPES = ("thinking", "reasoning")
_CALL_TYPES = ("tool_call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output")


class Message(NamedTuple):
    role: str
    text: str = ""
    thinking: str = ""
    calls_tools: bool = False


def sent(record: Record) -> list[Message]:
    """What the model or agent was given."""
    return (
        listed(_attribute(record, "gen_ai.input.messages", "gen_ai.prompt"), "user")
        or _flattened(record, "llm.input_messages.", "user")
        or _flattened(record, "gen_ai.prompt.", "user")
        or [message for message in _from_events(record) if message.role != "choice"]
    )


def received(record: Record) -> list[Message]:
    """What the model or agent answered."""
    return (
        listed(_attribute(record, "gen_ai.output.messages", "gen_ai.completion"), "assistant")
        or _flattened(record, "llm.output_messages.", "assistant")
        or _flattened(record, "gen_ai.completion.", "assistant")
        or [message._replace(role="assistant") for message in _from_events(record) if message.role == "choice"]
    )


def new_prompt(messages: list[Message]) -> str:
    """Every request repeats the history, so only a user's message at its end can be new."""
    last = next((message for message in reversed(messages) if message.role != "system"), None)
    return last.text if last and last.role == "user" else ""


def listed(value: object, role: str) -> list[Message]:
    """The messages in a text, a list, or an object that holds a list. `role` is that of a bare text."""
    if type(value) is dict:
        value = value.get("messages") or value.get("generations") or value.get("input") or value.get("output")
    if type(value) is list and len(value) == 1 and as_objects(value[0]):
        value = value[0]  # LangChain's models take and give a batch of one conversation
    if type(value) is str:
        return [Message(role, value)] if value.strip() else []
    messages = (_message(item, role) for item in value) if type(value) is list else ()
    return [message for message in messages if message.role]


def _attribute(record: Record, *names: str) -> object:
    """Some generations put these attributes on an event of the span."""
    return next(filter(None, (holder.json(*names) for holder in (record, *record.events))), None)


def _message(item: object, role: str) -> Message:
    if type(item) is list and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    given = as_object(item)
    given = given | as_object(given.get("data") or given.get("message"))
    given = given | as_object(given.get("kwargs"))
    content = given.get("parts") or given.get("content") or given.get("contents")
    parts = as_objects(content) or [given]
    types = {as_text(part.get("type")) for part in parts}
    text = as_text(content) or _text_in(parts, _TEXT_TYPES)
    calls_tools = bool(given.get("tool_calls") or types.intersection(_CALL_TYPES))
    named = as_text(given.get("role") or given.get("type")).lower() or (role if text or calls_tools else "")
    # Some providers send a tool's result as a user's message.
    named = "tool" if types.intersection(_RESULT_TYPES) else _ROLES.get(named, named)
    return Message(named, text.strip(), _text_in(parts, _THINKING_TYPES), calls_tools)


def _text_in(parts: list[JSONObject], types: tuple[str, ...]) -> str:
    chosen = (part for part in parts if part.get("type", "text") in types)
    return "\n".join(filter(None, (as_text(part.get("content") or part.get("text")) for part in chosen)))


def _flattened(record: Record, prefix: str, role: str) -> list[Message]:
    """Reads attributes such as `<prefix>0.message.role`, `<prefix>0.content` and `<prefix>0.message.contents.0.…`."""
    items: dict[int, JSONObject] = {}
    parts: dict[int, dict[str, JSONObject]] = {}
    for key, value in record.attributes.items():
        number, _, rest = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and number.isdecimal() and len(number) < 8:
            name, _, inner = rest.removeprefix("message.").partition(".")
            items.setdefault(int(number), {})[name] = value
            if name == "contents":
                part = parts.setdefault(int(number), {}).setdefault(inner.partition(".")[0], {})
                part[inner.rpartition(".")[2]] = value
    for position, item in items.items():
        item["parts"] = list(parts.get(position, {}).values()) or _typed_parts(item.get("content"))
    return [_message(items[position], role) for position in sorted(items)]


def _typed_parts(content: object) -> list[JSONObject]:
    """A message's parts, where they were sent as JSON text. A reply that merely is JSON stays text."""
    known = (*_TEXT_TYPES, *_THINKING_TYPES, *_CALL_TYPES, *_RESULT_TYPES)
    parts = as_objects(parsed(content))
    return parts if any(part.get("type") in known or "text" in part for part in parts) else []


def _from_events(record: Record) -> list[Message]:
    # pydantic-ai's first format lists the events in one attribute.
    events = [(as_text(event.get("event.name")), event) for event in as_objects(record.json("events"))]
    for event in record.events:
        content = as_object(parsed(event.body) or event.json("gen_ai.event.content"))
        events.append((event.name, event.attributes | content))
    messages = []
    for name, given in events:
        if role := MESSAGE_EVENTS.get(name):
            answer = parsed(given.get("message"))
            given = given | (
                answer if type(answer) is dict else {"content": given.get("message") or given.get("content")}
            )
            message = _message(
                given | {"role": role, "message": None, "parts": _typed_parts(given.get("content"))}, role
            )
            messages.append(message)
    return messages
