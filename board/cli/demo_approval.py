"""Puts the sample's open permission request to the owner for real. No agent is behind it, and the reply says so."""

import asyncio
from collections.abc import Sequence

from board.daemon import Daemon
from board.model.cleaning import clean
from board.model.event import Event
from board.model.permission import Proposal


async def ask_the_owner(daemon: Daemon, sample: Sequence[Event]) -> None:
    answered = {(event["session"], event.get("id")) for event in sample if "duration" in event}
    waits = (event for event in sample if event["kind"] == "wait" and event.get("tool") == "Bash")
    wait = next(event for event in waits if (event["session"], event["id"]) not in answered)
    while not ((session := daemon.registry.opened(wait["session"])) and session.log.find(wait["id"])):
        await asyncio.sleep(0.1)
    proposal = Proposal("Bash", {}, command=wait["cmd"], folder=session.state.cwd or "")
    answer = await daemon.approvals.ask(session.id, wait["id"], proposal)
    if answer is None:
        return
    outcome, sequel = (
        ("unfinished", "run the command") if answer.is_allowed else ("denied", "read your reason, and go on without it")
    )
    ending: list[Event] = [
        {"id": wait["facts"]["call"], "facts": {"outcome": outcome}},
        {"kind": "message", "detail": f"This is a sample, so nothing ran. A real agent would now {sequel}."},
        {"kind": "idle", "summary": "Finished its turn"},
    ]
    daemon.ingest.post([clean(event | {"session": session.id}, daemon.registry.masker) for event in ending])
