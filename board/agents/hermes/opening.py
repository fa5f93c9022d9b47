"""Who opened a Hermes session, where it works, and what its link to another session means."""

import re
from typing import Literal

from board.agents.hermes.installation import SOURCE_NAME
from board.agents.hermes.messages import Message, moment, parsed, words_of
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.project import project_of
from board.model.event import Event, JSONObject
from board.model.fields import session_id as checked_session_id
from board.model.identity import HEADLESS

Link = Literal["subagent", "branch", "continuation", "unexplained"]

_PERSONS = frozenset(
    "cli tui desktop webui telegram discord slack signal whatsapp whatsapp_cloud matrix mattermost sms bluebubbles "
    "dingtalk feishu wecom wecom_callback weixin qqbot yuanbao".split()
)
_PROGRAMS = frozenset({"api_server", "webhook", "msgraph_webhook", "homeassistant", "tool", "batch"})
_KANBAN_ERRAND = re.compile(r"work kanban task \S+")
_STAND_IN_TITLES = ("Untitled", "New Chat")


def link_of(session: JSONObject, parent: JSONObject) -> Link | None:
    """From the session's and its parent's rows in the database."""
    config = _config(session)
    if config.get("_delegate_from") or session.get("source") == "subagent":
        return "subagent"
    if not session.get("parent_session_id"):
        return None
    if config.get("_branched_from") or parent.get("end_reason") == "branched":
        return "branch"
    ended, started = moment(parent.get("ended_at")), moment(session.get("started_at"))
    came_after = ended is not None and started is not None and started >= ended
    was_reopened = parent.get("end_reason") == "cli_close" and parent.get("source") == session.get("source")
    if parent.get("end_reason") == "compression" or (was_reopened and came_after):
        return "continuation"
    return None if came_after else "unexplained"


def context_of(
    session_id: str, session: JSONObject, parent: JSONObject, sidecar: JSONObject, messages: list[Message]
) -> Event:
    """The fields that describe the session. Any of the three records may be empty."""
    link = link_of(session, parent)
    titles = [session.get("title"), sidecar.get("title")]
    if sidecar.get("manual_title"):
        titles.reverse()
    if link == "continuation":
        titles.append(parent.get("title"))
    cwd = as_text(session.get("cwd") or _config(session).get("cwd") or sidecar.get("workspace") or parent.get("cwd"))
    project = project_of(cwd)
    context = {
        "source": SOURCE_NAME,
        "title": next((title for title in map(as_text, titles) if title and title not in _STAND_IN_TITLES), None),
        "model": as_text(session.get("model") or sidecar.get("model")),
        "cwd": cwd,
        "branch": as_text(session.get("git_branch") or sidecar.get("worktree_branch")),
        "facts": project and {"project": project},
        **_opener(session_id, session, link, sidecar, messages),
    }
    return {name: value for name, value in context.items() if value}


def origin_note(session: JSONObject, parent: JSONObject, sidecar: JSONObject) -> str | None:
    """A branch or a continuation is a session of its own, and says where it came from."""
    link = link_of(session, parent)
    other = as_text(session.get("parent_session_id") or sidecar.get("parent_session_id"))
    if not other or link == "subagent":
        return None
    words = {"branch": "Branched from", "continuation": "Continues"}.get(link or "", "Started from")
    return f"{words} session {other}"


def linkable(value: object) -> str | None:
    """Another session's id, if the board could hold a session by it."""
    try:
        return checked_session_id(value)
    except ValueError:
        return None


def _opener(
    session_id: str, session: JSONObject, link: Link | None, sidecar: JSONObject, messages: list[Message]
) -> Event:
    """Empty where the records cannot tell: ACP serves both editors and programs."""
    source = as_text(session.get("source") or sidecar.get("raw_source") or sidecar.get("source_tag"))
    if link == "subagent" or source == "subagent":
        parent = _config(session).get("_delegate_from") or (session or sidecar).get("parent_session_id")
        return {"agent": session_id, "parent": linkable(parent)}
    if source == "cron":
        return {"agent": "cron"}
    if source in _PROGRAMS:
        return {"agent": HEADLESS}
    if source == "cli" and messages and _KANBAN_ERRAND.fullmatch(words_of(messages[0])):
        return {"agent": "kanban"}  # the dispatcher starts the CLI with these words, and leaves no other mark
    if link == "unexplained" and not sidecar:
        return {}  # an older Hermes gave a subagent its parent's source
    was_opened_in_the_web_ui = not source and sidecar and not sidecar.get("is_cli_session")
    return {"origin": "person"} if source in _PERSONS or was_opened_in_the_web_ui else {}


def _config(session: JSONObject) -> JSONObject:
    return as_object(parsed(session.get("model_config")))
