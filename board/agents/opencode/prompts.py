"""Which part of a user message was asked for, and who opened the session."""

import re
from collections.abc import Callable

from board.agents.opencode.records import Message, time_of
from board.agents.shared.envelopes import without_leading_elements
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject

_RUN_ARGUMENT = re.compile(r'(?:"((?:[^"\\]|\\"?+)*+)"|([^ \n"]++))( |\n|\Z)')
_FIRST_PROMPT_WITHIN_SECONDS = 2


def asked_text(message: Message) -> str:
    """Empty if OpenCode or a plugin wrote the whole message. Their parts are marked `synthetic` or `ignored`."""
    own = [part for part in message.parts if not part.get("synthetic") and not part.get("ignored")]
    texts = (as_text(part.get("text")) for part in own if part.get("type") == "text")
    text = "\n\n".join(filter(None, (without_leading_elements(text, ["system-reminder"]).strip() for text in texts)))
    return text or " ".join(filter(None, map(_in_place_of_text, own)))


def _in_place_of_text(part: JSONObject) -> str:
    if part.get("type") == "subtask":
        return f"/{part['command']}" if part.get("command") else as_text(part.get("prompt"))
    return f"[{as_text(part.get('filename') or part.get('mime'))}]" if part.get("type") == "file" else ""


def without_added_quotes(text: str) -> str:
    """`opencode run` quotes each argument that holds a space, joins them, and adds any piped input after a newline."""
    words, position = [], 0
    while argument := _RUN_ARGUMENT.match(text, position):
        quoted, plain, separator = argument.groups()
        if quoted is not None and " " not in quoted:
            break
        words.append((plain if quoted is None else quoted.replace('\\"', '"')) + separator)
        position = argument.end()
        if separator != " ":
            break
    return "".join(words) + text[position:]


def is_one_argument(text: str) -> bool:
    argument = _RUN_ARGUMENT.fullmatch(text)
    return argument is not None and argument[1] is not None


def is_made_by_run(session: JSONObject) -> bool:
    """`opencode run` has nobody to ask, so it forbids questions in the sessions that it makes."""
    rules = as_objects(session.get("permission"))
    return any(rule.get("permission") == "question" and rule.get("action") == "deny" for rule in rules)


def is_made_by_terminal(
    session: JSONObject, messages: list[Message], read_history: Callable[[], list[JSONObject] | None]
) -> bool:
    """No field says so, but the terminal UI leaves three marks.

    It makes the session only when the first prompt is sent, whereas a fork's first prompt is older than the fork. It
    names the model at once, whereas the server fills in a missing one with the variant `default`. And it adds the
    prompt to its history, which alone tells it from an ACP client that prompts at once.
    """
    first = messages[0]
    if not (first.is_user and 0 <= first.created - (time_of(session, "created") or 0) < _FIRST_PROMPT_WITHIN_SECONDS):
        return False
    model = as_object(session.get("model"))
    choices = {(message.model, as_text(message.info.get("agent"))) for message in messages if message.is_user}
    is_filled_in = model.get("variant") == "default"
    if is_filled_in and len(choices) == 1:  # a change of model or agent also leaves that variant
        return False
    history = read_history()
    if history is None:
        return bool(model) and not is_filled_in
    return is_in_history(asked_text(first), history)


def is_in_history(text: str, history: list[JSONObject]) -> bool:
    return bool(text) and any(_is_entry_for(entry, text) for entry in history)


def _is_entry_for(entry: JSONObject, text: str) -> bool:
    """In the history, a long paste is a placeholder in `input`, with its text in `parts`."""
    typed = as_text(entry.get("input"))
    for part in as_objects(entry.get("parts")):
        placeholder = as_text(as_object(as_object(part.get("source")).get("text")).get("value"))
        if part.get("type") == "text" and placeholder:
            typed = typed.replace(placeholder, as_text(part.get("text")), 1)
    return typed.split() == text.split()
