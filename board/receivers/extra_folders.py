"""Finds the agents' files in the folders that `[follow] folders` names, and hands them to the agents' receivers.

An agent that keeps its sessions in `~/.acme/data/sessions` is looked for in `.acme/data/sessions`, `data/sessions` and
`sessions` within a named folder, and then in the folder itself. So the user may name a home, the agent's own folder or
its sessions folder. Several agents use names such as `sessions`, so all but the first must show the agent's files.
"""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from board.agents.shared.snapshots import DatabaseStore, Snapshots
from board.agents.spec import AgentSpec
from board.model.finding import Finding
from board.receivers.backlog import Backlog, Job
from board.receivers.tail.recognising import format_of

_ITSELF = Path()
"""In place of a usual path: the named folder is itself a sessions folder."""
_MOST_FOLDERS_SAMPLED = 200
_MOST_FILES_SAMPLED = 40
_DEEPEST_SAMPLED = 4
_PAUSE_FOR_EACH_SECOND_SEARCHED = 500
_LONGEST_PAUSE_SECONDS = 60


class FolderReceiver(Protocol):
    def add_folder(self, folder: Path, *, is_local: bool) -> None:
        """Follows one more folder, laid out as the agent's own. It may be on a mount that reports no changes."""


class ExtraFolders:
    """A `FileReceiver` that reads nothing itself. It keeps searching, since a folder may be mounted or filled later."""

    def __init__(self, named: Sequence[str], agents: Sequence[AgentSpec], receivers: Sequence[FolderReceiver]) -> None:
        self.backlog = Backlog("[follow] folders")
        self.caught_up = not (named and agents)
        self._named = [Path(name).expanduser() for name in named]
        self._agents = agents if named else ()
        self._receivers = {spec.name: receiver for spec, receiver in zip(agents, receivers, strict=True)}
        self._usual = {spec.name: _usual_paths(spec) for spec in self._agents}
        self._followed = {spec.name: [_real(each) for each in spec.files.folders()] for spec in self._agents}
        self._found: dict[tuple[int, str, Path], Finding | None] = {}
        """By the named folder's position, the agent and the usual path: a note if it was being followed already."""
        self._problems: dict[int, Finding] = {}
        self._next_search = 0.0
        self._seconds_searched = 0.0
        """The processor time of the last search, which sets the pause, so that an idle board stays idle."""

    def jobs(self) -> list[Job]:
        return [self.search] if self._agents else []

    def stop(self) -> None:
        """The agents' receivers hold the watches."""

    def findings(self) -> Iterator[Finding]:
        """The agents' receivers report the folders that they follow."""
        for position, folder in enumerate(self._named if self._agents else ()):
            found = [note for key, note in self._found.items() if key[0] == position]
            yield from dict.fromkeys(filter(None, found))
            if problem := self._problems.get(position):
                yield problem
            elif not found and self.caught_up:
                mend = "Name a home folder, an agent's own folder or its sessions folder."
                yield Finding("note", f"{folder}, in [follow] folders, holds no known agent's files yet.", mend)

    async def search(self) -> None:
        if time.monotonic() < self._next_search:
            return
        self._seconds_searched = 0
        for position, named in enumerate(self._named):
            # A thread, because a network mount may take long to answer.
            for spec, usual, folder in await asyncio.to_thread(self._search_in, position, named):
                self._follow(position, spec, usual, folder)
        self.caught_up = True
        pause = self._seconds_searched * _PAUSE_FOR_EACH_SECOND_SEARCHED
        self._next_search = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)

    def _follow(self, position: int, spec: AgentSpec, usual: Path, folder: Path) -> None:
        note, named = None, self._named[position]
        outer = next((each for each in self._followed[spec.name] if folder.is_relative_to(each)), None)
        if outer is None:
            self._followed[spec.name].append(folder)
            self._receivers[spec.name].add_folder(folder, is_local=_is_own_hidden_folder(named))
        elif not any(key[:2] == (position, spec.name) for key in self._found):
            note = Finding("note", f"{named}, in [follow] folders, repeats {outer}, which is followed once.")
        self._found[position, spec.name, usual] = note

    def _search_in(self, position: int, named: Path) -> list[tuple[AgentSpec, Path, Path]]:
        """Each agent's folders that were not found before, with the usual path that each stands for."""
        search, found, began = _Search(self._agents), [], time.thread_time()
        try:
            os.scandir(named).close()
        except FileNotFoundError:
            mend = "It is followed once it appears."
            self._problems[position] = Finding("note", f"{named}, in [follow] folders, is not there.", mend)
            return []
        except OSError as error:
            search.error = error
        known = {key[1:] for key in self._found if key[0] == position}
        agents = () if search.error else self._agents
        for spec in agents:
            for usual in self._usual[spec.name]:
                if (spec.name, usual) not in known and (folder := search.find_within(spec, usual, named)):
                    found.append((spec, usual, _real(folder)))
        if not found and all(usual == _ITSELF for _, usual in known):
            unfound = [spec for spec in agents if (spec.name, _ITSELF) not in known]
            found = [(spec, _ITSELF, _real(named)) for spec in unfound if search.holds_files_of(spec, named)]
        if search.error:
            text = f"{named}, in [follow] folders, cannot be read: {search.error.strerror} ({search.error.filename})."
            self._problems[position] = Finding("problem", text, "Name a folder that the board's user may read.")
        else:
            self._problems.pop(position, None)
        self._seconds_searched += time.thread_time() - began
        return found


