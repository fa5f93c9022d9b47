"""Finds the sessions that changed a file, or are about to.

Each session's statistics have a hash of every file name that it changed. Only the sessions with the right hash are
opened, and their cached timelines say what they did. No event is read, except the open calls of live sessions.
"""

import asyncio
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from board.client.processes import pid_namespace
from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.event_codes import TOOK_EFFECT, file_changes, result_in
from board.queries.local.reader import event_at, loaded_timeline
from board.queries.local.rows import Rows
from board.queries.local.same_file import SameFile, SessionPath
from board.queries.results.files import FileActivity, FileEditor, OpenEdit, Place
from board.store.stats import name_hash

_SEQS_LISTED = 3
_MOST_OPEN_CALLS = 50


@dataclass
class _Work:
    """What one session did to one path. An edit or a command is its time and its seq."""

    edits: set[tuple[float, int]] = field(default_factory=set)
    commands: set[tuple[float, int]] = field(default_factory=set)
    added: int = 0
    removed: int = 0
    open: OpenEdit | None = None

    def add(self, other: "_Work") -> None:
        self.edits |= other.edits
        self.commands |= other.commands
        self.added += other.added
        self.removed += other.removed
        self.open = self.open or other.open


class FileEditors:
    """Answers `Queries.file_activity`."""

    def __init__(self, registry: Registry, loader: Loader, rows: Rows) -> None:
        self._registry = registry
        self._loader = loader
        self._rows = rows

    async def activity(self, path: str, limit: int, offset: int) -> FileActivity:
        file = await asyncio.to_thread(SameFile, path)
        hashes = set(map(name_hash, file.names))

        def has_the_name(session: Session) -> bool:
            return not hashes.isdisjoint(session.log.stats.name_hashes)

        live = {session: self._registry.status_of(session).status for session in self._registry.live()}
        # A subagent that is idle has finished, and will not edit again.
        live = {session: status for session, status in live.items() if status != "idle" or not session.parent}
        earlier = [session async for session in self._registry.newest_first_in_slices() if has_the_name(session)]
        editors = []
        for session, status in live.items():
            if has_the_name(session) or session.state.open_calls or status == "waiting":
                editors += await self._editors(session, file, is_live=True)
        editors.sort(key=lambda one: (one["place"] != "same", not one["open"], one["session"]["status"] == "idle"))
        for session in earlier:
            if len(editors) > offset + limit:
                break
            if session not in live:
                editors += await self._editors(session, file, is_live=False)
        return FileActivity(editors[offset : offset + limit], len(editors) > offset + limit)

    async def _editors(self, session: Session, file: SameFile, *, is_live: bool) -> list[FileEditor]:
        """One entry for each place in which the session has worked on the file."""
        await self._loader.load([session.id])
        work = self._work_by_path(session, file.names, is_live)
        state = session.state
        stored = [SessionPath(path, session.host, state.cwd, state.repository) for path in work]
        places = await asyncio.to_thread(lambda: [file.place_of(one) for one in stored])
        by_place: dict[Place, str] = {}
        for path, place in zip(work, places, strict=True):
            if place and by_place.setdefault(place, path) != path:
                work[by_place[place]].add(work[path])
        if self._registry.get(session.id) is not session:
            return []
        return [self._editor(session, path, place, work[path], is_live) for place, path in by_place.items()]

    def _work_by_path(self, session: Session, names: set[str], is_live: bool) -> dict[str, _Work]:
        """The work on the files that have one of the names. A relative path in an unknown folder is left out."""
        work: defaultdict[str, _Work] = defaultdict(_Work)

        def add(stored: str, more: _Work) -> None:
            path = posixpath.normpath(posixpath.join(session.state.cwd or "", stored))
            if path.startswith("/"):
                work[path].add(more)

        timeline = loaded_timeline(self._registry, session)
        index = timeline.event_index
        for path, changed in index.files.items():
            if posixpath.basename(path) in names:
                edits = {(timeline.times[seq], seq) for seq in changed.seqs}
                add(path, _Work(edits=edits, added=changed.added, removed=changed.removed))
        for path, moments in index.shell_writes.items():
            if posixpath.basename(path) in names:
                results = {(one.ts, one.seq): result_in(index.codes[timeline.position(one.seq)]) for one in moments}
                if commands := {moment for moment, result in results.items() if result in TOOK_EFFECT}:
                    add(path, _Work(commands=commands))
        for event, edit in self._open_edits(session) if is_live else ():
            for change in file_changes(event):
                if posixpath.basename(change["path"]) in names:
                    add(change["path"], _Work(open=edit))
        return work

    def _open_edits(self, session: Session) -> list[tuple[Event, OpenEdit]]:
        """The edits of this turn that have no result. The one that waits for permission comes first."""
        state, status = session.state, self._registry.status_of(session)
        calls = {
            call_id: event
            for call_id, call in list(state.open_calls.items())[-_MOST_OPEN_CALLS:]
            if call.ts >= (state.turn_at or 0) and (event := event_at(self._registry, session, call.seq))
        }
        found: list[tuple[Event, OpenEdit]] = []
        wait = state.wait
        # A session may also be waiting on the word of its process alone, long after its last stored wait.
        if wait and status.status == "waiting" and (session.questions or status.since == wait.ts):
            asked = calls.get(wait.value["call"] or "") or event_at(self._registry, session, wait.seq)
            if asked and _is_edit(asked):
                found.append((asked, {"state": "waiting", "ts": wait.ts, "seq": wait.seq}))
        elif status.status == "waiting" and len(calls) == 1:
            edits = filter(_is_edit, calls.values())
            found += [(event, {"state": "waiting", "ts": status.since, "seq": event["seq"]}) for event in edits]
        for event in filter(_is_edit, calls.values()):
            found.append((event, {"state": "pending", "ts": event["ts"], "seq": event["seq"]}))
        return found

    def _editor(self, session: Session, path: str, place: Place, work: _Work, is_live: bool) -> FileEditor:
        moments = sorted(work.edits | work.commands)
        return {
            "session": self._rows.row(session),
            "path": path,
            "place": place,
            "live": is_live,
            "open": work.open,
            "edits": len(work.edits),
            "commands": len(work.commands - work.edits),
            "added": work.added,
            "removed": work.removed,
            "last": moments[-1][0] if moments else None,
            "seqs": [seq for _, seq in moments[-_SEQS_LISTED:]],
        }


def session_of_process(registry: Registry, pid: int) -> str | None:
    """None also if the process runs several sessions, as a shared server does."""
    found = [
        session.id
        for session in registry.live()
        if (process := session.state.process)
        and process["pid"] == pid
        and process.get("namespace") in (None, pid_namespace())
        and not (session.parent or session.host)
    ]
    return found[0] if len(found) == 1 else None


def _is_edit(event: Event) -> bool:
    """A wait that repeats a call's file may also be for reading it, which only its wording shows."""
    if event["kind"] == "wait":
        return not event["summary"].startswith(("wants to read", "wants to view", "wants to list"))
    return event["kind"] == "edit" or "files" in event.get("facts", ())
