"""Reads one whole OpenCode session from its store, and gives its events."""

import functools
from collections.abc import Iterator
from pathlib import Path

from board.agents.opencode import database, installation, json_storage, prompts
from board.agents.opencode.events import Conversation, end_of
from board.agents.opencode.records import Message, StoredSession, event_id, row_id_of, time_of
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.project import branch_at, project_facts
from board.agents.shared.read_only import StoreReader
from board.agents.shared.snapshots import SessionRequest, Snapshot
from board.model.event import RawEvent
from board.model.identity import HEADLESS
from board.model.revision import Rank, merge


def read_session(request: SessionRequest, reader: StoreReader) -> Snapshot | None:
    """A database comes first, because the release that brought it left the JSON files behind."""
    stored = None
    if path := max(request.databases, key=request.databases.__getitem__, default=""):
        stored = reader.database(path, lambda connection: database.read_rows(connection, path, request.id))
    elif file := json_storage.info_file(request.files):
        stored, path = json_storage.read_files(file, reader), str(file.parents[2])
    if stored is None:
        return None
    # /undo deletes messages, but their work was done and paid for. The plugin may also be ahead of this read.
    rows = {row["id"] for message in stored.messages for row in (message.info, *message.parts)}
    kept = [stored_id for stored_id in request.stored if row_id_of(stored_id) not in rows]
    return Snapshot(_events(request, stored, Path(path)), kept=kept, skipped=stored.damage)


def _events(request: SessionRequest, stored: StoredSession, store: Path) -> list[RawEvent]:
    info, messages = stored.info, [message for message in stored.messages if message.created]
    if not messages:
        return []
    is_from_run = prompts.is_made_by_run(info)
    history = functools.cache(lambda: installation.prompt_history(store))

    def has_added_quotes(text: str) -> bool:
        """`opencode run` leaves no mark on a session that it continues or forks."""
        may_have = '"' in text and (is_from_run or prompts.is_one_argument(text))
        return may_have and not prompts.is_in_history(text, history() or [])

    session = Conversation(info, has_added_quotes)
    context = session.session_fields() | {"facts": project_facts(session.cwd)}
    if is_from_run and not session.is_subagent:
        context["agent"] = HEADLESS
    is_typed = not context.get("agent") and prompts.is_made_by_terminal(info, messages, history)

    events = [*_conversation_events(session, messages), *_undo(request, stored)]
    for index, event in enumerate(events):
        # Every prompt repeats the context, so that it survives when earlier events are forgotten.
        if index == 0 or event["kind"] == "prompt":
            event = merge(context, event) | {"branch": branch_at(session.cwd, event["ts"] or 0) or None}
        if index == 0:
            event |= {"title": session.title, "origin": "person" if is_typed else None}
        is_result = "tool" in event and "outcome" in event["facts"]
        events[index] = merge(event, conversation.ranked(Rank.TRANSCRIPT_RESULT if is_result else Rank.TRANSCRIPT))
    return events


def _conversation_events(session: Conversation, messages: list[Message]) -> Iterator[RawEvent]:
    by_id = {message.id: message for message in messages}
    replies = [message for message in messages if not message.is_user]
    answered = {as_text(reply.info.get("parentID")) for reply in replies if reply.parts_of("step-start")}
    asked: set[str | None] = set()
    may_repeat = False
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if message.is_user:
            prompt = session.prompt(message)
            # After a request was too large, OpenCode compacts the conversation and sends the prompt again.
            is_repeat = prompt and may_repeat and prompt["detail"] in asked
            if prompt and not is_repeat:
                asked.add(prompt["detail"])
                yield prompt
            elif not prompt and message.id in answered:
                yield from _note(message)
            may_repeat = False
            continue
        yield from session.step(message, is_over=message.completed is not None or message is not replies[-1])
        if end := session.ending(message, following):
            yield end
        elif message.is_summary and message.completed:
            parent = by_id.get(as_text(message.info.get("parentID")))
            cause = next(iter(parent.parts_of("compaction")), {}) if parent else {}
            may_repeat = bool(cause.get("overflow"))
            summary = "\n\n".join(as_text(part.get("text")) for part in message.parts_of("text"))
            compacted = conversation.compacted("auto" if cause.get("auto") else "manual")
            yield compacted | end_of(message) | {"detail": summary or None}


def _note(message: Message) -> Iterator[RawEvent]:
    """For words of OpenCode's own that set the model to work, such as the result of a background task."""
    if text := "\n\n".join(as_text(part.get("text")) for part in message.parts_of("text")).strip():
        yield {"id": event_id("note", message.id), "ts": message.created, "kind": "other", "detail": text}


def _undo(request: SessionRequest, stored: StoredSession) -> Iterator[RawEvent]:
    """The session names the message that /undo went back to, until the next prompt deletes that message."""
    if message_id := as_text(as_object(stored.info.get("revert")).get("messageID")):
        own_id = event_id("undo", message_id)
        ts = request.stored[own_id].ts if own_id in request.stored else time_of(stored.info, "updated")
        yield conversation.rewound() | {"id": own_id, "ts": ts}
