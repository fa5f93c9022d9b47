"""Tells the words that a person typed from the other text that Hermes stores in the user's role."""

import re

from board.agents.hermes.messages import Message

# Messages that start like this were written by Hermes itself, from start to end.
_NOTICE_PREFIXES = (
    "[System: ",
    "[IMPORTANT: Background process ",
    "[SYSTEM: Background process ",
    "[Background process ",
    "[IMPORTANT: Watch",
    "[IMPORTANT: MCP ",
    "[ASYNC DELEGATION ",
    "[Your active task ",
    "[Continuing toward ",
    "[Session was just handed off ",
    "[Delivered from ",
    "[Cron delivery: ",
    '[Cronjob "',
    "You've reached the maximum number of tool-calling iterations allowed. ",
    "You just executed tool calls but returned an empty response. ",
)
_TYPED_DISPLAY_KINDS = (None, "", "steer", "skill_invocation")
# A note is in square brackets, and the person's words may follow it.
_NOTE = re.compile(
    r"\s*+\[(?:System note: |Note: model was just switched |Replying to(?: your previous message)?: "
    r"|Triggering message id: |Voice input |Voice channel now: "
    r"|(?:IMPORTANT|SYSTEM): (?:You are running as a scheduled cron job|The following skill\(s\) were listed))"
)
_NOTE_END = re.compile(r"\](?:\n\n|\Z)|(?<=markdown\.)\] ")
_AFTER_CHANNEL_HISTORY = "\n\n[New message]\n"
_ATTACHED = re.compile(r"\n\n--- (?:Attached Context|Context Warnings) ---\n")
_SKILL = re.compile(r'\[(?:IMPORTANT|SYSTEM): The user has invoked the "([^"\n]*)" ((?:stacked )?skill bundle)?')
_SKILL_WORDS = "The user has provided the following instruction alongside the skill invocation: "
_STEERING_START = "[OUT-OF-BAND USER MESSAGE"
_STEERING_END = "[/OUT-OF-BAND USER MESSAGE]"


def is_notice(message: Message, text: str) -> bool:
    """Newer releases mark their own messages. `observed` marks what others said in a group chat."""
    is_marked = message.get("display_kind") not in _TYPED_DISPLAY_KINDS or message.get("observed")
    return bool(is_marked or text.lstrip().startswith(_NOTICE_PREFIXES) or (text.strip() and not _without_notes(text)))


def typed_text(text: str) -> str:
    """The prompt as it was typed: without Hermes's notes, and with a skill's name in place of the whole skill."""
    text = _ATTACHED.split(_without_notes(text), maxsplit=1)[0]
    if skill := _SKILL.match(text):
        if skill[2]:
            words = text.partition("\n\n[Loaded as part of the ")[0].partition("\nUser instruction: ")[2]
        else:
            # The words come last, and the skill's own text may quote the sentence that introduces them.
            words = text.rpartition(_SKILL_WORDS)[2].partition("\n\n[Runtime note:")[0] if _SKILL_WORDS in text else ""
        return f"/{skill[1].removeprefix('/')} {_without_notes(words)}".strip()
    before, steering = split_steering(text)
    if steering and not before:
        return steering
    return text.rpartition(_AFTER_CHANNEL_HISTORY)[2] if text.startswith("[") else text


def split_steering(text: str) -> tuple[str, str]:
    """Separates a tool's result from the words that a person typed during the call, which Hermes appends to it."""
    if not text.endswith(_STEERING_END) or _STEERING_START not in text:
        return text, ""
    result, *messages = text.split(_STEERING_START)
    words = (message.partition("]")[2].rpartition(_STEERING_END)[0].strip() for message in messages)
    return result.rstrip(), "\n".join(words)


def _without_notes(text: str) -> str:
    start = 0
    while (note := _NOTE.match(text, start)) and (end := _NOTE_END.search(text, note.end())):
        start = end.end()
    return text[start:].strip() if start else text
