"""Reads one whole Cline session, and gives its events.

Cline writes the messages file only after each reply of the model and at the end of a turn. In between, only the status
in the state file shows what is going on.
"""

import contextlib
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path

from board.agents.cline import installation, prompts, tools
from board.agents.cline.events import EARLY, SOURCE_NAME, TICK, TURN_STARTED, Conversation
from board.agents.cline.state import ACTIVE, CLOSED, State
from board.agents.shared import conversation
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.agents.shared.project import branch_at, project_facts
from board.agents.shared.read_only import StoreReader, Unreadable
from board.agents.shared.snapshots import SessionRequest, Snapshot, StoredEvent
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge
from board.system.files import stamp_of

_CLOSED_ID = "cline-closed-"
_RESUMED_ID = "cline-resumed-"

Stored = Mapping[str, StoredEvent]


def read_session(request: SessionRequest, reader: StoreReader) -> Snapshot | None:
    if not request.files:
        return None
    folder = Path(request.files[0]).parent
    is_subagent = request.id != folder.name
    # The state is read first. A newer `idle` beside older messages would look like an interrupted turn.
    failure = None
    try:
        state = _subagent_state(request, reader, folder) if is_subagent else _state_in(folder, reader)
    except Unreadable as error:
        state, failure = State({}), error
    path = Path(request.files[0]) if is_subagent else folder / f"{request.id}{installation.MESSAGES_SUFFIX}"
    document = _json_or_nothing(path, reader)
    if not document and request.stored and not path.exists() and state.status not in ACTIVE:
        return None  # the session is being deleted

    session = _read_messages(document, state, request.stored, is_subagent)
    if is_subagent:
        _end_subagent(session, state)
    else:
        _add_status(session, state, request.stored)
        with contextlib.suppress(Unreadable):
            _add_compaction(session, state, _json_or_nothing(folder / f"{request.id}.compaction.json", reader))
        with contextlib.suppress(Unreadable):
            _link_subagents(session, reader, folder)
    kept = _kept(session, state, request.stored)
    events = sorted((event for key, event in session.events.items() if key not in kept), key=lambda e: e["ts"] or 0)
    identity = _subagent_identity(request.id, folder.name) if is_subagent else state.opener()
    return Snapshot(_with_context(events, state, identity), failure, kept)


def _json_or_nothing(path: Path, reader: StoreReader) -> JSONObject:
    try:
        return reader.json(str(path))
    except FileNotFoundError:
        return {}


def _state_in(folder: Path, reader: StoreReader) -> State:
    path = folder / f"{folder.name}.json"
    values, stamp = _json_or_nothing(path, reader), stamp_of(path)
    return State(values, round(stamp.mtime_ns / 1e9, 3) if stamp else 0)


def _subagent_state(request: SessionRequest, reader: StoreReader, folder: Path) -> State:
    for path in request.databases:
        return State(reader.database(path, lambda connection: installation.subagent_state(connection, request.id)))
    return State({"cwd": _state_in(folder, reader).text("cwd")})


def _link_subagents(session: Conversation, reader: StoreReader, folder: Path) -> None:
    """A call does not name its subagent. It is the latest call before the subagent's start that gave the same task."""
    if not session.tasks:
        return
    path = installation.database_beside(folder.parent)
    for child in map(State, reader.database(path, lambda rows: installation.subagents_of(rows, folder.name))):
        ids = session.tasks.get(child.text("prompt").strip(), [])
        if earlier := bisect_right(ids, child.time("started_at"), key=lambda key: session.events[key]["ts"] or 0):
            session.events[ids.pop(earlier - 1)]["facts"]["child"] = child.text("id")


def _subagent_identity(session_id: str, root: str) -> RawEvent:
    agent = session_id.removeprefix(f"{root}__")
    teammate = agent.removeprefix("teamtask__").rpartition("__")[0]
    return {"agent": agent, "name": teammate or None, "parent": root}


def _read_messages(document: JSONObject, state: State, stored: Stored, is_subagent: bool) -> Conversation:
    started = state.time("started_at")
    session = Conversation(
        state.text("cwd"),
        stored,
        started_at=started,
        can_ask=state.values.get("interactive") is True,
    )
    # Cline can import another agent's session. That agent's own files already give those messages and their tokens.
    imported = State(as_object(state.metadata.get("importedFrom"))).time("importedAt")
    usual_ts = started or State(document).time("updated_at") or state.written_at
    for message in as_objects(document.get("messages")):
        if (ts := (as_number(message.get("ts")) or 0) / 1000 or usual_ts) >= imported:
            session.read(message, ts)
    if not (session.key or imported) and (text := prompts.as_typed(state.text("prompt"))):
        early: RawEvent = {"id": f"{EARLY}prompt", "kind": "prompt", "detail": text}
        is_new = state.status in ACTIVE and not is_subagent
        session.add(early, _first_seen(early["id"], stored, state.written_at if is_new else started))
    return session


def _first_seen(event_id: str, stored: Stored, now: float) -> float:
    return stored[event_id].ts if event_id in stored else now


def _end_subagent(session: Conversation, state: State) -> None:
    if not session.events or not (state.status in CLOSED or (session.ending and state.status not in ACTIVE)):
        return
    ending, session.ending = session.ending or {}, None
    end: RawEvent = {"kind": "end", "detail": ending.get("detail")}
    if state.status == "failed" or ending.get("kind") == "error":
        end = conversation.with_outcome(end, "failed")
    else:
        end = conversation.with_outcome(end, "done" if ending and state.status != "cancelled" else "interrupted")
    session.end_turn(end, state.time("ended_at"))


