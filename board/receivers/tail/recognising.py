"""Tells which agent wrote a transcript, from its first lines."""

import itertools
from collections.abc import Sequence

from board.agents.shared.json_values import as_object
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec
from board.model.jsontext import NotJSON, decode
from board.receivers.tail.packing import unpacked
from board.store.jsonl import whole_lines

_MOST_LINES = 500


def format_of(path: str, agents: Sequence[AgentSpec]) -> Transcripts | None:
    """May raise OSError."""
    with unpacked(path) as (file, _):
        for line in itertools.islice(whole_lines(file), _MOST_LINES):
            try:
                value = as_object(decode(line.data or b""))
            except NotJSON:
                continue
            for agent in agents:
                if isinstance(agent.files, Transcripts) and agent.files.recognises(value):
                    return agent.files
    return None
