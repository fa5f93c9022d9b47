"""Splits a patch in the `*** Begin Patch` format, which several agents use, into the changes of its files."""

import posixpath
import re

from board.model.event import FileChange

_FILE_HEADER = re.compile(r"^\*\*\* ?(?:Add|Update|Delete|Move) File: *(\S.*)$", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* ?Move to: *(\S.*)\n?")
_EDGE = re.compile(r"^\*\*\* ?(?:Begin Patch|End Patch|End of File)\r?\n?", re.MULTILINE)


def changes_in(patch: str, folder: str) -> list[FileChange]:
    """A file that is moved is listed under both of its paths, and the new path has the diff."""
    pieces = _FILE_HEADER.split(_EDGE.sub("", patch))
    diffs: dict[str, list[str]] = {}
    for header, section in zip(pieces[1::2], pieces[2::2], strict=True):
        paths, diff = header.split(" -> ", 1), section.strip("\n")
        if move := _MOVE.match(diff):
            paths, diff = [header, move[1]], diff[move.end() :]
        for path in paths:
            hunks = diffs.setdefault(absolute(path.strip(), folder), [])
        hunks += [diff] if diff else []
    return [{"path": path, "diff": "\n".join(hunks)} if hunks else {"path": path} for path, hunks in diffs.items()]


def whole_diff(patch: str) -> str | None:
    """The patch as one diff. It names its files only if there are several."""
    diff = _EDGE.sub("", patch).strip("\n")
    without_headers, count = _FILE_HEADER.subn("", diff)
    return (without_headers.strip("\n") if count == 1 else diff) or None


def absolute(path: str, folder: str) -> str:
    """A path with a colon is left alone, since it may start with a Windows drive."""
    return path if ":" in path else posixpath.normpath(posixpath.join(folder, path))


def other_folder(path: str, cwd: str) -> str | None:
    """For `facts.folder`: the folder that a command names, unless that is the session's own."""
    return folder if path and (folder := absolute(path, cwd)) != cwd else None
