"""What a reviewer asks first of a session and its subagents: what was asked, answered, changed and spent."""

import heapq
import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.store.ledger import UNKNOWN_MODEL, Tally
from board.store.spans import spans_of
from board.store.timeline import Timeline
from board.web.pages.cards import Card, event_at
from board.web.pages.timebar import Axis, lane_of

_MOST_LANES = 60
_MOST_FILES = 100
_MOST_DIFFS = 20
_PLAIN_ID = re.compile(r"\w[\w.:-]*")
_RESUME = {
    "claude": "claude --resume",
    "codex": "codex resume",
    "gemini": "gemini --resume",
    "hermes": "hermes --resume",
}


@dataclass
class FileTotal:
    path: str
    added: int = 0
    removed: int = 0
    edits: int = 0
    lines: int = 0
    """Differs whenever its diffs might."""


@dataclass
class ModelTotal:
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0


class Review:
    def __init__(self, registry: Registry, card: Card) -> None:
        session, now = card.family.root, registry.clock()
        timelines = {member: _timeline(registry, member) for member in card.family.states}
        spans = {member: spans_of(timelines[member], state, now) for member, state in card.family.states.items()}

        self.asked, self.last_asked, self.answer = (
            event_at(registry, session, entry.seq if entry else None)
            for entry in (session.state.first_prompt, session.state.last_prompt, session.state.answer)
        )
        verdict = card.verdict
        tested = registry.get(verdict.session_id) if verdict and verdict.session_id else None
        self.test = event_at(registry, tested, verdict.seq) if verdict and tested else None
        self.resume = resume_command(session)
        self.files, self.more_files = _files(timelines)
        self.worked = spans[session].worked
        self.waited = sum(member.waited for member in spans.values())

        self.models: defaultdict[str, ModelTotal] = defaultdict(ModelTotal)
        for member, its in spans.items():
            tallies = registry.ledger.by_model(member.id)
            for model, tally in tallies.items():
                self.models[model].tally = self.models[model].tally.plus(tally)
            if member.model or tallies:
                busiest = max(tallies, key=lambda model: tallies[model].requests, default=member.model)
                self.models[busiest or UNKNOWN_MODEL].seconds += its.worked

        active = sorted((member for member in spans if spans[member].turns), key=lambda member: spans[member].turns[0])
        subagents = [member for member in active if member is not session]
        drawn = [member for member in active if member is session] + subagents[-_MOST_LANES:]
        self.more_lanes = len(active) - len(drawn)
        self.axis = axis = Axis(turn for member in drawn for turn in spans[member].turns) if drawn else None
        self.lanes = [lane_of(card.members[one], timelines[one], spans[one], axis) for one in drawn] if axis else []


def resume_command(session: Session) -> str | None:
    command, folder = _RESUME.get(session.state.source), session.state.cwd
    if command is None or session.parent or not _PLAIN_ID.fullmatch(session.id):
        return None
    can_enter = folder and folder.isprintable() and not folder.startswith("-")
    return (f"cd {shlex.quote(folder)} && " if can_enter else "") + f"{command} {session.id}"


def edits_of(registry: Registry, root: Session, path: str) -> tuple[list[tuple[Session, Event]], int]:
    """The family's latest edits of one file, oldest first, and how many came before them."""
    places: list[tuple[float, int, Session]] = []
    total = 0
    for member in (root, *registry.descendants(root)):
        timeline = _timeline(registry, member)
        if file := timeline.event_index.files.get(path):
            total += len(file.seqs)
            places += [(timeline.times[seq], seq, member) for seq in file.seqs[-_MOST_DIFFS:]]
    latest = sorted(places, key=lambda place: place[:2])[-_MOST_DIFFS:]
    edits = [(member, event) for _, seq, member in latest if (event := event_at(registry, member, seq))]
    return edits, total - len(edits)


def _timeline(registry: Registry, session: Session) -> Timeline:
    return session.log.timeline() if registry.opened(session.id) else Timeline()


def _files(timelines: dict[Session, Timeline]) -> tuple[list[FileTotal], int]:
    """The most changed, by path, and how many more there are."""
    totals: dict[str, FileTotal] = {}
    for timeline in timelines.values():
        for path, file in timeline.event_index.files.items():
            total = totals.get(path) or totals.setdefault(path, FileTotal(path))
            total.added += file.added
            total.removed += file.removed
            total.edits += len(file.seqs)
            total.lines += timeline.versions(file.seqs[-1])[-1]
    largest = heapq.nlargest(_MOST_FILES, totals.values(), key=lambda total: total.added + total.removed)
    return sorted(largest, key=lambda total: total.path), len(totals) - len(largest)
