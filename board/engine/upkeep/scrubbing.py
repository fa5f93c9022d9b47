"""Applies today's masking to what is stored.

Each log is copied line for line, so that every event keeps its seq. One rename then replaces the log with the copy, so
a kill leaves either the old log or the new one.
"""

import asyncio
import contextlib
import os
import time
from dataclasses import dataclass, field
from typing import IO, Any

import psutil
from msgspec.structs import replace

from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.search_index import SearchIndex
from board.engine.session import Session
from board.engine.upkeep.forgetting import SCRUB_DRAFT, Forgetter
from board.model.cleaning import IDENTIFIERS, masked_json
from board.model.fields import READERS, USAGE_READERS
from board.model.jsontext import NotJSON, decode, encode
from board.model.masking import Masker
from board.model.receiving import masked_summary
from board.model.tags import scrubbed_tags
from board.store.jsonl import MAX_LINE, FilePosition, LogChanged, append, reading, salvageable_from
from board.store.session_files import read_sidecar
from board.system.config import Masking
from board.system.files import open_private, sync_to_disk
from board.system.workers import WorkerDied, Workers

_GRACE_SECONDS = 0.05
"""How long to wait for a program that opened the old file just before the rename, and is still writing to it."""

# These fields never hold a secret, and masking them could make the line unreadable.
_NEVER_SECRET = IDENTIFIERS | {"ts", "origin", "outcome", "state", "started", "seen"}


@dataclass
class Scrubbed:
    """How many logs were checked and changed, how many lines changed, and why any log failed."""

    logs: int = 0
    changed: int = 0
    lines: int = 0
    failures: dict[str, str] = field(default_factory=dict)


class Scrubber:
    """One run of `board scrub`."""

    def __init__(
        self,
        registry: Registry,
        loader: Loader,
        index: SearchIndex,
        forgetter: Forgetter,
        masking: Masking,
        workers: Workers,
    ) -> None:
        self._registry = registry
        self._loader = loader
        self._index = index
        self._forgetter = forgetter
        self._masking = masking
        self._masker = masking.masker()
        self._draft = registry.folder / SCRUB_DRAFT
        self._workers = workers

    async def run(self) -> Scrubbed:
        """Raises OSError if the caches cannot be wiped. A log that fails is reported, and the others go on."""
        done = Scrubbed()
        async with self._forgetter.lock, contextlib.AsyncExitStack() as cleanup:
            cleanup.callback(self._draft.unlink, missing_ok=True)
            cleanup.enter_context(self._index.backlog_postponed())
            await self._forgetter.empty_spool()
            async with self._index.paused():
                pass  # loading the index deletes the shards that were made with other patterns
            held_open = await asyncio.to_thread(_held_open, str(self._registry.folder))
            for session in filter(None, map(self._registry.at_stem, list(self._registry.stems()))):
                done.logs += 1
                try:
                    self._scrub_sidecar(session)
                    await self._scrub_summary(session)
                    lines = await self._scrub_log(session, held_open)
                except FileNotFoundError:
                    continue
                except (OSError, WorkerDied) as error:
                    done.failures[session.id] = getattr(error, "strerror", None) or str(error)
                else:
                    done.changed += bool(lines)
                    done.lines += lines
            for session in filter(None, map(self._registry.get, self._scrub_titles() | self._scrub_tags())):
                self._registry.changed(session)
            await self._registry.marks.flush()
            await asyncio.to_thread(sync_to_disk, {str(self._registry.folder)})
            await self._loader.checkpoint()
            await self._forgetter.wipe_caches(mask=self._masker.text)
        return done

    def _scrub_sidecar(self, session: Session) -> None:
        masked = read_sidecar(session.sidecar_path, self._masker)
        if masked != read_sidecar(session.sidecar_path, Masker(enabled=False)):
            session.store_identity(masked)
            self._registry.changed(session)

    async def _scrub_summary(self, session: Session) -> None:
        """The summary in memory was masked when it was read, so only the file shows whether there is work to do."""
        if (forwarded := session.forwarded) is None:
            return
        record = replace(forwarded.record, summary=masked_summary(forwarded.summary, self._masker))
        stored = forwarded.files.read_record()
        if stored is None or stored.summary != record.summary:
            written: set[str] = set()
            self._registry.show_forwarded(session.id, self._registry.forwarded.store(session.id, record, written))
            await asyncio.to_thread(sync_to_disk, written)

    def _scrub_titles(self) -> set[str]:
        """Returns the ids of the sessions that it changed, as `_scrub_tags` does."""
        titles = self._registry.marks.titles
        masked = self._masker.value(list(titles.values()))
        changed = {key: title for key, title in zip(titles, masked, strict=True) if title != titles[key]}
        titles.update(changed)
        if titles.path.exists():
            titles.compact()
        return set(changed)

    def _scrub_tags(self) -> set[str]:
        marks = self._registry.marks
        masked = {key: scrubbed_tags(marks.tags_of(key), self._masker) for key in marks.tags}
        changed = {key: tags for key, tags in masked.items() if tags != marks.tags[key]}
        marks.tags.update(changed)
        runs = {key: run for key in marks.runs if (run := marks.runs.record(key))}
        for key, run in runs.items():
            tags = scrubbed_tags(run.get("tags", []), self._masker)
            runs[key] = run | {"tags": tags, "agents": self._masker.value(run.get("agents"))}
        marks.runs.update(runs)
        for table in (marks.tags, marks.runs):
            if table.path.exists():
                table.compact()
        return set(changed)

    async def _scrub_log(self, session: Session, held_open: dict[str, int]) -> int:
        path = session.log.path
        copied, lines = await self._workers.run(write_masked_draft, path, str(self._draft), self._masking)
        if not lines:
            return 0
        if os.path.islink(path):
            raise OSError(0, "its log is a link to a file elsewhere, which the board never rewrites")
        if pid := held_open.get(os.path.basename(path)):
            raise OSError(0, f"process {pid} keeps its log open, and would lose what it writes next: stop it first")
        async with self._index.paused():
            self._index.discard_words_of([session.id])
            with reading(path) as (old, stamp):
                if not copied.fits(old, stamp):
                    raise LogChanged
                old.seek(copied.offset)
                self._copy_appended(old, str(self._draft))
                os.replace(self._draft, path)
                self._copy_appended(old, path)
                self._loader.notice(session)
                await asyncio.sleep(_GRACE_SECONDS)
                self._copy_appended(old, path)
            await asyncio.to_thread(sync_to_disk, {path})
            await self._loader.load([session.id])
            self._registry.open(session.id)
        return lines

    def _copy_appended(self, old: IO[bytes], path: str) -> None:
        """Masks and copies what was appended to the old file meanwhile."""
        if rest := masked_rest(old, self._masker):
            append(path, rest)


