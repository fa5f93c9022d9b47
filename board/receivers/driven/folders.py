"""Where a driven agent works: under a folder that `config.toml` allows, or in a folder made for the session."""

import contextlib
import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from board.engine.ingest import refusal_of
from board.receivers.driven.errors import Refused

logger = logging.getLogger(__name__)


class Folders:
    """Checks, makes and deletes the working folders of driven sessions."""

    def __init__(self, allowed: Sequence[str], work: Path) -> None:
        self._allowed = allowed
        self._work = work

    def allowed(self, cwd: str) -> str:
        """Returns the folder with links resolved. Every refusal reads the same, so none reveals which folders exist."""
        with contextlib.suppress(OSError, ValueError):
            folder = Path(os.path.realpath(cwd, strict=True))
            roots = (os.path.realpath(os.path.expanduser(root)) for root in self._allowed)
            if os.path.isabs(cwd) and folder.is_dir() and any(map(folder.is_relative_to, roots)):
                return str(folder)
        raise Refused("'meta.cwd' must be the absolute path of a folder under one of driven.folders in config.toml")

    def own(self, session_id: str) -> str:
        return str(self._work / session_id)

    def make(self, session_id: str) -> str:
        try:
            for folder in (self._work, self._work / session_id):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise refusal_of(error) from None
        return self.own(session_id)

    def remove_if_empty(self, session_id: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.own(session_id))

    def delete(self, session_ids: Iterable[str]) -> None:
        """This blocks, so call it in a thread."""
        with contextlib.suppress(FileNotFoundError):
            for name in set(os.listdir(self._work)).intersection(session_ids):
                _make_writable(self.own(name))
                shutil.rmtree(self.own(name), ignore_errors=True)
                if os.path.lexists(self.own(name)):
                    logger.warning("%s could not be deleted: delete it by hand.", self.own(name))


def _make_writable(top: str) -> None:
    """Tools such as Go's leave read-only folders, from which nothing can be deleted. No link is followed."""
    folders = [] if os.path.islink(top) else [top]
    for folder in folders:
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o700)
            with os.scandir(folder) as entries:
                folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
