"""A Hermes session's title, model and folder, who opened it, and how it relates to its parent session."""

import re
from typing import Literal

from board.agents.hermes.installation import SOURCE_NAME
from board.agents.hermes.messages import Message, as_time, parse_json, text_of
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.project import project_facts
from board.model.event import JSONObject, RawEvent, only
from board.model.fields import session_id as checked_session_id
from board.model.identity import HEADLESS

Relation = Literal["subagent", "branch", "continuation", "unknown"]

_PERSON_SOURCES = frozenset(
    "cli tui desktop webui telegram discord slack signal whatsapp whatsapp_cloud matrix mattermost sms bluebubbles "
    "dingtalk feishu wecom wecom_callback weixin qqbot yuanbao".split()
)
_PROGRAM_SOURCES = frozenset("api_server webhook msgraph_webhook homeassistant tool batch oneshot".split())
_KANBAN_PROMPT = re.compile(r"work kanban task \S+")
_PLACEHOLDER_TITLES = ("Untitled", "New Chat")


def _relation(session: JSONObject, parent: JSONObject) -> Relation | None:
    """What the session is to its parent. Both arguments are rows of the `sessions` table."""
    config = _config(session)
    if config.get("_delegate_from") or session.get("source") == "subagent":
        return "subagent"
    if not session.get("parent_session_id"):
        return None
    if config.get("_branched_from") or parent.get("end_reason") == "branched":
        return "branch"
    ended, started = as_time(parent.get("ended_at")), as_time(session.get("started_at"))
    came_after = ended is not None and started is not None and started >= ended
    was_reopened = parent.get("end_reason") == "cli_close" and parent.get("source") == session.get("source")
    if parent.get("end_reason") == "compression" or (was_reopened and came_after):
        return "continuation"
    return None if came_after else "unknown"


def session_fields(
    session_id: str, session: JSONObject, parent: JSONObject, web_file: JSONObject, messages: list[Message]
) -> RawEvent:
    """The event fields that describe the whole session. `session`, `parent` and `web_file` may each be empty."""
    relation = _relation(session, parent)
    titles = [session.get("title"), web_file.get("title")]
    if web_file.get("manual_title"):
        titles.reverse()
    if relation == "continuation":
        titles.append(parent.get("title"))
    cwd = as_text(session.get("cwd") or _config(session).get("cwd") or web_file.get("workspace") or parent.get("cwd"))
    fields: RawEvent = {
        "source": SOURCE_NAME,
        "title": next((title for title in map(as_text, titles) if title and title not in _PLACEHOLDER_TITLES), None),
        "model": as_text(session.get("model") or web_file.get("model")),
        "cwd": cwd,
        "branch": as_text(session.get("git_branch") or web_file.get("worktree_branch")),
        "facts": project_facts(cwd),
    }
    fields |= _opener(session_id, session, relation, web_file, messages)
    return only(fields, [name for name, value in fields.items() if value])


def origin_note(session: JSONObject, parent: JSONObject, web_file: JSONObject) -> str | None:
    """The first event's summary for a branch or a continuation, which the board shows as a separate session."""
    relation = _relation(session, parent)
    other = as_text(session.get("parent_session_id") or web_file.get("parent_session_id"))
    if not other or relation == "subagent":
        return None
    words = {"branch": "Branched from", "continuation": "Continues"}.get(relation or "", "Started from")
    return f"{words} session {other}"


def valid_session_id(value: object) -> str | None:
    """The value as a session id, or None if the board would refuse that id."""
    try:
        return checked_session_id(value)
    except ValueError:
        return None


def _opener(
    session_id: str, session: JSONObject, relation: Relation | None, web_file: JSONObject, messages: list[Message]
) -> RawEvent:
    """The fields that say who opened the session. They are empty if that is unknown, as it is for ACP."""
    source = as_text(session.get("source") or web_file.get("raw_source") or web_file.get("source_tag"))
    if relation == "subagent" or source == "subagent":
        parent = _config(session).get("_delegate_from") or (session or web_file).get("parent_session_id")
        return {"agent": session_id, "parent": valid_session_id(parent)}
    if source in ("cron", "kanban"):
        return {"agent": source}
    if source in _PROGRAM_SOURCES:
        return {"agent": HEADLESS}
    if source == "cli" and messages and _KANBAN_PROMPT.fullmatch(text_of(messages[0])):
        return {"agent": "kanban"}  # an older dispatcher starts the CLI with these words, and records nothing else
    if relation == "unknown" and not web_file:
        return {}  # an older Hermes gave a subagent its parent's source
    was_opened_in_the_web_ui = not source and web_file and not web_file.get("is_cli_session")
    return {"origin": "person"} if source in _PERSON_SOURCES or was_opened_in_the_web_ui else {}


def _config(session: JSONObject) -> JSONObject:
    return as_object(parse_json(session.get("model_config")))
