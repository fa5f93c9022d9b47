"""Decides whether a path that a session stored means a given file. It reads the disk, so it belongs in a thread."""

import contextlib
import os
import re
from typing import NamedTuple

from board.agents.shared.project import checkout_folders
from board.queries.results.files import Place

_NESTED_WORKTREE = re.compile(r"/(?:\.[\w-]+/worktrees|\.worktrees)/[^/]+(?=/)")


class SessionPath(NamedTuple):
    """An absolute path, with what the session that stored it says about where it worked."""

    path: str
    host: str | None
    folder: str | None
    repository: str | None


class SameFile:
    """The file that was asked about, which need not exist."""

    def __init__(self, path: str) -> None:
        self._typed, self._real = os.path.normpath(path), os.path.realpath(path)
        self._checkout = checkout_folders(os.path.dirname(self._real))
        self.names = {os.path.basename(self._typed), os.path.basename(self._real), *self._links_beside()}
        """The last parts of the paths that can mean this file."""

    def place_of(self, stored: SessionPath) -> Place | None:
        """None for any other file, such as one of the same name in another project."""
        if stored.host:
            return "host" if stored.path in (self._typed, self._real) else None
        if "\0" in stored.path:
            return None
        real = os.path.realpath(stored.path)
        if real == self._real:
            return "same"
        return "worktree" if self._is_in_other_worktree(stored._replace(path=real)) else None

    def _is_in_other_worktree(self, stored: SessionPath) -> bool:
        if self._checkout is None:
            return _NESTED_WORKTREE.sub("", stored.path) == _NESTED_WORKTREE.sub("", self._real)
        own_root, repository = self._checkout
        inside = self._real.removeprefix(own_root)
        if not stored.path.endswith(inside):
            return False
        root = stored.path.removesuffix(inside)
        if os.path.exists(root):
            return checkout_folders(root) == (root, repository)
        # The worktree has been removed. A folder inside another checkout is one only where worktrees are kept.
        parent = os.path.dirname(root)
        if checkout_folders(parent):
            return _NESTED_WORKTREE.sub("", stored.path) == repository + inside
        return stored.repository == repository and f"{stored.folder}/".startswith(f"{root}/") and os.path.isdir(parent)

    def _links_beside(self) -> list[str]:
        with contextlib.suppress(OSError), os.scandir(os.path.dirname(self._real)) as entries:
            return [entry.name for entry in entries if entry.is_symlink() and os.path.realpath(entry) == self._real]
        return []
