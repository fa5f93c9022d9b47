"""Turns one of Pi's messages into events.

The session file and the extension report the same messages, and both come through here. Ids are made from a message's
own time, so the two copies meet. A line's id would not do: the extension does not know it, and old files have none.
"""

from collections.abc import Iterator

from board.agents.pi import tools
from board.agents.pi.prompts import typed_text
from board.agents.shared import conversation
from board.agents.shared.conversation import ranked, with_facts
from board.agents.shared.json_values import as_count, as_number, as_object, as_objects, as_text, as_tokens
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.event_ids import millisecond_of
from board.model.fields import TOKEN_FIELDS
from board.model.revision import Rank, merge

_LONGEST_CALL_ID = 80


def time_of(message: JSONObject, ts: float) -> int:
    """In milliseconds. `ts` stands in for a message that has no time."""
    return as_count(message.get("timestamp")) or millisecond_of(ts)


def call_id(provider_id: str, called_at: int) -> str:
    """Some providers number the calls anew in each reply, so their id alone is not enough."""
    return f"{provider_id[:_LONGEST_CALL_ID]}:{called_at}"


def model_of(message: JSONObject) -> str:
    return as_text(message.get("model"))


def prompt(text: str, at: int) -> RawEvent:
    return {"id": f"{conversation.prompt_stem(text)}:{at}", "kind": "prompt", "detail": typed_text(text)}


def _key_of(message: JSONObject, at: int) -> str:
    usage = as_object(message.get("usage"))
    return f"{at}:{as_count(usage.get('input'))}:{as_count(usage.get('output'))}"


def with_usage(event: RawEvent, holder: JSONObject, at: int, model: str) -> RawEvent:
    """`holder` is the message or line that has the usage. A fork's copy of it gives the same request id."""
    given = as_object(holder.get("usage"))
    counts = [as_tokens(given.get(name)) for name in TOKEN_FIELDS]
    if not any(counts):
        return event
    usage: RawUsage = {"input": counts[0], "output": counts[1], "cacheRead": counts[2], "cacheWrite": counts[3]}
    usage |= {"cacheWrite1h": as_tokens(given.get("cacheWrite1h")) or None, "model": model or None}
    usage["request"] = f"pi:{_key_of(holder, at)}:{as_text(holder.get('responseId'))[-40:]}"
    cost = as_object(given.get("cost"))
    dollars = as_number(cost.get("total")) or None
    if cost.get("totalFromProvider"):
        return event | {"usage": usage | {"cost": dollars}}  # what was billed, and not Pi's estimate
    return with_facts(event, {"agentCost": dollars}) | {"usage": usage}


def side_request(holder: JSONObject, at: int, model: str) -> list[RawEvent]:
    """The usage of a request that was no part of the conversation, such as one that a tool made."""
    return [conversation.on_the_side(event) for event in _bare_request(holder, at, model)]


def _bare_request(holder: JSONObject, at: int, model: str) -> list[RawEvent]:
    event = with_usage(conversation.model_request() | {"id": f"request:{_key_of(holder, at)}"}, holder, at, model)
    return [event] if "usage" in event else []


def tool_calls(message: JSONObject) -> list[JSONObject]:
    """Pi runs none of the calls in a reply that broke off."""
    if message.get("stopReason") in ("error", "aborted"):
        return []
    return [part for part in as_objects(message.get("content")) if part.get("type") == "toolCall"]


def reply(message: JSONObject, at: int, cwd: str) -> list[RawEvent]:
    """The thinking, text, usage and calls of an assistant's message, without the end of the turn."""
    key, content = _key_of(message, at), message.get("content")
    thinking = "\n\n".join(filter(None, (as_text(part.get("thinking")) for part in as_objects(content))))
    texts = (("thinking", thinking), ("message", tools.text_of(content)))
    events: list[RawEvent] = [
        {"id": f"{kind}:{key}", "kind": kind, "detail": text} for kind, text in texts if text.strip()
    ]
    if events:
        events[0] = with_usage(events[0], message, at, model_of(message))
    else:
        events = _bare_request(message, at, model_of(message))
    for part in tool_calls(message):
        call = tools.describe_call(as_text(part.get("name")) or "Tool", as_object(part.get("arguments")), cwd)
        events.append(with_facts(call, {"pending": True}) | {"id": call_id(as_text(part.get("id")), at)})
    return events


def turn_end(message: JSONObject, at: int) -> RawEvent | None:
    """None if more is to come. After an error Pi may yet try again, which `retrying` then says."""
    reason, event_id = message.get("stopReason"), f"ending:{_key_of(message, at)}"
    error = as_text(message.get("errorMessage"))
    if tool_calls(message) or reason in ("deferred", "pending"):
        return None
    # When a call is aborted, Pi starts the next request all the same, and that fails at once.
    if reason == "aborted" or (reason == "error" and error.rstrip(".").endswith(" operation was aborted")):
        return conversation.interrupted() | {"id": event_id}
    if reason in ("error", "length"):
        error = error or ("The reply was cut off at its length limit" if reason == "length" else "The request failed")
        return {"id": event_id, "kind": "error", "summary": error, "detail": error}
    return conversation.turn_finished() | {"id": event_id}


def retrying(error: RawEvent) -> RawEvent:
    return with_facts(error, {"heldUp": True}) | {"kind": "other", "summary": f"Retrying after: {error['summary']}"}


def result(message: JSONObject, event_id: str, cwd: str, rank: Rank) -> Iterator[RawEvent]:
    yield merge(tools.describe_result(message), ranked(rank)) | {"id": event_id}
    for index, record in enumerate(as_objects(as_object(message.get("nestedCalls")).get("calls"))):
        yield tools.describe_nested_call(record, cwd) | {"id": f"{event_id}:{index}"}


def compaction(line: JSONObject, at: int, model: str, *, is_in_turn: bool) -> RawEvent:
    event = conversation.compacted("auto" if is_in_turn else "manual")
    event |= {"id": f"compact:{at}", "detail": as_text(line.get("summary")) or None}
    return with_usage(event, line, at, model_of(line) or model)
