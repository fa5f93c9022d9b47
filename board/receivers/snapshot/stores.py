"""Finds one agent's databases and folders, and knows which of them hold each session."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from board.agents.shared.read_only import Unreadable
from board.agents.shared.snapshots import DatabaseStore, FolderStore, Snapshots
from board.agents.spec import AgentSpec
from board.model.finding import Finding
from board.receivers.snapshot.change_detector import DatabaseChangeDetector, FolderChangeDetector
from board.receivers.snapshot.differences import as_unreadable


class ReadOffset(NamedTuple):
    """The state of a session when it was last read completely. `state/<agent>.jsonl` stores it as an array."""

    database_fingerprint: str = ""
    file_fingerprint: str = ""
    parser_version: int = 1

    @property
    def fingerprints(self) -> tuple[str, str]:
        return self.database_fingerprint, self.file_fingerprint


class Location(NamedTuple):
    """Where a session is now, and the offset to store once it has been read from there."""

    databases: dict[str, float]
    files: list[str]
    offset: ReadOffset
    active_at: float

    @property
    def path(self) -> str:
        return next(iter([*self.files, *self.databases]), "")


class Stores:
    """The stores under an agent's root folders, each with its change detector, by path."""

    def __init__(self, spec: AgentSpec) -> None:
        assert isinstance(spec.files, Snapshots)
        self.roots = spec.files.folders()
        self.databases: dict[str, DatabaseChangeDetector] = {}
        self.folders: dict[str, FolderChangeDetector] = {}
        self._spec, self._stores_in = spec, spec.files.stores
        self._added: dict[Path, bool] = {}
        """The roots that `add_root` gave, each with whether it is this machine's."""
        self._root_failures: dict[Path, Unreadable] = {}

    def add_root(self, folder: Path, *, is_local: bool) -> None:
        self.roots = [*self.roots, folder]
        self._added[folder] = is_local

    def is_added(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self._added))

    def is_remote(self, path: str) -> bool:
        return any(Path(path).is_relative_to(root) for root, is_local in self._added.items() if not is_local)

    def session_ids(self) -> set[str]:
        known = {key for database in self.databases.values() for key in database.sessions}
        return known.union(*(folder.sessions for folder in self.folders.values()))

    def find(self) -> list[FolderChangeDetector]:
        """Starts a detector for each new store, and returns those for new folders."""
        stores: list[DatabaseStore | FolderStore] = []
        self._root_failures = {}
        for root in self.roots:
            try:
                stores += self._stores_in(root)
            except Exception as error:
                self._root_failures[root] = as_unreadable(error, str(root), "finding its stores")
        databases = {
            store.path: self.databases.get(store.path) or DatabaseChangeDetector(store)
            for store in stores
            if isinstance(store, DatabaseStore)
        }
        self.databases = self.databases | databases if self._root_failures else databases
        new = {
            store.path: FolderChangeDetector(store)
            for store in stores
            if isinstance(store, FolderStore) and store.path not in self.folders and Path(store.path).is_dir()
        }
        self.folders |= new
        return list(new.values())

    def failures(self) -> dict[str, Unreadable]:
        failures = [database.failure for database in self.databases.values()]
        failures += [folder.failure for folder in self.folders.values()]
        return {failure.path: failure for failure in (*failures, *self._root_failures.values()) if failure}

    def locate(self, session_id: str) -> Location:
        listed = {
            path: each.sessions[session_id] for path, each in self.databases.items() if session_id in each.sessions
        }
        stamps = {
            path: stamp for each in self.folders.values() for path, stamp in each.sessions.get(session_id, {}).items()
        }
        files = sorted(stamps, key=lambda path: (stamps[path].mtime_ns, path), reverse=True)
        offset = ReadOffset(
            " ".join(session.fingerprint for session in listed.values()),
            " ".join(str(number) for path in files for number in stamps[path]),
            self._spec.parser_version,
        )
        databases = {path: session.active_at for path, session in listed.items()}
        active_at = max([0.0, *databases.values(), *(stamp.mtime_ns / 1e9 for stamp in stamps.values())])
        return Location(databases, files, offset, active_at)

    def findings(self) -> Iterator[Finding]:
        """One line for each store that is followed."""
        title = self._spec.title
        readable = [database for database in self.databases.values() if database.exists and not database.failure]
        for database in readable:
            name = database.store.title or title
            yield Finding("ok", f"Following {name} in {database.store.path}: {len(database.sessions):,} sessions.")
            yield from database.findings
        for path, folder in self.folders.items():
            yield Finding(
                "ok", f"Following {folder.store.title or title} in {path}: {len(folder.sessions):,} sessions."
            )
