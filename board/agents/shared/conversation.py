"""The events that every CLI's hooks and transcripts both report, built in one place so that their ids meet."""

import hashlib

from board.model.event import RawEvent
from board.model.masking import Masker
from board.model.revision import Rank

JUST_AFTER = 0.001

_built_in_mask = Masker().text


def text_key(text: str) -> str:
    """The same for a hook's and a transcript's copy of a text, though the spool has masked one of them."""
    return hashlib.blake2b(" ".join(_built_in_mask(text).split()).encode(), digest_size=6).hexdigest()


def prompt_stem(text: str) -> str:
    return f"prompt-{text_key(text)}"


def reply_stem(text: str) -> str:
    return f"reply-{text_key(text)}"


def turn_finished(turn: str) -> RawEvent:
    return {"id": f"idle-{turn}", "kind": "idle", "summary": "Finished its turn"}


def interrupted() -> RawEvent:
    return {"kind": "idle", "summary": "Interrupted", "facts": {"outcome": "interrupted"}}


def compacted(trigger: str) -> RawEvent:
    """Asked for, it leaves the session at rest. By itself, it comes in the middle of a turn."""
    return {"kind": "session" if trigger == "manual" else "other", "summary": "Compacted the conversation"}


def rewound() -> RawEvent:
    return {"kind": "session", "summary": "Went back to an earlier point"}


def model_request() -> RawEvent:
    """Carries the usage of a request that left nothing else to show."""
    return {"kind": "usage", "summary": "Model request"}


def wait_id(call_id: str) -> str:
    return f"wait-{call_id}"


def subagent_started(session: str, parent: str, ts: float, rank: Rank) -> RawEvent:
    return {"session": session, "id": "start", "ts": ts, "kind": "prompt", "parent": parent} | ranked(rank)


def subagent_ended(session: str, ts: float, rank: Rank) -> RawEvent:
    return {"session": session, "id": "end", "ts": ts, "kind": "end", "summary": "Finished"} | ranked(rank)


def ranked(rank: Rank, **facts: object) -> RawEvent:
    return {"facts": facts | {"rank": int(rank)}}
