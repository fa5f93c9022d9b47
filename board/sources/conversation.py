"""The events that every CLI's hooks and transcripts both report, built in one place so that their ids meet."""

from board.core.event import Event
from board.sources.source import Rank, text_key

JUST_AFTER = 0.001


def prompt_stem(text: str) -> str:
    return f"prompt-{text_key(text)}"


def reply_stem(text: str) -> str:
    return f"reply-{text_key(text)}"


def turn_finished(turn: str) -> Event:
    return {"id": f"idle-{turn}", "kind": "idle", "summary": "Finished its turn"}


def interrupted() -> Event:
    return {"kind": "idle", "summary": "Interrupted", "facts": {"outcome": "interrupted"}}


def compacted(trigger: str) -> Event:
    """Asked for, it leaves the session at rest. By itself, it comes in the middle of a turn."""
    return {"kind": "session" if trigger == "manual" else "other", "summary": "Compacted the conversation"}


def rewound() -> Event:
    return {"kind": "session", "summary": "Went back to an earlier point"}


def model_request() -> Event:
    """Carries the usage of a request that left nothing else to show."""
    return {"kind": "usage", "summary": "Model request"}


def wait_id(call_id: str) -> str:
    return f"wait-{call_id}"


def subagent_started(session: str, parent: str, ts: float, rank: Rank) -> Event:
    return {"session": session, "id": "start", "ts": ts, "kind": "prompt", "parent": parent} | ranked(rank)


def subagent_ended(session: str, ts: float, rank: Rank) -> Event:
    return {"session": session, "id": "end", "ts": ts, "kind": "end", "summary": "Finished"} | ranked(rank)


def ranked(rank: Rank, **facts: object) -> Event:
    return {"facts": facts | {"rank": int(rank)}}