def _add_status(session: Conversation, state: State, stored: Stored) -> None:
    """Adds what only the status shows: a permission wait, and the end of the last turn and of the session."""
    if not session.events:
        return
    closings = [event.ts for key, event in stored.items() if key.startswith(_CLOSED_ID)]
    is_resumed = any(ts < session.ts for ts in closings)
    if state.is_presumed_dead and is_resumed and not session.ending:
        return
    _add_wait(session, state, stored)
    if state.status in ACTIVE:
        # `running` lasts a moment longer than the last reply. It means a new turn only if that turn's end is stored.
        if session.stop_id in stored:
            session.end_turn(conversation.interrupted(), stored[session.stop_id].ts)
            if not _early_turns(session, state, stored):
                started: RawEvent = {"id": f"{EARLY}turn-{session.key}", "kind": "other", "summary": TURN_STARTED}
                session.add(started, max([state.written_at, *(ts + TICK for ts in closings)]))
        return
    if not (session.ending or state.status):
        return
    ended = state.time("ended_at") if state.status in CLOSED else 0
    end: RawEvent = {"id": f"{_CLOSED_ID}{round(ended * 1000)}", "kind": "end", "summary": "Session ended"}
    if state.is_presumed_dead:
        # `ended_at` is when Cline noticed, which may be days later.
        ended = max((event.ts + TICK for key, event in stored.items() if key.startswith(_RESUMED_ID)), default=0)
    if state.is_presumed_dead and not session.ending:
        session.close_calls()
        end["facts"] = {"outcome": "died"}
    else:
        session.end_turn(_cut_short(state), _first_seen(session.stop_id, stored, ended))
    if state.status in CLOSED:
        session.add(end, ended)
    elif state.status == "idle" and (closed := max(closings, default=0)) > session.ts:
        resumed: RawEvent = {"id": f"{_RESUMED_ID}{round(closed * 1000)}", "kind": "session"}
        ts = _first_seen(resumed["id"], stored, max(state.written_at, closed + TICK))
        session.add(resumed | {"summary": "Session resumed"}, ts)


def _cut_short(state: State) -> RawEvent:
    """The end of a turn whose messages show none."""
    return {"kind": "error", "summary": "The run failed"} if state.status == "failed" else conversation.interrupted()


def _add_wait(session: Conversation, state: State, stored: Stored) -> None:
    """Only the status shows a permission dialog, so a wait that has ended stays as the board stored it."""
    wait_id = f"cline-wait-{session.key}"
    if not session.open_calls:
        if state.status == "pending":
            session.add({"id": f"{EARLY}wait", "kind": "wait", "summary": "wants permission"}, state.written_at)
    elif state.status == "pending":
        session.add(tools.permission_wait(session.open_calls) | {"id": wait_id})
    elif wait := stored.get(wait_id):
        duration = round(max(0, state.written_at - wait.ts), 3) if wait.duration is None else wait.duration
        session.add(tools.permission_wait(session.open_calls) | {"id": wait_id, "duration": duration})


def _add_compaction(session: Conversation, state: State, compaction: JSONObject) -> None:
    """The file describes only the latest compaction. It was asked for by hand if it lies between two turns."""
    summary = as_object(next(iter(as_objects(compaction.get("messages"))), {}).get("metadata"))
    ts = (as_number(summary.get("generatedAt")) or 0) / 1000 or State(compaction).time("updated_at")
    if ts and (earlier := [event for event in session.events.values() if (event["ts"] or 0) <= ts]):
        is_between_turns = earlier[-1]["kind"] in ("idle", "error", "session")
        event = conversation.compacted("manual" if is_between_turns else "auto")
        event |= {"id": f"cline-compacted-{round(ts * 1000)}", "detail": as_text(summary.get("summary")) or None}
        if earlier[-1]["kind"] != "end":
            session.events[event["id"]] = event | {"ts": ts}


def _early_turns(session: Conversation, state: State, stored: Stored) -> list[str]:
    """The stored starts of a turn that the files do not show yet."""
    known_until = session.ts if state.status in ACTIVE else max(session.ts, state.written_at)
    return [key for key, event in stored.items() if key.startswith(f"{EARLY}turn-") and event.ts > known_until]


def _kept(session: Conversation, state: State, stored: Stored) -> set[str]:
    """Work that has left the file was still done and paid for. And a hook reports a result before the file does."""
    kept = set(_early_turns(session, state, stored))
    for key, event in stored.items():
        if (given := session.events.get(key)) is not None:
            if "tool" in given and given["kind"] != "wait" and "duration" not in given and event.duration is not None:
                kept.add(key)
        elif not key.startswith(EARLY) and key.removeprefix("cline-stop-") not in session.keys:
            kept.add(key)
    return kept


def _with_context(events: list[RawEvent], state: State, identity: RawEvent) -> list[RawEvent]:
    cwd = state.text("cwd")
    context: RawEvent = {"source": SOURCE_NAME, "cwd": cwd or None, "facts": project_facts(cwd)}
    for index, event in enumerate(events):
        # Every prompt repeats the context, so that it survives when earlier events are forgotten.
        if index == 0 or event["kind"] == "prompt":
            event = merge(context | identity, event) | {"branch": branch_at(cwd, event["ts"] or 0) or None}
        if index == 0:
            event |= {"title": as_text(state.metadata.get("title")) or None, "model": state.text("model") or None}
            event["facts"]["process"] = state.living_process()
        is_result = "tool" in event and "duration" in event
        events[index] = merge(event, conversation.ranked(Rank.TRANSCRIPT_RESULT if is_result else Rank.TRANSCRIPT))
    # Cline renews its record of the branch at every turn, so the record is true only of the last.
    last_prompt = next((event for event in reversed(events) if event["kind"] == "prompt"), None)
    if last_prompt and (branch := as_text(as_object(state.metadata.get("git")).get("branch"))):
        last_prompt["branch"] = branch
    return events
