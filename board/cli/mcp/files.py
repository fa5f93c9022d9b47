"""The `file_activity` tool."""

import os

import click

from board.cli.mcp.arguments import FileArguments, offset_in
from board.cli.mcp.replies import Reply, when
from board.cli.replies import FileActivityReply, SearchReply
from board.model.text import counted
from board.queries.results.files import FileEditor

_OPEN_EDITS = {
    "waiting": "is waiting for permission to edit it, and has not made that edit",
    "pending": "has started an edit that has no result yet",
}
_PLACES = {"worktree": "not this file, but its copy in another worktree:", "host": "on another machine, at"}
_LOOKED_AT = 200


def file_activity(reply: Reply, arguments: FileArguments) -> None:
    path, offset = _absolute(arguments.path), offset_in(arguments.cursor)
    page: FileActivityReply = reply.get("/api/file-activity", path=path, limit=arguments.limit, offset=offset)
    reply.add("File", reply.quote(path, 500), "(no such file now)" * (not os.path.lexists(path)))
    if not offset:
        editors = page["editors"]
        if page["next"] is not None and editors[-1]["live"]:
            editors = reply.get("/api/file-activity", path=path, limit=_LOOKED_AT)["editors"]
        reply.add(_verdict(reply, editors))
    for is_live, heading in ((True, "Live sessions:"), (False, "Earlier sessions, latest first:")):
        if listed := [editor for editor in page["editors"] if editor["live"] == is_live]:
            reply.add("Sessions that may still be live:" if is_live and reply.api.is_offline else heading)
            for editor in listed:
                _add_editor(reply, editor)
    if page["editors"]:
        reply.add("For a diff, call get_session with the id and event=NUMBER. For the reasons, use around=NUMBER.")
    else:
        reply.add("No recorded session has changed it.")
        if not (offset or os.path.isabs(os.path.expanduser(arguments.path)) or os.path.lexists(path)):
            _add_namesakes(reply, os.path.normpath(arguments.path), arguments.limit)
    reply.more(page["next"])


def _add_namesakes(reply: Reply, relative: str, limit: int) -> None:
    """Some clients start their servers outside the project, so a relative path that leads nowhere may mean any."""
    if '"' in relative or relative.startswith(".."):
        return
    found: SearchReply = reply.get("/api/search", q=f'kind:edit file:"{relative}"', limit=limit, perSession=1)
    if found["hits"]:
        reply.add("These sessions edited such a path in other folders. To check one file, give its absolute path.")
    for hit in found["hits"]:
        reply.add(reply.name(hit["session"], hit["title"] or hit["label"]), reply.labelled("in", hit["project"], 80))
        reply.add(f"#{hit['seq']}", when(hit["ts"]), reply.quote(hit["snippet"], 200), indent=True)


def _absolute(given: str) -> str:
    if "\0" in given:
        raise click.ClickException("'path' holds a NUL character. Give a file's path.")
    try:
        path = os.path.expanduser(given)
        path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        raise click.ClickException("The folder that you were started in is gone. Give an absolute 'path'.") from None
    if os.path.isdir(path):
        raise click.ClickException("'path' is a folder. Give one file, or call search with the query file:FOLDER/.")
    # After a link, `..` leads somewhere else than it seems to.
    return os.path.realpath(path) if ".." in path.split("/") else os.path.normpath(path)


def _verdict(reply: Reply, editors: list[FileEditor]) -> str:
    """Answers "is another agent editing it now?" before the details."""
    if reply.api.is_offline:
        return "Whether another agent is editing it now is not known."
    others = [one for one in editors if one["live"] and one["place"] == "same" and not reply.is_own(one["session"])]
    if not others:
        return "No other live session is known to have changed this very file."
    busy = sum(one["session"]["status"] != "idle" for one in others)
    counts = ", ".join(f"{count} {word}" for count, word in ((busy, "at work"), (len(others) - busy, "idle")) if count)
    if reply.asker is None:
        return f"Live sessions on this very file: {counts}. The board cannot tell whether one of them is your own."
    return f"Other live sessions on this very file: {counts}. Read it again before you change it."


def _add_editor(reply: Reply, editor: FileEditor) -> None:
    reply.add(reply.heading(editor["session"]))
    if editor["place"] != "same":
        reply.add(_PLACES[editor["place"]], reply.quote(editor["path"], 300), indent=True)
    if edit := editor["open"]:
        reply.add(f"{_OPEN_EDITS[edit['state']]}: #{edit['seq']} at {when(edit['ts'])}", indent=True)
    if editor["last"] is not None:
        lines = f" (+{editor['added']} -{editor['removed']})" if editor["added"] or editor["removed"] else ""
        done = (
            counted(editor["edits"], "edit") + lines if editor["edits"] else "",
            f"{counted(editor['commands'], 'shell command')} that wrote it" if editor["commands"] else "",
        )
        seqs = " ".join(f"#{seq}" for seq in editor["seqs"])
        reply.add(f"{' and '.join(filter(None, done))}, the last at {when(editor['last'])}: {seqs}", indent=True)
    reply.add(reply.facts(editor["session"], is_brief=True), indent=True)