class _Search:
    """One look into one named folder. It lists each folder and opens each file once, for all the agents."""

    def __init__(self, agents: Sequence[AgentSpec]) -> None:
        self.error: OSError | None = None
        self._agents = agents
        self._samples: dict[Path, list[str]] = {}
        self._formats: dict[str, object] = {}

    def find_within(self, spec: AgentSpec, usual: Path, named: Path) -> Path | None:
        for skipped in range(len(usual.parts)):
            folder = named.joinpath(*usual.parts[skipped:])
            try:
                if folder.is_dir() and (skipped == 0 or self.holds_files_of(spec, folder)):
                    os.scandir(folder).close()
                    return folder
            except OSError as error:
                self.error = error
        return None

    def holds_files_of(self, spec: AgentSpec, folder: Path) -> bool:
        if not isinstance(spec.files, Snapshots):
            paths = [path for path in self._sample(folder) if spec.files.is_transcript(path)][:_MOST_FILES_SAMPLED]
            return any(self._format_of(path) is spec.files for path in paths)
        for store in spec.files.stores(folder):
            path = Path(store.path)
            if not path.is_relative_to(folder):
                continue  # an environment variable has moved this store
            if isinstance(store, DatabaseStore):
                if os.path.isfile(path):
                    return True
            else:
                files = [each for each in self._sample(path) if store.recursive or os.path.dirname(each) == store.path]
                if any(map(store.session_of_file, files)):
                    return True
        return False

    def _format_of(self, path: str) -> object:
        if path not in self._formats:
            try:
                self._formats[path] = format_of(path, self._agents)
            except OSError as error:
                self._formats[path] = None
                self.error = error if isinstance(error, PermissionError) else self.error
        return self._formats[path]

    def _sample(self, top: Path) -> list[str]:
        """The files of the first few folders. Hidden ones are left out, or a home would pass for a sessions folder."""
        if top not in self._samples:
            files: list[str] = []
            waiting, listed = [(str(top), 0)], 0
            while waiting and listed < _MOST_FOLDERS_SAMPLED:
                (folder, depth), listed = waiting.pop(), listed + 1
                _, subfolders, names = next(os.walk(folder), ("", [], []))
                files += [os.path.join(folder, name) for name in names]
                if depth < _DEEPEST_SAMPLED:
                    waiting += [(os.path.join(folder, name), depth + 1) for name in subfolders if name[0] != "."]
            self._samples[top] = files
        return self._samples[top]


def agents_with_files_in(named: Path, agents: Sequence[AgentSpec]) -> Iterator[AgentSpec]:
    """Those of the agents that would be followed in this folder, if the settings named it."""
    search = _Search(agents)
    for spec in agents:
        within = (search.find_within(spec, usual, named) for usual in _usual_paths(spec))
        if any(within) or search.holds_files_of(spec, named):
            yield spec


def _usual_paths(spec: AgentSpec) -> list[Path]:
    """Where in a home the agent keeps its sessions, when no environment variable moves them."""
    moved = {name: os.environ.pop(name) for name in spec.folder_variables if name in os.environ}
    try:
        folders, home = spec.files.folders(), Path.home()
    finally:
        os.environ.update(moved)
    return [folder.relative_to(home) for folder in folders if folder.is_relative_to(home)]


def _is_own_hidden_folder(named: Path) -> bool:
    """A folder such as `~/.acme-work` is this user's second account. Any other may come from another machine."""
    real, home = _real(named), _real(Path.home())
    return real.is_relative_to(home) and real != home and real.relative_to(home).parts[0].startswith(".")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
