"""Decides which project each session belongs to, and names the projects so that no two look alike."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from board.engine.change_sets import taken
from board.model.forwarding import is_forwarded

if TYPE_CHECKING:
    from board.engine.registry import Registry
    from board.engine.session import Session

_MOST_FOLDERS_IN_A_NAME = 8
_WORKTREE_PARENTS = frozenset({"worktrees", ".worktrees"})
_HOME_FOLDER = re.compile(r"|/root|.*/(?:home|Users)/[^/]+")


class Project(NamedTuple):
    name: str
    path: str | None
    """Its folder, with forward slashes. None if only the name is known."""

    @property
    def names(self) -> tuple[str, ...]:
        """A project answers to its name, to its whole path, and to the last few folders of that path."""
        return (self.name,) if self.path is None else (self.name, *_ends_of(self.path))

    def is_called(self, names: Collection[str]) -> bool:
        return any(name in names for name in self.names)


class Projects:
    """The project of every session. It catches up with the sessions that have changed when it is next asked."""

    def __init__(self, registry: "Registry", worktree_folders: Sequence[str]) -> None:
        self._registry = registry
        self._worktree_folders = tuple(worktree_folders)
        self._changed = registry.track_changes(self._refresh)
        self._projects: dict[Session, Project] = {}
        self._sessions_at: Counter[str] = Counter()
        self._paths_ending_in: Counter[str] = Counter()

    def of(self, session: "Session") -> Project | None:
        if self._changed:
            self._refresh()
        return self._projects.get(session)

    def name_of(self, session: "Session") -> str | None:
        """The project's name, led by as many parent folders as it takes to tell it from others of that name."""
        project = self.of(session)
        if project is None or project.path is None or session.forwarded:
            return project.name if project else None
        if self._paths_ending_in[project.name] == 1:
            return project.name
        return next((end for end in _ends_of(project.path) if self._paths_ending_in[end] == 1), project.path)

    def _refresh(self, most: int | None = None) -> None:
        for session in taken(self._changed, most):
            if self._assign(session):
                for subagent in self._registry.descendants(session):
                    self._assign(subagent)

    def _assign(self, session: "Session") -> bool:
        """Returns whether the session's project has changed."""
        old = self._projects.get(session)
        new = self._inherited(session) if session.exists else None
        if new == old:
            return False
        is_own = not is_forwarded(session.id)  # another machine's folders must not rename this machine's projects
        if old:
            del self._projects[session]
            self._count(old.path if is_own else None, -1)
        if new:
            self._projects[session] = new
            self._count(new.path if is_own else None, 1)
        return True

    def _inherited(self, session: "Session") -> Project | None:
        """A subagent may work in any folder, so the topmost ancestor that has a project decides."""
        if session.forwarded:
            summary = session.forwarded.summary
            return Project(summary.project, summary.project_path) if summary.project else None
        project, seen = None, set()
        member: Session | None = session
        while member is not None and member not in seen:
            seen.add(member)
            state = member.state
            project = _project_from(state.project, state.repository, state.cwd, self._worktree_folders) or project
            member = self._registry.get(parent) if (parent := member.parent) else None
        return project

    def _count(self, path: str | None, step: int) -> None:
        if path is None:
            return
        was_in_use = path in self._sessions_at
        _add(self._sessions_at, path, step)
        if was_in_use != (path in self._sessions_at):
            for end in _ends_of(path):
                _add(self._paths_ending_in, end, step)


@functools.lru_cache(maxsize=1024)
def _project_from(
    name: str | None, repository: str | None, cwd: str | None, worktree_folders: tuple[str, ...]
) -> Project | None:
    """Looks at no disk, since the folder may be gone or on another machine."""
    folder = (repository or cwd or "").replace("\\", "/")
    for worktrees in worktree_folders:
        folder = folder.partition(f"/{worktrees}/")[0]
    # People keep a repository's worktrees in its `.worktrees`. Those in a home folder may belong to any repository.
    owner = folder.partition("/.worktrees/")[0]
    if not (name or repository or _HOME_FOLDER.fullmatch(owner)):
        folder = owner
    parts = folder.rstrip("/").split("/")
    name = name or parts[-1]
    if not name:
        return None
    if name in parts:
        parents = parts[: len(parts) - 1 - parts[::-1].index(name)]
    elif repository:
        parents = parts[:-1]  # a bare repository, such as shop.git
    else:
        return Project(name, None)
    # A worktree often has its repository's name, and must not pass for another project of that name.
    if not parents or (not repository and _WORKTREE_PARENTS.intersection(parents)):
        return Project(name, None)
    return Project(name, "/".join([*parents, name]))


@functools.lru_cache(maxsize=1024)
def _ends_of(path: str) -> tuple[str, ...]:
    """For /srv/shop/api: api, shop/api, srv/shop/api and the path itself."""
    parts = path.rsplit("/", _MOST_FOLDERS_IN_A_NAME)
    return tuple("/".join(parts[start:]) for start in reversed(range(len(parts))))


def _add(counts: Counter[str], key: str, step: int) -> None:
    counts[key] += step
    if not counts[key]:
        del counts[key]
