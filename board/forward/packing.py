"""Reads the lines that updates carry, and packs a batch. It needs only the log files, so any thread or process can."""

import contextlib
import gzip
import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from board.forward.numbers import line_in_numbers
from board.model.event import Event, without
from board.model.forwarding import MAX_LINE_BYTES, VERSION, Batch, Held, Share, Update
from board.model.jsontext import encode
from board.store.jsonl import MAX_LINE, FilePosition, LogChanged, reading
from board.store.log_lines import parse_line
from board.system.config import Masking

_NO_EVENT = Raw(b"null")
_RAW, _OBJECT = msgspec.json.Decoder(Raw), msgspec.json.Decoder(dict[str, object])
_LEFT_OUT = "[too long to forward]"
_BULKY_FIELDS = ("detail", "diff", "cmd", "extra")
_BULKY_FACTS = ("input", "files", "plan", "agentTotals", "linkedPullRequests")


class Lines(NamedTuple):
    """Some consecutive lines of a log."""

    path: str
    position: FilePosition
    """Shows whether the file is still the one that was meant."""
    ends: Sequence[int]
    """Where the first line starts, and where each line ends."""
    seqs: Sequence[int]
    """0 for each line that holds no event."""
    own_from: int
    """From this offset on, the lines are as the board wrote them: checked and masked."""

    @property
    def size(self) -> int:
        return self.ends[-1] - self.ends[0]


class Draft(NamedTuple):
    """An update whose lines are not read yet."""

    update: Update
    lines: Lines | None = None
    size: int = 0
    """About how many bytes it will take."""
    has_more: bool = False
    """Whether the receiver will still lack something of the session."""

    def is_all_in(self, held: Held | None) -> bool:
        """Whether a receiver that holds this has stored the whole update."""
        update, count = self.update, len(self.lines.seqs) if self.lines else 0
        return (
            held is not None
            and (held.generation, held.lines) == (update.generation, update.first_line - 1 + count)
            and (update.summary is None or held.summary_checksum == update.summary_checksum)
            and (update.requests is None or held.requests_checksum == update.requests.checksum)
        )


class Packer(NamedTuple):
    """What is the same for every batch to one receiver."""

    home: str
    host: str
    share: Share
    key: bytes
    masking: Masking
    longest_lines: dict[str, int]
    """Limits below the protocol's, for the sessions with a line that the receiver found too long."""

    def pack(self, drafts: Sequence[Draft]) -> tuple[bytes, list[str]]:
        """The request's body, and the ids of the sessions in it."""
        updates = self.updates(drafts)
        batch = Batch(VERSION, self.home, self.host, [Raw(encode(update)) for update in updates])
        return gzip.compress(encode(batch), compresslevel=1, mtime=0), [update.session for update in updates]

    def heartbeat(self) -> bytes:
        """A batch with no updates, before it is compressed."""
        return encode(Batch(VERSION, self.home, self.host))

    def updates(self, drafts: Sequence[Draft]) -> list[Update]:
        """A session whose log has since been replaced or deleted is left out."""
        updates = []
        for update, lines, *_ in drafts:
            with contextlib.suppress(OSError):
                updates.append(replace(update, lines=self._read(update.session, lines)) if lines else update)
        return updates

    def bytes_to_decode(self, drafts: Sequence[Draft]) -> int:
        """How much of the lines cannot be sent as it is. That part costs many times more."""
        return sum(
            lines.size if self.share == "numbers" else min(lines.size, max(0, lines.own_from - lines.ends[0]))
            for draft in drafts
            if (lines := draft.lines)
        )

    def _read(self, session_id: str, lines: Lines) -> list[Raw]:
        shared = []
        with reading(lines.path) as (file, stamp):
            if not lines.position.fits(file, stamp):
                raise LogChanged
            for seq, (start, end) in zip(lines.seqs, itertools.pairwise(lines.ends), strict=True):
                if seq and end - start <= MAX_LINE:
                    file.seek(start)
                    shared.append(self._shared(file.read(end - start), session_id, start >= lines.own_from))
                else:
                    shared.append(_NO_EVENT)
        return shared

    def _shared(self, data: bytes, session_id: str, is_own: bool) -> Raw:
        event: Event | None = None
        longest = self.longest_lines.get(session_id, MAX_LINE_BYTES)
        if is_own and len(data) <= longest:
            with contextlib.suppress(ValueError):  # another program may have written over it
                if self.share == "all":
                    return _RAW.decode(data)
                event = cast(Event, _OBJECT.decode(data))
        event = event or parse_line(data, session_id, self.masking.masker())[0]
        if event is None:
            return _NO_EVENT
        line = encode(event if self.share == "all" else line_in_numbers(event, self.key))
        if len(line) > longest and self.share == "all":
            line = encode(_shortened(event))
        return Raw(line) if len(line) <= longest else _NO_EVENT


def _shortened(event: Event) -> Event:
    short = without(event, _BULKY_FIELDS) | {"detail": _LEFT_OUT}
    if "facts" in event:
        short["facts"] = without(event["facts"], _BULKY_FACTS)
    return short
