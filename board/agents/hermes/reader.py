"""Reads one session from both stores, and says how the board must change. It writes nothing, so a worker can run it."""

import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple
from zlib import crc32

from board.agents.hermes.database import Stored, Unreadable, visit
from board.agents.hermes.installation import Profile, default_model
from board.agents.hermes.merge import merge
from board.agents.hermes.messages import moment
from board.agents.hermes.opening import context_of, linkable, origin_note
from board.agents.hermes.spending import spending_of
from board.agents.hermes.timeline import Conversation, Shown
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.cleaning import BadEvent, clean
from board.model.event import Event, JSONObject
from board.model.jsontext import NotJSON, decode, encode
from board.model.masking import Masker
from board.model.status import QUIET_AFTER
from board.store.logfile import reading
from board.system.config import Masking

_BYTES_A_MESSAGE = 400  # what handling a message costs beside its text


class TooBig(Exception):
    pass


class Request(NamedTuple):
    session: str
    sidecar: str | None
    profiles: list[Profile]
    """The likeliest first, for a session with no sidecar that names its own."""
    failures: dict[str, Unreadable]
    """The databases that are known to be unreadable, by path."""
    has_database_changed: bool
    shown: dict[str, Shown]


class Reading(NamedTuple):
    changes: list[Event]
    """For `Ingest.restate`."""
    live_line: Event | None
    shown: dict[str, Shown]
    """The board once the changes are stored."""
    failure: Unreadable | None


def read_sessions(requests: list[Request], masking: Masking) -> list[Reading]:
    masker = masking.masker()
    return [read_session(request, masker) for request in requests]


def read_session(request: Request, masker: Masker, most_bytes: float = math.inf) -> Reading:
    """Raises TooBig rather than read more than `most_bytes`."""

    def weigh(size: int) -> None:
        nonlocal most_bytes
        most_bytes -= size + _BYTES_A_MESSAGE
        if most_bytes < 0:
            raise TooBig

    try:
        return _read(request, masker, weigh)
    except TooBig:
        raise
    except Exception as error:  # no session, however strange, may cost its neighbours
        why = str(error) if isinstance(error, BadEvent) else type(error).__name__
        reason = masker.text(f"session {request.session[:130]!r} is of a shape that could not be read ({why})")
        return Reading([], None, request.shown, Unreadable(request.sidecar or request.profiles[0].database, reason))


def _read(request: Request, masker: Masker, weigh: Callable[[int], None]) -> Reading:
    sidecar: JSONObject = {}
    stored = failure = None
    try:
        sidecar = _sidecar(request.sidecar, weigh) if request.sidecar else {}
    except Unreadable as error:
        failure = error
        if not request.has_database_changed:
            return Reading([], None, request.shown, failure)
    profile = next((each for each in request.profiles if each.name == sidecar.get("profile")), request.profiles[0])
    try:
        if profile.database in request.failures:
            failure = failure or request.failures[profile.database]
        elif os.path.exists(profile.database):
            stored = visit(profile.database, lambda database: database.stored(request.session, weigh))
    except Unreadable as error:
        failure = failure or error
    if not sidecar and not stored:
        return Reading([], None, request.shown, failure)  # what Hermes has deleted stays on the board
    events, live_line = _translate(request, sidecar, stored or Stored({}, [], [], {}, []), profile)
    changes, shown = _additions(events, request.shown) if failure else _differences(events, request.shown)
    return Reading(
        [clean(event | {"session": request.session}, masker) for event in changes],
        live_line and clean(live_line | {"session": request.session}, masker),
        shown,
        failure,
    )


def _sidecar(path: str, weigh: Callable[[int], None]) -> JSONObject:
    try:
        with reading(path) as (file, stamp):
            weigh(stamp.size)
            sidecar = as_object(decode(file.read()))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Unreadable(path, error.strerror or str(error)) from None
    except NotJSON as error:
        raise Unreadable(path, f"it is half written or damaged ({error})") from None
    if type(sidecar.get("messages")) is not list:
        raise Unreadable(path, "it holds no list of messages")
    return sidecar


def _translate(
    request: Request, sidecar: JSONObject, stored: Stored, profile: Profile
) -> tuple[list[Event], Event | None]:
    """The session's events, and the live line of a prompt that the web UI has taken but not yet stored."""
    messages = merge(as_objects(sidecar.get("messages")), stored.messages, moment(sidecar.get("truncation_watermark")))
    context = context_of(request.session, stored.session, stored.parent, sidecar, messages)
    is_own_profile = stored.session or sidecar.get("profile") in (None, profile.name)
    if "model" not in context and is_own_profile and (model := default_model(profile)):
        context["model"] = model
    timeline = Conversation(context, [errand for errand in stored.errands if linkable(errand[0])])
    if messages and (note := origin_note(stored.session, stored.parent, sidecar)):
        timeline.begin(note)
    for message in messages:
        timeline.add(message)
    timeline.end(stored.session)
    now = time.time()
    started = moment(stored.session.get("started_at")) or moment(sidecar.get("created_at")) or now
    spending = spending_of(stored.session, stored.usage, sidecar, context.get("model", ""))
    events = timeline.events(spending, request.shown, min(started, now), now)

    asked = as_text(sidecar.get("pending_user_message")).strip()
    asked_at = moment(sidecar.get("pending_started_at")) or moment(sidecar.get("updated_at")) or now
    is_news = asked_at > max([now - QUIET_AFTER, *(event["ts"] for event in events)])
    is_in_flight = sidecar.get("active_stream_id") and asked and is_news
    return events, context | {"running": True, "ts": asked_at, "summary": asked} if is_in_flight else None


def _differences(events: list[Event], old: dict[str, Shown]) -> tuple[list[Event], dict[str, Shown]]:
    new = {event["id"]: _as_shown(event) for event in events}
    changed = [event for event in events if old.get(event["id"]) != new[event["id"]]]
    return changed + [{"id": event_id, "removed": True} for event_id in old if event_id not in new], new


def _additions(events: list[Event], old: dict[str, Shown]) -> tuple[list[Event], dict[str, Shown]]:
    """With one store unread, the board may grow at its end, and nothing that it shows is touched."""
    last = max((shown.ts for shown in old.values()), default=-1.0)
    added = [event for event in events if event["id"] not in old and event["ts"] > last]
    added = [event for event in added if event["kind"] != "usage" or not old]
    return added, old | {event["id"]: _as_shown(event) for event in added}


def _as_shown(event: Event) -> Shown:
    return Shown(event["ts"], event.get("duration"), crc32(encode(event)))