def _held_open(folder: str) -> dict[str, int]:
    """Maps each file that another process keeps open for writing to that process's pid.

    The check is repeated, so that a process which opens the file only briefly for each line is left out.
    """
    folder = os.path.realpath(folder)
    held: dict[str, int] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            names = _written_by(process, folder) if process.pid != os.getpid() else set()
            for _ in range(20 if names else 0):
                time.sleep(0.005)
                names &= _written_by(process, folder)
            held |= dict.fromkeys(names, process.pid)
    return held


def _written_by(process: psutil.Process, folder: str) -> set[str]:
    files = (file for file in process.open_files() if getattr(file, "mode", "a") != "r")
    return {os.path.basename(file.path) for file in files if os.path.dirname(file.path) == folder}


def write_masked_draft(path: str, draft: str, masking: Masking) -> tuple[FilePosition, int]:
    """Writes a masked copy of the log to `draft`, if masking changes any line.

    Returns how far the log was read and how many lines changed. Blocks.
    """
    masker, position = masking.masker(), FilePosition()
    with reading(path) as (file, stamp):
        if all(masked_line(line, masker) == line for line in iter(lambda: file.readline(MAX_LINE), b"")):
            return position, 0
        file.seek(0)
        changed = 0
        with open(draft, "wb", opener=open_private) as copy:
            while line := file.readline(MAX_LINE):
                masked = masked_line(line, masker)
                changed += masked != line
                if not line.endswith(b"\n") and len(line) < MAX_LINE:
                    break  # the last line may still be being written, so `masked_rest` copies it
                copy.write(masked)
                position.advance(line, len(line))
            copy.flush()
            os.fsync(copy.fileno())
    position.stamp = stamp._replace(size=-1)
    return position, changed


def masked_rest(file: IO[bytes], masker: Masker) -> bytes:
    return b"".join(masked_line(line, masker) for line in file)


def masked_line(line: bytes, masker: Masker) -> bytes:
    """Masks one line of a log. A line with no secret is returned byte for byte."""
    body = line.rstrip(b"\r\n")
    try:
        value = decode(body)
    except NotJSON:
        value = None
    if type(value) is dict:
        masked = _masked_event(value, masker)
        return line if masked == value else encode(masked) + line[len(body) :]
    # A damaged line may end in a whole event, which the board shows and which must stay whole.
    if (start := salvageable_from(body)) is None:
        return _as_text(body, masker) + line[len(body) :]
    return _as_text(body[:start], masker) + masked_line(line[start:], masker)


def _as_text(data: bytes, masker: Masker) -> bytes:
    return masker.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _masked_event(event: dict[str, Any], masker: Masker) -> dict[str, Any]:
    masked = {name: _masked_known_field(name, value, masker) for name, value in event.items() if name in READERS}
    if type(usage := event.get("usage")) is dict:
        masked["usage"] |= masker.value({name: value for name, value in usage.items() if name not in USAGE_READERS})
    masked |= masker.value({name: value for name, value in event.items() if name not in READERS})
    return masked


def _masked_known_field(name: str, value: Any, masker: Masker) -> Any:
    if type(value) is dict:
        return {key: _masked_known_field(key, item, masker) for key, item in value.items()}
    if type(value) is list:
        return [_masked_known_field(name, item, masker) for item in value]
    if name == "input" and type(value) is str:
        value = masked_json(value, masker)
    return masker.text(value) if type(value) is str and name not in _NEVER_SECRET else value
