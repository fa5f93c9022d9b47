"""`board import`. The command parses the files and posts the events, so the daemon never opens a requested path."""

import contextlib
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from board.agents.catalog import AGENTS
from board.agents.shared.transcripts import Transcripts
from board.cli.api import Api
from board.cli.locating import board_or_files
from board.cli.options import home_option
from board.cli.terminal import plain_line
from board.cli.utf8 import refuse_wide_text, torn_lines
from board.model.event import Event
from board.model.jsontext import NotJSON, decode, encode
from board.model.text import counted
from board.queries.export.archive import is_header
from board.receivers.extra_folders import agents_with_files_in
from board.receivers.tail.reader import ReadOffset, read_part
from board.receivers.tail.recognising import format_of
from board.store.jsonl import reading, whole_lines
from board.system.config import ConfigError, Masking, load_config
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.replies import Receipt

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_IDS_SHOWN = 5
_EVENTS_PER_REQUEST = 100  # stays under the body limit even if every field is full


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--max-age",
    type=click.FloatRange(0, min_open=True),
    metavar="DAYS",
    help="Only files changed in the last DAYS days.",
)
@click.option("--restore", is_flag=True, help="Also bring back sessions that were forgotten or pruned.")
@home_option
def import_(home: Home, paths: tuple[Path, ...], max_age: float | None, restore: bool) -> None:
    """Copy transcripts or exports from files or folders into the board. Importing a file again stores nothing twice."""
    try:
        masking = load_config(home.config).masking
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    oldest = time.time() - max_age * 86400 if max_age else 0
    files = [file for path in paths for file in _files_in(path) if file.stat().st_mtime >= oldest]
    totals: Counter[str] = Counter()
    notes = []
    with (
        board_or_files(home) as api,
        click.progressbar(files, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
    ):
        sender = _Sender(api, restore)
        for file in bar:
            try:
                is_export = _is_export(file)
                source = None if is_export else format_of(str(file), AGENTS)
                if not (is_export or source):
                    if file.suffix in _JSON_SUFFIXES or file in paths:
                        refuse_wide_text(file)
                    totals["unknown"] += 1
                    continue
                refuse_wide_text(file)
                if torn := torn_lines(file):
                    notes.append(f"{file}: bytes that are not UTF-8 became \ufffd in {counted(torn, 'line')}")
                skipped = _import_file(sender, file, source, masking) if source else _import_export(sender, file)
            except OSError as error:
                totals["unreadable"] += 1
                notes.append(f"{file}: cannot be read: {error.strerror}")
            else:
                totals["files"] += 1
                notes += [f"{file}: skipped {counted(count, 'line')}: {reason}" for reason, count in skipped.items()]
    for note in notes:
        click.echo(plain_line(note), err=True)
    hints = [hint for path in paths for hint in _hints_to_follow(path)] if totals["unknown"] else []
    if not totals["files"] and totals["unreadable"] and not hints:
        raise click.ClickException(f"{counted(totals['unreadable'], 'file')} could not be read")
    if not totals["files"]:
        formats = ", ".join(agent.title for agent in AGENTS if isinstance(agent.files, Transcripts))
        raise click.ClickException(
            f"found no transcript in {counted(len(files), 'file')}; it reads those of {formats} and `board export`"
            + "".join(f"\n{hint}" for hint in hints)
        )
    click.echo(
        f"Read {counted(totals['files'], 'transcript')} with {counted(len(sender.sessions), 'session')}: "
        f"{counted(sender.accepted, 'event')} stored, {sender.duplicates:,} already there."
        + (f" Restored {counted(len(sender.restored), 'forgotten session')}." if sender.restored else "")
        + (f" Passed over {counted(totals['unknown'], 'other file')}." if totals["unknown"] else "")
    )
    for hint in hints:
        click.echo(hint, err=True)
    if sender.forgotten:
        if not sender.accepted:
            raise click.ClickException(_left_out(sender.forgotten))
        click.echo(_left_out(sender.forgotten), err=True)
    if totals["unreadable"]:
        raise click.ClickException(f"{counted(totals['unreadable'], 'file')} could not be read")


class _Sender:
    """Sends batches to the board, and sums up what became of their events."""

    def __init__(self, api: Api, restore: bool) -> None:
        self.accepted = self.duplicates = 0
        self.sessions: set[str] = set()
        self.restored: set[str] = set()
        self.forgotten: Counter[str] = Counter()
        self._api, self._restore = api, restore

    def send(self, path: str, query: dict[str, str], body: bytes) -> None:
        receipt: Receipt = self._api.call("POST", path, query, body)
        stored_before = 0
        if self._restore and "forgotten" in receipt:
            self._api.call("POST", "/api/restore", body=encode({"sessions": list(receipt["forgotten"])}))
            self.restored.update(receipt["forgotten"])
            stored_before, receipt = receipt["accepted"], self._api.call("POST", path, query, body)
        self.accepted += stored_before + receipt["accepted"]
        self.duplicates += max(0, receipt["duplicates"] - stored_before)
        self.forgotten.update(receipt.get("forgotten", {}))


def _left_out(forgotten: Counter[str]) -> str:
    some = ", ".join(itertools.islice(forgotten, _IDS_SHOWN)) + (", …" if len(forgotten) > _IDS_SHOWN else "")
    return plain_line(
        f"Left out {counted(forgotten.total(), 'event')} of {counted(len(forgotten), 'forgotten session')} ({some}), "
        "which the board does not have. Keep the files, or import them again with --restore."
    )


def _hints_to_follow(path: Path) -> Iterator[str]:
    """An agent that rewrites its sessions is only followed, since an older copy would undo what the board knows."""
    folder = (path if path.is_dir() else path.parent).absolute()
    for agent in agents_with_files_in(folder, [each for each in AGENTS if not isinstance(each.files, Transcripts)]):
        yield plain_line(
            f"{agent.title}'s sessions are not imported. To read them, add {folder} to [follow] folders in config.toml."
        )


def _files_in(path: Path) -> list[Path]:
    """The files at or under the path, newest first."""
    files = [file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    return sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)


def _is_export(path: Path) -> bool:
    with reading(str(path)) as (file, _), contextlib.suppress(NotJSON):
        return is_header(
            decode(next((line.data for line in whole_lines(file) if line.data and line.data.strip()), b""))
        )
    return False


def _import_export(sender: _Sender, path: Path) -> dict[str, int]:
    skipped: Counter[str] = Counter()
    batch: list[Event] = []

    def send() -> None:
        try:
            sender.send("/api/import", {}, b"\n".join(map(encode, batch)))
        except click.ClickException as error:
            raise click.ClickException(plain_line(f"{path}: {error.message}")) from None

    with reading(str(path)) as (file, _):
        for data in filter(bytes.strip, file):
            try:
                line = decode(data)
            except NotJSON:
                skipped["not JSON"] += 1
                continue
            if batch and (is_header(line) or len(batch) > _EVENTS_PER_REQUEST):
                send()
                batch = [] if is_header(line) else batch[:1]  # each request starts with its session's header
            batch.append(line)
            sender.sessions.add(str(batch[0].get("session")))
    send()
    return skipped


def _import_file(sender: _Sender, path: Path, source: Transcripts, masking: Masking) -> dict[str, int]:
    offset, state, is_last = ReadOffset(), None, False
    while not is_last:
        events, offset, state, is_last = read_part(str(path), source.parser, offset, state, masking)
        sender.sessions.update(event["session"] for event in events)
        for batch in _batches(events):
            sender.send("/api/events", {"merge": "true"}, encode(batch))
    return offset.skipped


def _batches(events: list[Event]) -> Iterator[list[Event]]:
    return (events[start : start + _EVENTS_PER_REQUEST] for start in range(0, len(events), _EVENTS_PER_REQUEST))
