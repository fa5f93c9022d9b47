"""Finds the git repository that a folder belongs to, also from a subfolder or a worktree, and its branch at a time."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from board.agents.shared import machine
from board.model.event import RawFacts
from board.model.regexes import regex
from board.store.jsonl import reading
from board.system.files import FileStamp, stamp_of

_REFLOG_BYTES = 256 * 1024
_REFLOG_LINE = regex(
    r"^[^\t\n>]*+> (\d{1,12}) [+-]\d{4}"
    r"(?:\t(?:checkout: moving from |Branch: renamed refs/heads/)(\S++) to (?:refs/heads/)?(\S++))?",
    re.MULTILINE,
)
_COMMIT_ID = regex(r"[0-9a-f]{40,64}")


class _Checkout(NamedTuple):
    root: Path
    main: Path
    """The main checkout's folder, which all of a repository's worktrees share. For a bare repository, its own."""
    git_folder: Path
    """Holds this checkout's own HEAD."""


class _Switch(NamedTuple):
    """A change of branch in the reflog."""

    ts: int
    before: str
    after: str


def project_facts(cwd: str) -> RawFacts:
    """The repository's name and folder. Empty outside a repository, where the row shows the folder's own name."""
    if checkout := _checkout_of(cwd):
        return {"project": checkout.main.name.removesuffix(".git"), "repository": str(checkout.main)}
    return {}


def checkout_folders(folder: str) -> tuple[str, str] | None:
    """The top of the checkout that holds a folder, and the folder of its repository, which worktrees share."""
    checkout = _checkout_of(folder)
    return (str(checkout.root), str(checkout.main)) if checkout else None


def branch_at(cwd: str, ts: float) -> str:
    """The branch that was checked out in the folder at a time. Empty if there was none, or git no longer shows it."""
    checkout = _checkout_of(cwd)
    head = checkout and stamp_of(checkout.git_folder / "HEAD")
    if not checkout or not head:
        return ""
    try:
        _, _, current = _start_of(checkout.git_folder / "HEAD").partition("ref: refs/heads/")
        if head.mtime_ns <= ts * 1e9:
            return "" if current == ".invalid" else current  # the reftable format keeps the true HEAD elsewhere
        reflog = str(checkout.git_folder / "logs/HEAD")
        known_since, switches = _switches(reflog, stamp_of(reflog))
    except OSError:
        return ""
    # The reflog has whole seconds, so a switch in the same second may lie on either side.
    if int(ts) <= known_since or any(switch.ts == int(ts) for switch in switches):
        return ""
    branch = next((switch.before for switch in switches if switch.ts > ts), current)
    entered = next((switch.after for switch in reversed(switches) if switch.ts < ts), branch)
    return branch if branch == entered and not _COMMIT_ID.fullmatch(branch) else ""


@functools.lru_cache(maxsize=16)
def _switches(reflog: str, _stamp: FileStamp | None) -> tuple[float, list[_Switch]]:
    """The time of the first entry that was read, and the changes of branch. The stamp only renews the cache."""
    with reading(reflog) as (file, stamp):
        file.seek(max(0, stamp.size - _REFLOG_BYTES))
        entries = _REFLOG_LINE.findall(file.read(_REFLOG_BYTES).decode(errors="replace"))
    switches = [_Switch(int(ts), before, after) for ts, before, after in entries if before]
    return int(entries[0][0]) if entries else float("inf"), switches


def _checkout_of(cwd: str) -> _Checkout | None:
    folder = Path(cwd)
    if not (folder.is_absolute() and machine.is_local()):
        return None
    try:
        # The home folder is skipped, or a dotfiles repository there would own every folder.
        home = Path.home()
        for root in (folder, *folder.parents):
            if root == home or not (git := root / ".git").exists():
                continue
            if git.is_dir():
                return _Checkout(root, root.resolve(), git)
            if git.is_file():
                return _linked_checkout(root)
    except (OSError, ValueError, RuntimeError):
        pass
    return None


def _linked_checkout(root: Path) -> _Checkout:
    """A worktree or a submodule, whose `.git` is a file that names the real git folder."""
    git_folder = (root / _start_of(root / ".git").removeprefix("gitdir: ").replace("\\", "/")).resolve()
    if git_folder.parent.name != "worktrees":
        return _Checkout(root, root.resolve(), git_folder)
    shared = git_folder.parent.parent
    return _Checkout(root, shared.parent if shared.name.startswith(".") else shared, git_folder)


def _start_of(path: Path) -> str:
    with reading(str(path)) as (file, _):
        return file.read(4096).decode(errors="replace").strip()
