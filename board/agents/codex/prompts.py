"""Tells the words that a person typed from the other text that Codex and its clients send in the user's role."""

import re

from board.agents.shared.envelopes import inside, without_leading_elements
from board.agents.shared.json_values import as_objects, as_text
from board.model.event import RawEvent
from board.model.jsontext import NotJSON, decode

_CONTEXT_TAGS = (
    "environment_context user_instructions INSTRUCTIONS recommended_plugins skill system-reminder ide_selection "
    "ide_opened_file in-app-browser-context external_codex_apps_operation external_codex_apps_open_page"
).split()
_NOTICE_TAGS = (
    "hook_prompt subagent_notification turn_aborted codex_internal_context goal_context user_action "
    "user_shell_command agent_message_board_notification realtime_delegation environment_context user_instructions"
).split()
_NOTICE = re.compile(rf"<(?:{'|'.join(_NOTICE_TAGS)})[\s>]")
_PROJECT_INSTRUCTIONS = re.compile(r"\A# AGENTS\.md instructions[^\n]*+\s*+(?=<INSTRUCTIONS>)")
_CLIENT_HEADING = re.compile(r"# [^\n]*:\r?\n|## My request")
_REQUEST_HEADING = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_COMMENTS_HEADING = re.compile(r"^# (?:Diff comments|Browser comments|Response annotations):", re.MULTILINE)
_AUTOMATION = re.compile(r"Automation: (.*)\nAutomation ID: .*(?:\n(?:Automation memory|Last run): .*)*")
_HEARTBEAT = re.compile(r"<heartbeat\b[^>]*>\s*<automation_id>|<heartbeat automation_id=")
_ANSWERS_TAG = "send_user_message_question_reply"


def prompt(text: str) -> RawEvent:
    """The event for a message in the user's role. Its kind is `prompt` only if it holds a person's words."""
    words = without_leading_elements(_PROJECT_INSTRUCTIONS.sub("", text.lstrip()), _CONTEXT_TAGS)
    if errand := errand_in(words):
        return {"kind": "other", "summary": errand, "detail": text}
    is_only_context = words.startswith("# Context from my IDE setup") and not _REQUEST_HEADING.search(words)
    if (text.strip() and not words) or is_only_context or _NOTICE.match(words):
        return {"kind": "other", "summary": "Message from Codex", "detail": text}
    return {"kind": "prompt", "detail": _answers(words) or _request(words) or words}


def errand_in(text: str) -> str:
    """A summary of the work, if a schedule or another session sent the message. Otherwise ""."""
    text = text.lstrip()
    if automation := _AUTOMATION.match(text):
        return f"Automation: {automation[1]}"
    if is_heartbeat(text):
        return f"Heartbeat: {inside(text, 'instructions') or inside(text, 'automation_id')}"
    return f"From another session: {inside(text, 'input')}" if text.startswith("<codex_delegation>") else ""


def is_heartbeat(text: str) -> bool:
    """A heartbeat is an automation that wakes an existing session. The model answers in the same element."""
    return bool(_HEARTBEAT.match(text))


def _request(text: str) -> str:
    """The editor and desktop clients put open files, selections and attachments before the request.

    The last heading counts, as it does for Codex, because a selection may quote it.
    """
    headings = list(_REQUEST_HEADING.finditer(text)) if _CLIENT_HEADING.match(text) else []
    if not headings:
        return ""
    context, request = text[: headings[-1].start()], text[headings[-1].end() :].strip()
    comments = _COMMENTS_HEADING.search(context)  # the person wrote these too
    return f"{request}\n\n{context[comments.start() :]}".strip() if comments else request


def _answers(text: str) -> str:
    """The person's answers to questions that the model asked while it went on working."""
    try:
        replies = decode(inside(text, _ANSWERS_TAG).encode()) if text.startswith(f"<{_ANSWERS_TAG}>") else []
    except NotJSON:
        return ""
    return "\n".join(as_text(reply.get("answer")) for reply in as_objects(replies)).strip()
