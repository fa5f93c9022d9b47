"""Reads the files that Claude Code keeps beside a transcript: subagents' records, and long tool results."""

import contextlib
import functools
import os
import re
import stat
from pathlib import Path

from board.agents.claude.messages import blocks
from board.agents.claude.tools import SUBAGENT_TOOLS, text_of
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading, whole_lines
from board.system.files import FileStamp, stamp_of

_MOST_OUTPUT_BYTES = 512 * 1024
_NOTICE_CHARS = 2000
_NOTICE_START_CHARS = 200
_SAVED_NOTICE = "<persisted-output>"
_OTHER_SAVED_NOTICE = "exceeds maximum allowed tokens. Output has been saved"
_SAVED_NAME = re.compile(r"tool-results[/\\]([\w.-]{1,200}\.(?:txt|json))")
_PLAIN_NAME = re.compile(r"[\w-]{1,200}")
_SUBAGENT_TOOL_NAME = re.compile(f'"name": ?"(?:{"|".join(SUBAGENT_TOOLS)})"'.encode())


def subagent_metadata(transcript: str) -> JSONObject:
    """Reads the `.meta.json` beside a subagent's transcript. Empty if there is none."""
    try:
        return as_object(decode(Path(transcript).with_suffix(".meta.json").read_bytes()))
    except (OSError, ValueError):
        return {}


def calling_subagent(transcript: str, metadata: JSONObject) -> str:
    """The id of the subagent that started this one. Empty if the main session did, or if the files do not tell."""
    call_id = as_text(metadata.get("toolUseId"))
    if (caller := as_text(metadata.get("parentAgentId"))) or not call_id or metadata.get("spawnDepth") == 1:
        return caller
    own = Path(transcript)
    callers = [path for path in own.parent.glob("agent-*.jsonl") if path != own and _made_call(str(path), call_id)]
    # A forked subagent starts with a copy of its caller's lines, so it may hold a call that it did not make.
    if len(callers) != 1 or _made_call(f"{_session_folder(transcript)}.jsonl", call_id):
        return ""
    return callers[0].stem.removeprefix("agent-")


def saved_output(transcript: str, call_id: str, structured: object, preview: str) -> str:
    """The whole of a result of which the transcript has only the start. Empty if there is no such file.

    A tool's output can imitate the notice and name any path. So at most a file name is taken from it, and that is
    looked for only in the session's own `tool-results` folder.
    """
    named = as_text(as_object(structured).get("persistedOutputPath"))
    start = preview[:_NOTICE_START_CHARS]
    if not (named or _SAVED_NOTICE in start or _OTHER_SAVED_NOTICE in start):
        return ""
    names = [f"{call_id}.txt", f"{call_id}.json"] if _PLAIN_NAME.fullmatch(call_id) else []
    for name in names + _SAVED_NAME.findall(named or preview[:_NOTICE_CHARS])[:1]:
        with contextlib.suppress(OSError):
            data = _read_saved(_session_folder(transcript), name)
            with contextlib.suppress(NotJSON):
                if name.endswith(".json"):
                    return text_of(decode(data))
            return data.decode(errors="replace")
    return ""


def _session_folder(transcript: str) -> Path:
    """The folder that is named after the main session. Its subagents' transcripts are one to three levels inside."""
    path = Path(transcript)
    above = path.parents[:3] if path.name.startswith("agent-") else ()
    return next((folder.parent for folder in above if folder.name == "subagents"), path.with_suffix(""))


def _read_saved(session_folder: Path, name: str) -> bytes:
    """Follows no link from the session's folder down. Of a huge file, only the two ends are read."""
    with contextlib.ExitStack() as stack:
        descriptor = None
        for part in (str(session_folder), "tool-results", name):
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        assert descriptor is not None
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        if status.st_size <= _MOST_OUTPUT_BYTES:
            return os.pread(descriptor, status.st_size, 0)
        # The join lies in the middle, which cleaning cuts and marks.
        half = _MOST_OUTPUT_BYTES // 2
        return os.pread(descriptor, half, 0) + "\n[…]\n".encode() + os.pread(descriptor, half, status.st_size - half)


def _made_call(transcript: str, call_id: str) -> bool:
    stamp = stamp_of(transcript)
    return stamp is not None and call_id in _subagent_calls(transcript, stamp)


@functools.lru_cache(maxsize=4096)
def _subagent_calls(transcript: str, _stamp: FileStamp) -> frozenset[str]:
    """The cache spares each of a session's subagents from reading all the others again."""
    call_ids: set[str] = set()
    with contextlib.suppress(OSError), reading(transcript) as (file, _):
        for line in whole_lines(file):
            if line.data and _SUBAGENT_TOOL_NAME.search(line.data):
                with contextlib.suppress(NotJSON):
                    record = as_object(decode(line.data))
                    content = as_object(record.get("message")).get("content")
                    found = blocks(content) if record.get("type") == "assistant" else []
                    call_ids.update(as_text(block.get("id")) for block in found if block.get("type") == "tool_use")
    return frozenset(call_ids)
