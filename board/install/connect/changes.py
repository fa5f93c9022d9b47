"""Works out what connecting or disconnecting does to a settings file, and applies that with a backup."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from board.install.connect import settings
from board.install.files import is_read_only, write_whole
from board.system.home import Home

_FOLDERS_MADE = "folders-made"


class SettingsError(Exception):
    """A settings file cannot be used. The message names the file and says why."""


@contextmanager
def reporting_errors(path: Path) -> Iterator[None]:
    """Turns an error in reading, parsing or writing the file into a SettingsError."""
    try:
        yield
    except UnicodeError:
        raise SettingsError(f"{path} was left as it is: it is not UTF-8.") from None
    except (ValueError, OSError, RuntimeError) as error:  # RuntimeError: a loop of links
        raise SettingsError(f"{path} was left as it is: {error}.") from None


def read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class Change:
    """A file's text before and after. None stands for no file."""

    path: Path
    before: str | None
    after: str | None

    @property
    def is_needed(self) -> bool:
        return self.before != self.after

    def apply(self, home: Home) -> Path | None:
        """Makes the change, and returns the path of the backup, if there was a file to back up."""
        with reporting_errors(self.path):
            if is_read_only(self.path):
                raise ValueError("it is read-only. Make it writable, or edit its source as --dry-run shows")
            backup = None
            if self.before is not None:
                home.create()
                backup = backups_of(home, self.path) / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{self.path.name}"
                write_whole(backup, self.before.encode())
            if read(self.path) != self.before:
                raise ValueError("another program changed it just now. Try again")
            if self.after is None:
                self._remove(home)
            else:
                self._write(home, self.after)
            return backup

    def _write(self, home: Home, text: str) -> None:
        """Notes how many folders are made for a new file, so that they can go with it."""
        missing = sum(not folder.exists() for folder in self.path.parents)
        write_whole(self.path, text.encode())
        if missing:
            home.create()
            write_whole(backups_of(home, self.path) / _FOLDERS_MADE, str(missing).encode())

    def _remove(self, home: Home) -> None:
        self.path.resolve().unlink()
        record = backups_of(home, self.path) / _FOLDERS_MADE
        with suppress(OSError, ValueError):  # a folder that holds anything stays
            made = int(record.read_text())
            record.unlink()
            for folder in self.path.parents[:made]:
                folder.rmdir()


def has_approvals(path: Path) -> bool:
    with reporting_errors(path):
        return settings.has_approvals(read(path) or "")


def is_connected(path: Path) -> bool:
    with reporting_errors(path):
        return bool(settings.board_handlers(read(path) or ""))


def adding(path: Path, handlers: Mapping[str, settings.Handler], *, comments: bool = False) -> Change:
    with reporting_errors(path):
        before = read(path)
        settings.parse(before or "", comments=comments)
        return Change(path, before, settings.with_handlers(before or "", handlers))


def removing(path: Path, home: Home) -> Change:
    with reporting_errors(path):
        before = read(path)
        handlers = {event: handler for (event, _, _), handler in settings.board_handlers(before or "").items()}
        if before is None or not handlers:
            return Change(path, before, before)
        after = settings.with_handlers(before, {})
        # Removing handlers also removes an empty list, object or file that the user had. The backup restores those.
        original = _original(home, path)
        if original is not None and settings.with_handlers(settings.with_handlers(original, handlers), {}) == after:
            return Change(path, before, original)
        return Change(path, before, None if after == settings.EMPTY and not path.is_symlink() else after)


def backups_of(home: Home, path: Path) -> Path:
    return home.root / "backups" / hashlib.sha256(bytes(path)).hexdigest()[:12]


def backed_up_texts(home: Home, path: Path, parse: Callable[[str], object] = settings.parse) -> Iterator[str]:
    """The latest first. A damaged backup is passed over, since it must not stand in the way of disconnecting."""
    for backup in sorted(backups_of(home, path).glob(f"[0-9]*-{path.name}"), reverse=True):
        try:
            text = backup.read_bytes().decode()
            parse(text)
        except (ValueError, OSError):
            continue
        yield text


def _original(home: Home, path: Path) -> str | None:
    """The text of the latest backup that has none of the board's hooks."""
    return next((text for text in backed_up_texts(home, path) if not settings.board_handlers(text)), None)
