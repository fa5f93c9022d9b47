"""Reads one Hermes session from its database and its web UI file, and returns the events of their merge."""

import contextlib
import os
import time
from pathlib import Path

from board.agents.hermes.database import SessionRows, read_rows
from board.agents.hermes.events import Conversation
from board.agents.hermes.installation import Profile, default_model, profiles_in, root_folder, root_of
from board.agents.hermes.merge import merge
from board.agents.hermes.messages import as_time
from board.agents.hermes.session_info import origin_note, session_fields, valid_session_id
from board.agents.hermes.usage import usage_by_model
from board.agents.shared.json_values import as_objects, as_text
from board.agents.shared.read_only import StoreReader, Unreadable
from board.agents.shared.snapshots import SessionRequest, Snapshot
from board.model.event import JSONObject, RawEvent
from board.model.status import QUIET_AFTER


def read_session(request: SessionRequest, reader: StoreReader) -> Snapshot | None:
    """If only one of the two copies can be read, the snapshot has that copy's events and the other's failure."""
    web_file: JSONObject = {}
    rows = failure = None
    try:
        web_file = _read_web_file(request.files[0], reader) if request.files else {}
    except Unreadable as error:
        if not request.has_database_changed:
            raise  # the database alone would bring back rows that the merge had dropped
        failure = error
    profile = _profile_of(request, web_file)
    try:
        if profile.database in request.unreadable:
            failure = failure or request.unreadable[profile.database]
        elif os.path.exists(profile.database):
            rows = reader.database(profile.database, lambda connection: read_rows(connection, request.id))
    except Unreadable as error:
        failure = failure or error
    if not web_file and not rows:
        return Snapshot([], failure) if failure else None
    return Snapshot(_events(request, web_file, rows or SessionRows({}, [], [], {}, []), profile), failure)


def _read_web_file(path: str, reader: StoreReader) -> JSONObject:
    with contextlib.suppress(FileNotFoundError):
        web_file = reader.json(path)
        if type(web_file.get("messages")) is not list:
            raise Unreadable(path, "it holds no list of messages")
        return web_file
    return {}


def _profile_of(request: SessionRequest, web_file: JSONObject) -> Profile:
    """Chooses the database. A cloned profile repeats its original's sessions, so several may hold this session."""

    def preference(profile: Profile) -> tuple[bool, float, bool]:
        holds_web_file = any(path.startswith(os.path.join(profile.home, "webui", "")) for path in request.files[:1])
        return profile.name == web_file.get("profile"), request.databases.get(profile.database, -1), holds_web_file

    homes = [Path(path).parent for path in request.databases]
    homes += [Path(path).parents[2] for path in request.files[:1] if Path(path).match("webui/sessions/*")]
    # The session may be in a folder that `[follow] folders` names.
    roots = dict.fromkeys(map(root_of, homes)) or [root_folder()]
    return max((profile for root in roots for profile in profiles_in(root)), key=preference)


def _events(request: SessionRequest, web_file: JSONObject, rows: SessionRows, profile: Profile) -> list[RawEvent]:
    messages = merge(as_objects(web_file.get("messages")), rows.messages, as_time(web_file.get("truncation_watermark")))
    fields = session_fields(request.id, rows.session, rows.parent, web_file, messages)
    is_own_profile = rows.session or web_file.get("profile") in (None, profile.name)
    if "model" not in fields and is_own_profile and (model := default_model(profile)):
        fields["model"] = model
    conversation = Conversation(fields, [child for child in rows.children if valid_session_id(child.id)])
    if messages and (note := origin_note(rows.session, rows.parent, web_file)):
        conversation.add_origin(note)
    for message in messages:
        conversation.add_message(message)
    conversation.add_end(rows.session)
    now = time.time()
    started = as_time(rows.session.get("started_at")) or as_time(web_file.get("created_at")) or now
    usage = usage_by_model(rows.session, rows.usage, web_file, fields.get("model") or "")
    events = conversation.events(usage, request.stored, min(started, now), now)

    # The web UI holds a prompt outside its messages until the turn is stored. That prompt is the live line.
    prompt = as_text(web_file.get("pending_user_message")).strip()
    prompted_at = as_time(web_file.get("pending_started_at")) or as_time(web_file.get("updated_at")) or now
    is_latest = prompted_at > max([now - QUIET_AFTER, *(event["ts"] or 0 for event in events)])
    if web_file.get("active_stream_id") and prompt and is_latest:
        events.append(fields | {"running": True, "ts": prompted_at, "summary": prompt})
    return events
