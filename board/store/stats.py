"""A session's statistics. They are computed from the timeline's index, and are small enough to keep in memory."""

import heapq
import math
import zlib
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

from board.model.commands.effects import placed_in
from board.model.commands.writes import is_scratch
from board.model.commits import GitResult
from board.model.event_codes import KINDS, TOOK_EFFECT, Result, code_filter, result_in
from board.model.state import PASSIVE, TURN_EDGES
from board.model.status import StatusInfo
from board.model.suites import Moment, TimedRun, runs_that_matter
from board.store.active_periods import active_periods
from board.store.ledger import slot_of
from board.store.spans import spans_of
from board.store.timeline import Timeline

SPARKLINE_MINUTES = 20

_RECENT_FILES = 12
_CALLS_LOOKED_AT = 100
_EDITS = code_filter(["edit"], TOOK_EFFECT)
_WAITS = code_filter(["wait"])
_PROMPTS = code_filter(["prompt"])
_WORK = code_filter(set(KINDS) - PASSIVE - {"session", "end"})
_IN_TURN = code_filter(set(KINDS) - PASSIVE - {"session", "end", "idle", "other"})
_EDGES = code_filter(TURN_EDGES)
_decode_files = msgspec.msgpack.Decoder(tuple[tuple[float, str], ...]).decode
_decode_runs = msgspec.msgpack.Decoder(tuple[TimedRun, ...]).decode


class TestEvidence(NamedTuple):
    """What a verdict on tests needs to know of one session."""

    runs: tuple[TimedRun, ...] = ()
    last_edit: Moment | None = None


class SessionStats(msgspec.Struct, array_like=True, gc=False):
    """What a row shows beside `SessionState`: changed files, runs of tests, and activity over time."""

    files: int = 0
    added: int = 0
    removed: int = 0
    last_edit: Moment | None = None
    """The latest edit, or shell command that wrote a file of the project."""
    last_file_edit: Moment | None = None
    """The same, without shell commands."""
    git: tuple[tuple[Moment, GitResult], ...] = ()
    """Every commit and pull request, and the last call that may have committed."""
    worked_at: float | None = None
    """The time of the last event other than a session's start or end, or usage."""
    turn: int | None = None
    """The seq of the event that began the latest turn. It distinguishes one finished turn from the next."""
    failing: tuple[int, str] | None = None
    """The longest current run of failures of one call since the last prompt: its length, and the call's name."""
    events_per_minute: bytes = b""
    """Events in each minute, up to the one that holds the last event."""
    waits: tuple[tuple[int, float], ...] = ()
    """For each of the ledger's slots, the total seconds of the answered waits that began in it."""
    active_periods: bytes = b""
    packed_file_hashes: bytes = b""
    packed_name_hashes: bytes = b""
    packed_recent_files: bytes = b""
    packed_test_runs: bytes = b""
    """As objects, these four lists would be most of a session's memory, and they are seldom read."""

    @property
    def file_hashes(self) -> Sequence[int]:
        """Hashes of the changed paths, so that a file that a session and its subagent both changed is counted once."""
        return array("I", self.packed_file_hashes)

    @property
    def name_hashes(self) -> Sequence[int]:
        """Hashes of the names of the files that edits and commands changed, for finding the sessions that did so."""
        return array("I", self.packed_name_hashes)

    @property
    def recent_files(self) -> tuple[tuple[float, str], ...]:
        return _decode_files(zlib.decompress(self.packed_recent_files)) if self.packed_recent_files else ()

    @property
    def test_runs(self) -> tuple[TimedRun, ...]:
        """The runs that can still decide a verdict."""
        return _decode_runs(zlib.decompress(self.packed_test_runs)) if self.packed_test_runs else ()

    @property
    def tests(self) -> TestEvidence:
        return TestEvidence(self.test_runs, self.last_edit)


