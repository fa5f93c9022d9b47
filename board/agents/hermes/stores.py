"""Every database and sidecar folder of an installation, and which sessions have changed in them."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from board.agents.hermes.change_detector import ChangeDetector
from board.agents.hermes.database import Unreadable
from board.agents.hermes.installation import Profile, profiles_in, session_of_sidecar, sidecar_folders
from board.system.files import FileStamp, stamp_of


class Whereabouts(NamedTuple):
    """Where one session lies, and the state of each copy."""

    profiles: list[Profile]
    sidecar: str | None
    database_mark: str
    sidecar_mark: str
    active_at: float

    @property
    def cursor(self) -> list[str]:
        """The stored form in `state/hermes.jsonl`."""
        return [self.database_mark, self.sidecar_mark]


class Stores:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.detectors: dict[Profile, ChangeDetector] = {}
        self.sidecars: dict[str, dict[str, FileStamp]] = {}
        """By folder, then by session."""

    @property
    def failures(self) -> dict[str, Unreadable]:
        return {detector.path: detector.failure for detector in self.detectors.values() if detector.failure}

    def discover(self) -> list[str]:
        """Takes in new profiles, and returns the sidecar folders that have appeared."""
        profiles = profiles_in(self.root)
        self.detectors = {
            profile: self.detectors.get(profile) or ChangeDetector(profile.database) for profile in profiles
        }
        new = [folder for folder in sidecar_folders(profiles) if folder not in self.sidecars and os.path.isdir(folder)]
        self.sidecars |= {folder: {} for folder in new}
        return new

    async def changed_sidecars(self, folder: str, paths: Iterable[str] | None = None) -> set[str]:
        """Among `paths`, or else in the whole folder."""
        known = self.sidecars[folder]
        if paths is None:
            stamps = dict.fromkeys(known) | await asyncio.to_thread(_all_stamps, folder)
        else:
            stamps = _stamps(paths)
        changed = {session for session, stamp in stamps.items() if known.get(session) != stamp}
        for session in changed:
            if stamp := stamps[session]:
                known[session] = stamp
            else:
                del known[session]
        return changed

    def whereabouts(self, session: str) -> Whereabouts:
        """A cloned profile repeats its original's sessions. The copy that was last active then stands."""
        marks = {
            profile: detector.marks[session]
            for profile, detector in self.detectors.items()
            if session in detector.marks
        }
        paths = (os.path.join(folder, f"{session}.json") for folder in self.sidecars)
        copies = [(stamp.mtime_ns / 1e9, path, stamp) for path in paths if (stamp := stamp_of(path))]
        written_at, sidecar, stamp = max(copies, default=(0.0, None, None))

        def likelihood(profile: Profile) -> tuple[float, bool]:
            is_beside = bool(sidecar and sidecar.startswith(os.path.join(profile.home, "webui", "")))
            return marks[profile].active_at if profile in marks else -1, is_beside

        return Whereabouts(
            sorted(self.detectors, key=likelihood, reverse=True),
            sidecar,
            " ".join(mark.digest for mark in marks.values()),
            " ".join(map(str, stamp or ())),
            max([written_at, *(mark.active_at for mark in marks.values())]),
        )


def _all_stamps(folder: str) -> dict[str, FileStamp | None]:
    try:
        return _stamps(os.path.join(folder, name) for name in os.listdir(folder))
    except OSError:
        return {}


def _stamps(paths: Iterable[str]) -> dict[str, FileStamp | None]:
    return {session: stamp_of(path) for path in paths if (session := session_of_sidecar(path))}
