"""Sums up one family for a reviewer: what was asked, answered, changed and spent. Its logs must be loaded."""

import heapq
import re
import shlex
from collections import defaultdict

from board.agents.catalog import agent_named
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event, without
from board.model.event_codes import file_changes
from board.queries.local.attention import FamilyStatus
from board.queries.local.rows import name_of
from board.queries.local.timebar import timebar_of
from board.queries.local.timelines import event_at, loaded_timeline
from board.queries.local.usage import request_totals
from board.queries.results.commits import GitWork
from board.queries.results.families import Family
from board.queries.results.review import FileEdits, FileTotal, ModelTotal, Review
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import Tally
from board.store.spans import Spans, spans_of
from board.store.timeline import Timeline

_MAX_FILES = 100
_MAX_EDITS = 20
_MAX_SUITES = 8
_SHELL_SAFE_ID = re.compile(r"\w[\w.:-]*")


def review(registry: Registry, status: FamilyStatus, family: Family, git: GitWork) -> Review:
    root, now = status.root, registry.clock()
    timelines = {member: loaded_timeline(registry, member) for member in status.statuses}
    spans = {member: spans_of(timelines[member], status.statuses[member], now) for member in timelines}
    first_prompt, last_prompt, answer = (
        event_at(registry, root, entry.seq if entry else None)
        for entry in (root.state.first_prompt, root.state.last_prompt, root.state.answer)
    )
    suites = family.tests.suites[:_MAX_SUITES] if family.tests else ()
    members = {member.id: member for member in timelines}
    parent = registry.get(root.parent) if root.parent else None
    files = _file_totals(timelines)
    most_changed = heapq.nlargest(_MAX_FILES, files, key=lambda file: file.added + file.removed)
    return Review(
        family=family,
        parent=name_of(registry, parent) if parent else None,
        first_seq=first_prompt["seq"] if first_prompt else next(iter(timelines[root].order), None),
        first_prompt=first_prompt,
        last_prompt=last_prompt,
        answer=answer,
        suites=[(suite, event_at(registry, members[suite.session_id], suite.seq)) for suite in suites],
        resume_command=_resume_command(root),
        files=sorted(most_changed, key=lambda file: file.path),
        more_files=len(files) - len(most_changed),
        git=git,
        worked=spans[root].worked,
        waited=sum(member_spans.waited for member_spans in spans.values()),
        models=_model_totals(registry, spans),
        timebar=timebar_of(registry, root, timelines, spans),
    )


def file_edits(registry: Registry, root: Session, path: str) -> FileEdits:
    candidates: list[tuple[float, int, Session]] = []
    count = 0
    for member in (root, *registry.descendants(root)):
        timeline = loaded_timeline(registry, member)
        if file := timeline.event_index.files.get(path):
            count += len(set(file.seqs))
            candidates += [(timeline.times[seq], seq, member) for seq in set(file.seqs[-_MAX_EDITS:])]
    latest = sorted(candidates, key=lambda candidate: candidate[:2])[-_MAX_EDITS:]
    edits = [
        (name_of(registry, one), _edit_of(path, event))
        for _, seq, one in latest
        if (event := event_at(registry, one, seq))
    ]
    return FileEdits(edits, count - len(edits))


def _edit_of(path: str, event: Event) -> Event:
    """The event as an edit of this file alone, although it may have changed several."""
    diffs = [change["diff"] for change in file_changes(event) if change["path"] == path and "diff" in change]
    edit = without(event, ["diff"]) | {"file": path}
    return edit | {"diff": "\n".join(diffs)} if diffs else edit


def _resume_command(session: Session) -> str | None:
    spec = agent_named(session.state.source)
    command, folder = spec and spec.resume_command, session.state.cwd
    if command is None or session.parent or not _SHELL_SAFE_ID.fullmatch(session.id):
        return None
    if folder and folder.isprintable() and not folder.startswith("-"):
        return f"cd {shlex.quote(folder)} && {command} {session.id}"
    return f"{command} {session.id}"


def _file_totals(timelines: dict[Session, Timeline]) -> list[FileTotal]:
    totals: dict[str, FileTotal] = {}
    for timeline in timelines.values():
        for path, file in timeline.event_index.files.items():
            _, added, removed, edits, version = totals.get(path) or (path, 0, 0, 0, 0)
            version += timeline.versions(file.seqs[-1])[-1]
            totals[path] = FileTotal(path, added + file.added, removed + file.removed, edits + len(file.seqs), version)
    return list(totals.values())


def _model_totals(registry: Registry, spans: dict[Session, Spans]) -> dict[str, ModelTotal]:
    """A member's working time all goes to the model that answered most of its requests."""
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    seconds: defaultdict[str, float] = defaultdict(float)
    for member, member_spans in spans.items():
        used = registry.ledger.by_model(member.id)
        for model, tally in used.items():
            tallies[model] = tallies[model].plus(tally)
        if member.model or used:
            main_model = max(used, key=lambda model: used[model].requests, default=member.model) or UNKNOWN_MODEL
            tallies.setdefault(main_model, Tally())
            seconds[main_model] += member_spans.worked
    return {model: ModelTotal(request_totals(tally), seconds[model]) for model, tally in tallies.items()}