def compute_stats(timeline: Timeline, folder: str) -> SessionStats:
    """`folder` is the session's, where a command ran unless its event names another."""
    if not timeline.order:
        return SessionStats()
    event_index, order, times = timeline.event_index, timeline.order, timeline.times
    files = event_index.files
    work, prompt = timeline.last(_WORK), timeline.last(_PROMPTS)
    edge = timeline.last(_EDGES, before=timeline.last(_IN_TURN) or 0)
    minute = int(times[order[-1]] // 60) + 1
    minutes = [timeline.position_at(60 * (minute - ago)) for ago in range(SPARKLINE_MINUTES, -1, -1)]
    runs = _runs(timeline, folder)
    recent_files = heapq.nlargest(_RECENT_FILES, [(times[file.seqs[-1]], path) for path, file in files.items()])
    edit, file_edit = last_edits(timeline, {folder, *(timed.run.folder for timed in runs)})
    return SessionStats(
        files=len(files),
        added=sum(file.added for file in files.values()),
        removed=sum(file.removed for file in files.values()),
        last_edit=edit,
        last_file_edit=file_edit,
        git=tuple(
            (moment, result)
            for result, moments in event_index.git.items()
            for moment in (moments[-1:] if result.kind == "unknown" else moments)
        ),
        worked_at=None if work is None else times[order[work]],
        turn=None if edge is None else order[edge],
        failing=_longest_failing(timeline, max(prompt or 0, len(order) - _CALLS_LOOKED_AT)),
        events_per_minute=bytes(min(255, end - start) for start, end in pairwise(minutes)),
        waits=_waits(timeline),
        active_periods=active_periods(timeline),
        packed_file_hashes=_packed_hashes(zlib.crc32(path.encode()) for path in files),
        packed_name_hashes=_packed_hashes(map(name_hash, (*files, *event_index.shell_writes))),
        packed_recent_files=_packed(recent_files),
        packed_test_runs=_packed(runs),
    )


def _packed_hashes(hashes: Iterable[int]) -> bytes:
    return array("I", sorted(set(hashes))).tobytes()


def _packed(items: Sequence[object]) -> bytes:
    """The items repeat their folders, so they compress to about a third."""
    return zlib.compress(msgspec.msgpack.encode(items), 1) if items else b""


def evidence_before(timeline: Timeline, folder: str, until: float) -> TestEvidence:
    """`SessionStats.tests`, as it stood just before a time."""
    runs = _runs(timeline, folder, until)
    return TestEvidence(runs, last_edits(timeline, {folder, *(timed.run.folder for timed in runs)}, until)[0])


def _runs(timeline: Timeline, folder: str, until: float = math.inf) -> tuple[TimedRun, ...]:
    return runs_that_matter(
        TimedRun(moments[earlier - 1], placed_in(folder, run))
        for run, moments in timeline.event_index.runs.items()
        if (earlier := bisect_left(moments, Moment(until, 0)))
    )


def name_hash(path: str) -> int:
    return zlib.crc32(path.rpartition("/")[2].encode(errors="replace"))


def _waits(timeline: Timeline) -> tuple[tuple[int, float], ...]:
    waited: defaultdict[int, float] = defaultdict(float)
    if timeline.last(_WAITS) is not None:
        for wait in spans_of(timeline, StatusInfo("ended", 0), 0).waits:
            waited[slot_of(wait.start)] += wait.end - wait.start
    return tuple((slot, seconds) for slot, seconds in waited.items() if seconds)


def last_edits(
    timeline: Timeline, project_folders: set[str], until: float = math.inf
) -> tuple[Moment | None, Moment | None]:
    """`SessionStats.last_edit` and `last_file_edit`, as they stood just before a time."""
    file_edit = _last_file_edit(timeline, project_folders, until)
    writes = [
        moments[earlier - 1]
        for path, moments in timeline.event_index.shell_writes.items()
        if not is_scratch(path, project_folders) and (earlier := bisect_left(moments, Moment(until, 0)))
    ]
    return max(filter(None, (file_edit, *writes)), default=None), file_edit


def _last_file_edit(timeline: Timeline, project_folders: set[str], until: float) -> Moment | None:
    files = timeline.event_index.files
    # An edit need not name a file, so this goes back through the edits and passes over those of scratch files alone.
    scratch = {path for path in files if is_scratch(path, project_folders)}
    passed_over = {seq for path in scratch for seq in files[path].seqs}
    if passed_over:
        passed_over -= {seq for path, file in files.items() if path not in scratch for seq in file.seqs}
    position = timeline.last(_EDITS, before=timeline.position_at(until))
    while position is not None and timeline.order[position] in passed_over:
        position = timeline.last(_EDITS, before=position)
    if position is None:
        return None
    seq = timeline.order[position]
    return Moment(timeline.times[seq], seq)


def _longest_failing(timeline: Timeline, start: int) -> tuple[int, str] | None:
    event_index = timeline.event_index
    if not event_index.failed_calls:
        return None
    failures: Counter[int] = Counter()
    for call, code in zip(event_index.calls[start:], event_index.codes[start:], strict=True):
        if call in event_index.failed_calls:
            failures[call] = failures[call] + 1 if result_in(code) is Result.FAILED else 0
    return max(((count, event_index.failed_calls[call]) for call, count in failures.items() if count), default=None)
