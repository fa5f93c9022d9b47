"""Adds, renews and removes the files of the board's own in an agent's folder of plugins or hooks.

Each file carries a stamp, so that no record has to be kept elsewhere, and any home or release can tell the file from
the user's. The stamp holds the number of folders that were made for the file, and a checksum of its name and text.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from board.install.connect.changes import Change, SettingsError, reporting_errors
from board.install.files import is_read_only, write_whole

BLANK_STAMP = "agent-activity-board:0:000000000000"
_STAMP = re.compile(r"agent-activity-board:(\d{1,3}):[0-9a-f]{12}")
_LARGEST_FILE_BYTES = 256 * 1024


@dataclass(frozen=True)
class OwnFiles:
    """The files with the board's stamp that one folder holds now."""

    folder: Path
    intact: Mapping[str, str]
    """The text of each file that is as the board wrote it, by name."""
    edited: tuple[str, ...]
    folders_made: int

    @classmethod
    def read(cls, folder: Path) -> "OwnFiles":
        intact, edited, made = {}, [], 0
        with reporting_errors(folder):
            paths = sorted(folder.iterdir()) if folder.is_dir() else []
        for path in paths:
            text = _small_text(path)
            if stamp := _STAMP.search(text):
                made = max(made, int(stamp[1]))
                if text == _stamped(path.name, text, int(stamp[1])):
                    intact[path.name] = text
                else:
                    edited.append(path.name)
        return cls(folder, intact, tuple(edited), made)

    def in_the_way(self, wanted: Mapping[str, str]) -> list[str]:
        """The wanted names that a file of the user's has, be it an edited one of the board's."""
        paths = [self.folder / name for name in wanted if name not in self.intact]
        return [path.name for path in paths if path.is_symlink() or path.exists()]

    def why_left(self, name: str) -> str:
        reason = "was edited" if name in self.edited else "is not the board's"
        return f"{self.folder / name} {reason}, and is left as it is."

    def changes(self, wanted: Mapping[str, str]) -> list[Change]:
        """What makes the board's files exactly those wanted, as far as the user's files allow."""
        made = self.folders_made or sum(not each.exists() for each in (self.folder, *self.folder.parents))
        taken = self.in_the_way(wanted)
        after = {name: _stamped(name, text, made) for name, text in wanted.items() if name not in taken}
        changes = [
            Change(self.folder / name, self.intact.get(name), after.get(name)) for name in {**after, **self.intact}
        ]
        return [change for change in changes if change.is_needed]

    def apply(self, changes: list[Change], *, executable: bool = False) -> None:
        for change in changes:
            with reporting_errors(change.path):
                if is_read_only(change.path):
                    raise SettingsError(f"{change.path} cannot be changed: it, or its folder, is read-only.")
                if change.after is None:
                    change.path.unlink(missing_ok=True)
                else:
                    write_whole(change.path, change.after.encode(), mode=0o700 if executable else None)
        with suppress(OSError):  # a folder that holds anything stays
            for folder in (self.folder, *self.folder.parents)[: self.folders_made]:
                folder.rmdir()


def _stamped(name: str, text: str, folders_made: int) -> str:
    if not _STAMP.search(text):
        raise ValueError(f"{name} includes none of the HookCalls, so it could never be removed")
    blank = _STAMP.sub(BLANK_STAMP, text)
    checksum = hashlib.sha256(ascii((name, folders_made, blank)).encode()).hexdigest()[:12]
    return blank.replace(BLANK_STAMP, f"agent-activity-board:{folders_made}:{checksum}")


def _small_text(path: Path) -> str:
    """Returns "" for what cannot be one of the board's files."""
    try:
        is_small_file = path.is_file() and path.stat().st_size <= _LARGEST_FILE_BYTES
        return path.read_bytes().decode(errors="replace") if is_small_file else ""
    except OSError:
        return ""
