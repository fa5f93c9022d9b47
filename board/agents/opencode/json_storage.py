"""Reads the JSON files of releases before 1.2.

Under `storage/` they are `session/<project>/<session>.json`, `message/<session>/<message>.json` and
`part/<message>/<part>.json`.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from board.agents.opencode.records import Message, StoredSession, in_order
from board.agents.shared.json_values import as_text
from board.agents.shared.read_only import StoreReader, Unreadable
from board.agents.shared.snapshots import FolderStore
from board.model.event import JSONObject
from board.system.files import stamp_of

_BEING_WRITTEN_SECONDS = 5


def folder_stores(data_folder: Path, *, is_in_use: bool) -> list[FolderStore]:
    """Parts are never watched, since there are very many and their paths name no session.

    A message's file changes when a step starts and ends. Those files are watched only while OpenCode may write them.
    """
    storage = os.path.join(data_folder, "storage")
    stores = [FolderStore(os.path.join(storage, "session"), _session_of_info, True, "OpenCode's older sessions")]
    if is_in_use:
        stores.append(FolderStore(os.path.join(storage, "message"), _session_of_message, True, "OpenCode's messages"))
    return stores


def _session_of_info(path: str) -> str | None:
    name = os.path.basename(path)
    return name.removesuffix(".json") if name.startswith("ses_") and name.endswith(".json") else None


def _session_of_message(path: str) -> str | None:
    folder = os.path.basename(os.path.dirname(path))
    return folder if folder.startswith("ses_") and path.endswith(".json") else None


def info_file(paths: list[str]) -> Path | None:
    """The session's own file, among those of the session and its messages."""
    return next((Path(path) for path in paths if _session_of_info(path)), None)


def read_files(path: Path, reader: StoreReader) -> StoredSession:
    storage, failures = path.parents[2], []

    def records_in(folder: Path) -> Iterator[JSONObject]:
        for file in sorted(folder.glob("*.json")):
            try:
                yield reader.json(str(file)) | {"id": file.stem}
            except FileNotFoundError:
                continue
            except Unreadable as error:
                # The file may be a part's, so no watch would say when it is whole.
                stamp = stamp_of(file)
                is_new = stamp is not None and abs(time.time() - stamp.mtime_ns / 1e9) < _BEING_WRITTEN_SECONDS
                failures.append(Unreadable(error.path, error.reason, is_temporary=is_new))

    info = reader.json(str(path)) | {"id": path.stem}
    messages = [
        Message(message, list(records_in(storage / "part" / as_text(message["id"]))))
        for message in records_in(storage / "message" / path.stem)
    ]
    return StoredSession(info, in_order(messages), max(failures, key=lambda each: each.is_temporary, default=None))
