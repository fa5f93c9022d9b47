"""An invented agent with three versions of its parser, and a way to follow it without a server.

The parsers have a module of their own because worker processes import them.
"""

import asyncio
import json
import os
import signal
from pathlib import Path

from board.agents.shared.transcripts import LineParser, Transcripts
from board.agents.spec import AgentSpec
from board.model.event_ids import transcript_id
from board.receivers.tail.receiver import TailReceiver


class First(LineParser):
    def feed(self, line):
        event = {"session": line["session"], "id": transcript_id(f"note-{line['text']}", line["ts"]), "ts": line["ts"]}
        return [event | {"kind": "prompt", "detail": line["text"], "facts": {"rank": 1}} | line.get("fields", {})]


class Mended(First):
    """Reads a line as its `mended` field says: with other fields, under another text, or as nothing."""

    def feed(self, line):
        if line.get("mended") == "nothing":
            return []
        mended = line.get("mended", {})
        return super().feed(line | mended | {"fields": line.get("fields", {}) | mended.get("fields", {})})


class Deadly(First):
    """A line with `kills` kills the process that reads it, that many times. The file `tally` counts them."""

    def feed(self, line):
        if "kills" in line and (tally := Path(line["tally"])).stat().st_size < line["kills"]:
            tally.write_text(tally.read_text() + ".")
            os.kill(os.getpid(), signal.SIGKILL)
        return super().feed(line)


def note(text, ts, session="s", **more):
    return {"session": session, "ts": ts, "text": text, **more}


def write_notes(*lines, name="s"):
    path = Path.home() / f"notes/{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def receiver_for(engine, parser=First, version=1):
    files = Transcripts(lambda: [Path.home() / "notes"], lambda line: "text" in line, parser)
    return TailReceiver(AgentSpec("notes", "Notes", files, parser_version=version), engine.parts, None)


async def catch_up(receiver):
    tasks = [asyncio.create_task(job()) for job in receiver.jobs()]
    try:
        async with asyncio.timeout(60):
            while not receiver.caught_up:
                await asyncio.sleep(0.01)
    finally:
        receiver.stop()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def follow(engine, parser=First, version=1):
    """One run of the daemon, until it has caught up and synced."""
    receiver = receiver_for(engine.restart(), parser, version)

    async def run():
        await catch_up(receiver)
        await engine.parts.syncer.sync()

    engine.run(run())
    return receiver
