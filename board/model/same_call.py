"""Decides whether an event that a script posted describes the same thing as an event in the agent's own record.

The two share no id. A script words its summaries in its own way, cuts long commands, and may shorten paths.
"""

import posixpath
import re

from board.model.event import Event

_SHORTEST_CUT = 60
"""A text at least this long may be the start of a longer one. A shorter text must be equal."""
_COMPARED_CHARS = 2000
_COMMAND_KINDS = ("command", "test", "check", "git")
_ANY_CALL_KINDS = ("other", "tool")
_SHELL_OR_ANY = (*_COMMAND_KINDS, *_ANY_CALL_KINDS)
_CALL_KINDS = (*_SHELL_OR_ANY, "read", "edit", "search", "web", "plan", "subagent")
_TEXT_KINDS = ("prompt", "message")
_WORKTREE = re.compile(r"[/.]worktrees/[^/]+/")
_CHECKBOX = re.compile(r"\A(?:- )?\[.\] ")

COMPARED_KINDS = (*_CALL_KINDS, *_TEXT_KINDS)


def kinds_like(kind: str) -> tuple[str, ...]:
    """The kinds that the agent's record may give to what a script posts as `kind`."""
    if kind in _ANY_CALL_KINDS:
        return _CALL_KINDS
    if kind in _TEXT_KINDS:
        return (kind,)
    # An agent may know a shell command to be a read, a search or an edit, and the other way round.
    return (*_COMMAND_KINDS, "read", "search", "edit") if kind in _COMMAND_KINDS else (kind, *_SHELL_OR_ANY)


def describes_same(posted: Event, own: Event, cwd: str) -> bool:
    kind = posted["kind"]
    if kind in _TEXT_KINDS:
        return kind == own["kind"] and _is_same_text(posted.get("detail") or posted["summary"], own.get("detail", ""))
    if "tool" not in own:
        return False
    if "cmd" in posted:
        return _is_same_text(posted["cmd"], own.get("cmd", ""))
    is_same_kind = kind == own["kind"] or (kind in _COMMAND_KINDS and own["kind"] in _COMMAND_KINDS)
    is_same_tool = posted.get("tool", posted["summary"]) == own["tool"]
    if not (is_same_kind or is_same_tool):
        return False
    if "file" in posted and "file" in own:
        paths = [own["file"], *(change["path"] for change in own.get("facts", {}).get("files", ()))]
        return any(_is_same_file(posted["file"], path, cwd) for path in paths)
    if posted["summary"] in (own["tool"], kind):
        return is_same_tool  # the script says no more than which tool ran
    if kind == "plan":
        first_step = _CHECKBOX.sub("", posted.get("detail", "").partition("\n")[0])
        steps = own.get("facts", {}).get("plan", ())
        return any(_is_same_text(first_step, step["text"]) for step in steps) if first_step else bool(steps)
    # Both summaries are usually a verb and then the subject, such as "searched total" and "Grep total".
    subject = own.get("cmd") or own["summary"].partition(" ")[2]
    return any(_is_same_text(text, subject) for text in (posted["summary"], posted["summary"].partition(" ")[2]))


def _is_same_text(posted: str, own: str) -> bool:
    may_be_cut = len(posted) >= _SHORTEST_CUT
    posted, own = (" ".join(text[:_COMPARED_CHARS].split()) for text in (posted, own))
    if may_be_cut:
        posted = posted.removesuffix("…").removesuffix("...")
    return bool(posted) and (own.startswith(posted) if may_be_cut else posted == own)


def _is_same_file(posted: str, own: str, cwd: str) -> bool:
    """A script's relative path starts at the session's folder, or at the top of a worktree."""
    if posixpath.normpath(posixpath.join(cwd, posted)) == posixpath.normpath(posixpath.join(cwd, own)):
        return True
    return _WORKTREE.split(own)[-1] == posted or (not cwd and own.endswith(f"/{posted}"))
