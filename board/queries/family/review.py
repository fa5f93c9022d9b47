"""Sums up one family for a reviewer: what was asked, answered, changed and spent. Its logs must be loaded."""

import heapq
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from board.agents.catalog import agent_named
from board.model.event import Event, without
from board.model.event_codes import file_changes
from board.queries.family.commits import git_work
from board.queries.family.reader import SessionReader, event_at, incompleteness
from board.queries.family.timebar import timebar_of
from board.queries.results.families import Family
from board.queries.results.review import FileEdits, FileTotal, ModelTotal, Review
from board.queries.results.rows import SessionName
from board.queries.totals import request_totals
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import Tally
from board.store.spans import Spans, all_spans_of
from board.store.timeline import Timeline
from board.system.time_slice import in_slices

_MAX_FILES = 100
_MAX_EDITS = 20
_MAX_SUITES = 8
_SHELL_SAFE_ID = re.compile(r"\w[\w.:-]*")


async def review(members: Sequence[SessionReader], family: Family, parent: SessionName | None, now: float) -> Review:
    """`family` describes the same members, as the overview does."""
    root, by_id = members[0], {member.id: member for member in members}
    entries = (root.state.first_prompt, root.state.last_prompt, root.state.answer)
    incomplete = incompleteness(members)
    seqs = [entry.seq if entry and not incomplete else 0 for entry in entries]
    first_prompt, last_prompt, answer = map((await root.read_available(seqs)).get, seqs)
    suites = [
        (suite, await event_at(by_id[suite.session_id], suite.seq) if suite.session_id in by_id else None)
        for suite in (family.tests.suites[:_MAX_SUITES] if family.tests else ())
    ]
    timelines = {member: member.timeline() async for member in in_slices(members)}
    spans = {one: await all_spans_of(timelines[one], one.status(), now) async for one in in_slices(members)}
    files = [] if incomplete else _file_totals(timelines)
    most_changed = heapq.nlargest(_MAX_FILES, files, key=lambda file: file.added + file.removed)
    return Review(
        family=family,
        parent=parent,
        first_seq=first_prompt["seq"] if first_prompt else next(iter(timelines[root].order), None),
        first_prompt=first_prompt,
        last_prompt=last_prompt,
        answer=answer,
        suites=suites,
        resume_command=_resume_command(root),
        files=sorted(most_changed, key=lambda file: file.path),
        more_files=len(files) - len(most_changed),
        git=git_work(members),
        worked=spans[root].worked,
        waited=sum(member_spans.waited for member_spans in spans.values()),
        models=_model_totals(spans),
        timebar=timebar_of(root, timelines, spans),
        incomplete=incomplete,
        is_numbers_only=root.info.forwarded is not None and root.info.forwarded.share == "numbers",
    )


async def file_edits(members: Sequence[SessionReader], path: str) -> FileEdits:
    candidates: list[tuple[float, int, SessionReader]] = []
    count = 0
    for member in members:
        timeline = member.timeline()
        if file := timeline.event_index.files.get(path):
            count += len(set(file.seqs))
            candidates += [(timeline.times[seq], seq, member) for seq in set(file.seqs[-_MAX_EDITS:])]
    latest = sorted(candidates, key=lambda candidate: candidate[:2])[-_MAX_EDITS:]
    edits = [(one.info.name, _edit_of(path, event)) for _, seq, one in latest if (event := await event_at(one, seq))]
    return FileEdits(edits, count - len(edits))


def _edit_of(path: str, event: Event) -> Event:
    """The event as an edit of this file alone, although it may have changed several."""
    diffs = [change["diff"] for change in file_changes(event) if change["path"] == path and "diff" in change]
    edit = without(event, ["diff"]) | {"file": path}
    return edit | {"diff": "\n".join(diffs)} if diffs else edit


def _resume_command(session: SessionReader) -> str | None:
    """A session that has an owner ran on another machine, where it has another id."""
    spec = agent_named(session.state.source)
    command, folder = spec and spec.resume_command, session.state.cwd
    if command is None or session.state.parent or session.info.owner or not _SHELL_SAFE_ID.fullmatch(session.id):
        return None
    if folder and folder.isprintable() and not folder.startswith("-"):
        return f"cd {shlex.quote(folder)} && {command} {session.id}"
    return f"{command} {session.id}"


def _file_totals(timelines: dict[SessionReader, Timeline]) -> list[FileTotal]:
    totals: dict[str, FileTotal] = {}
    for timeline in timelines.values():
        for path, file in timeline.event_index.files.items():
            _, added, removed, edits, version = totals.get(path) or (path, 0, 0, 0, 0)
            version += timeline.versions(file.seqs[-1])[-1]
            totals[path] = FileTotal(path, added + file.added, removed + file.removed, edits + len(file.seqs), version)
    return list(totals.values())


def _model_totals(spans: dict[SessionReader, Spans]) -> dict[str, ModelTotal]:
    """A member's working time all goes to the model that answered most of its requests."""
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    seconds: defaultdict[str, float] = defaultdict(float)
    for member, member_spans in spans.items():
        used, named = member.usage(), member.info.model
        for model, tally in used.items():
            tallies[model] = tallies[model].plus(tally)
        if named or used:
            main_model = max(used, key=lambda model: used[model].requests, default=named) or UNKNOWN_MODEL
            tallies.setdefault(main_model, Tally())
            seconds[main_model] += member_spans.worked
    return {model: ModelTotal(request_totals(tally), seconds[model]) for model, tally in tallies.items()}
