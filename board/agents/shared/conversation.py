"""Builds the events that both hooks and transcripts report, so that the two copies get matching ids and words."""

import hashlib

from board.model.context import COMPACTED, REWOUND
from board.model.event import Outcome, RawEvent, RawFacts
from board.model.long_text import LONG_TEXT_CHARS, STORED_CHARS, with_ends_masked
from board.model.masking import Masker
from board.model.revision import Rank
from board.model.text import single_spaced

JUST_AFTER = 0.001
"""Added to a time in seconds, so that an event sorts after another event of the same line."""

_BUILT_IN_MASKER = Masker()


def text_key(text: str) -> str:
    """Hashes the masked text, because the spool has already masked a hook's copy and the two hashes must match.

    Of a very long text only the ends count, as only they are stored.
    """
    masked = with_ends_masked(text, _BUILT_IN_MASKER)
    if len(masked) > LONG_TEXT_CHARS:
        masked = masked[:STORED_CHARS] + masked[-STORED_CHARS:]
    return hashlib.blake2b(single_spaced(masked).encode(), digest_size=6).hexdigest()


def prompt_stem(text: str) -> str:
    return f"prompt-{text_key(text)}"


def reply_stem(text: str) -> str:
    return f"reply-{text_key(text)}"


def turn_finished(turn: str = "") -> RawEvent:
    """`turn` is the agent's id for the turn. Without it, the caller must replace the event's id."""
    return {"id": f"idle-{turn}", "kind": "idle", "summary": "Finished its turn"}


def interrupted() -> RawEvent:
    return {"kind": "idle", "summary": "Interrupted", "facts": {"outcome": "interrupted"}}


def compacted(trigger: str) -> RawEvent:
    """A manual compaction leaves the session idle. An automatic compaction happens in the middle of a turn."""
    return {"kind": "session" if trigger == "manual" else "other", "summary": COMPACTED}


def rewound() -> RawEvent:
    return {"kind": "session", "summary": REWOUND}


def model_request() -> RawEvent:
    """Carries the usage of a request that produced no other event."""
    return {"kind": "usage", "summary": "Model request"}


def on_the_side(event: RawEvent) -> RawEvent:
    """Marks a request that was no part of the conversation, such as one for a title. It says nothing of the context."""
    return with_facts(event, {"usageOf": "side"})


def with_window(event: RawEvent, model: str | None, tokens: int) -> RawEvent:
    """Adds the context window that the agent gives the model, if both are known."""
    return with_facts(event, {"window": {"model": model, "tokens": tokens}}) if model and tokens else event


def wait_id(call_id: str) -> str:
    return f"wait-{call_id}"


def subagent_started(session: str, parent: str, ts: float, rank: Rank) -> RawEvent:
    return ranked(rank) | {"session": session, "id": "start", "ts": ts, "kind": "prompt", "parent": parent}


def subagent_ended(session: str, ts: float, rank: Rank) -> RawEvent:
    return ranked(rank) | {"session": session, "id": "end", "ts": ts, "kind": "end", "summary": "Finished"}


def with_outcome(end: RawEvent, outcome: Outcome) -> RawEvent:
    """A subagent's end that says how its work ended."""
    return with_facts(end, {"outcome": outcome}) | {
        "summary": "Finished" if outcome == "done" else outcome.capitalize()
    }


def ranked(rank: Rank, facts: RawFacts | None = None) -> RawEvent:
    """An event with only `facts`. When two copies of an event disagree, the copy of higher rank wins."""
    return {"facts": {**facts, "rank": int(rank)} if facts else {"rank": int(rank)}}


def as_copy(event: RawEvent) -> RawEvent:
    """Marks what a fork copied, so that its requests and commits count only for the original."""
    return with_facts(event, {"copied": True}) if "usage" in event or "cmd" in event else event


def with_facts(event: RawEvent, facts: RawFacts) -> RawEvent:
    return event | {"facts": {**event.get("facts", {}), **facts}}
