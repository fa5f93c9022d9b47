"""Describes Codex's tool calls, in the same way for hooks, scripts and every release's rollouts."""

import re
import shlex
from typing import NamedTuple
from urllib.parse import unquote

from board.agents.shared import calls, patches
from board.agents.shared.conversation import text_key, with_facts
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.jsontext import NotJSON, decode

SHELL = "Bash"
PATCH = "apply_patch"
QUESTION = "request_user_input"

_SHELLS = (SHELL, "exec_command", "shell", "shell_command", "local_shell", "container.exec")
_KINDS = {
    "update_plan": "plan",
    "view_image": "read",
    "web_search": "web",
    **dict.fromkeys(("spawn_agent", "followup_task", "send_input"), "subagent"),
}
_NAMESPACE = re.compile(r"^(?:collaboration|multi_agent_v\d|functions|clock)[._]*")
_SHELL_PATCH = re.compile(
    r"(?:\A|[\n;&])[ \t]*+(?:cd (?P<folder>'[^'\n]*+'|\"[^\"\n]*+\"|[^\s;&]++) *+&& *+)?"
    r"apply_?patch[ \t]*+(?:<<-?[ \t]*+\S++\s*+|['\"]\s*+)(?=\*\*\* Begin Patch)"
)
_PATCH_END = "\n*** End Patch"
_OUTPUT_HEADER = re.compile(
    r"(?:Chunk ID: .*\n|Wall time:? .*\n|Original token count: .*\n|Total output lines: .*\n"
    r"|(?:Exit code:|Process exited with code) (?P<code>-?\d{1,10})\n"
    r"|Process running with session ID (?P<process>\d+)\n|Script (?P<script>\w+).*\n)+Output:\n?"
)
_REFUSALS = ("rejected by user", "rejected by the user")
_FAILURES = ("apply_patch verification failed", "failed to parse", "unsupported ", "exec_command failed", "failed in ")


class Output(NamedTuple):
    """A tool's output, without the header lines that Codex adds."""

    text: str
    ok: bool | None = None
    outcome: Outcome = "done"
    running: str = ""
    """The id of the process, or "script", if that is still running after this output."""
    exit_code: int | None = None


def describe_call(name: str, arguments: object, cwd: str) -> RawEvent:
    """`arguments` is an object, or the text of a patch."""
    name = _NAMESPACE.sub("", name)
    fields = as_object(arguments)
    if name in _SHELLS and (command := command_of(fields.get("cmd") or fields.get("command"))).strip():
        return _command(command, fields, cwd)
    if name == PATCH:
        return _patch(as_text(arguments) or as_text(fields.get("command") or fields.get("input")), cwd)
    if name == "view_image" and (path := as_text(fields.get("path"))):
        return calls.file_call(name, "read", "View", [path], cwd)
    return calls.other_call(name, _KINDS.get(name, "tool"), fields or _as_input(arguments), _summary(name, fields))


def is_unknown_command(call: RawEvent) -> bool:
    return call["tool"] in _SHELLS and "cmd" not in call


def plan_set_by(name: str, arguments: object) -> calls.Plan | None:
    return (calls.plan_of(as_object(arguments).get("plan"), "step") or None) if name == "update_plan" else None


def script_stem(call: RawEvent, turn: str) -> str:
    """A call inside a script has no id until it ends, if ever. So its copies are matched by turn, tool and command."""
    tool = "".join(filter(str.isalnum, call["tool"] or ""))  # hooks and scripts join a namespace differently
    return "call-" + text_key(f"{turn} {tool} {call.get('cmd', '')}")


def command_of(command: object) -> str:
    """Returns the command without the shell that Codex wraps around it."""
    if type(command) is not list:
        return as_text(command)
    words = [as_text(word) for word in command]
    return words[-1] if len(words) > 2 and words[-2] in ("-lc", "-c", "-Command") else shlex.join(words)


def describe_changes(changes: JSONObject, cwd: str) -> RawEvent:
    """Describes an applied patch. Unlike the requested patch, this has line numbers."""
    sections = []
    for path, change in changes.items():
        change = as_object(change)
        verb, content = as_text(change.get("type")).capitalize() or "Update", as_text(change.get("content"))
        whole = calls.diff_of([(content, "") if verb == "Delete" else ("", content)]) or ""
        hunks = as_text(change.get("unified_diff")).removesuffix("\n") or whole
        target = as_text(change.get("move_path"))
        move = f"*** Move to: {_relative(target, cwd)}\n" if target else ""
        sections.append(f"*** {verb} File: {_relative(path, cwd)}\n{move}{hunks}")
    return _patch("\n".join(sections), cwd)


def read_output(output: object) -> Output:
    text = text_of(output)
    if header := _OUTPUT_HEADER.match(text):
        body = text[header.end() :].lstrip("\n") if header["script"] else text[header.end() :]
        if header["script"]:
            ok = {"completed": True, "failed": False}.get(header["script"])
            return Output(body, ok, running="script" if header["script"] == "running" else "")
        return exited(body, int(header["code"])) if header["code"] else Output(body, running=header["process"] or "")
    if text.startswith(('{"output"', '{"chunk_id"')) and "output" in (wrapped := object_in(text)):
        code = as_object(wrapped.get("metadata")).get("exit_code", wrapped.get("exit_code"))
        process = as_number(wrapped.get("session_id"))
        return exited(as_text(wrapped["output"]), code)._replace(running=str(process or "") if code is None else "")
    if text.startswith("aborted") or re.match(r"Wall time.*\naborted by user", text):
        return Output(text, None, "interrupted")
    if len(text) < 300 and any(refusal in text for refusal in _REFUSALS):
        return Output(text, False, "denied")
    return Output(text, False if text.startswith(_FAILURES) else None)


def exited(text: str, code: object) -> Output:
    """Codex gives a negative code to a command that did not exit by itself, as when Codex kills it on quitting."""
    if type(code) is not int:
        return Output(text)
    return Output(text, code == 0, exit_code=code) if code >= 0 else Output(text, False, "unfinished")


def text_of(content: object) -> str:
    """An image comes as a data URL, which cleaning turns into a note."""
    if not content or type(content) is str:
        return as_text(content)
    parts = as_objects(as_object(content).get("content") or content)
    return "\n".join(map(_text_of_part, parts)) if parts else calls.as_json(content)


def object_in(text: object) -> JSONObject:
    try:
        return as_object(decode(text.encode()) if type(text) is str else text)
    except NotJSON:
        return {}


def _text_of_part(part: JSONObject) -> str:
    if "text" in part or "image_url" in part:
        return as_text(part.get("text") or part.get("image_url"))
    return f"[image: {part['path']}]" if part.get("type") == "local_image" and "path" in part else calls.as_json(part)


def _relative(path: str, cwd: str) -> str:
    return path.removeprefix(cwd + "/") if cwd else path


def _as_input(arguments: object) -> JSONObject:
    return {"input": arguments} if arguments else {}


def _patch(patch: str, cwd: str, folder: str = "") -> RawEvent:
    """`folder` is where the patch's paths start, if that is not the session's folder."""
    changes = patches.changes_in(patch, folder or cwd)
    if not changes:
        return calls.other_call(PATCH, "edit", _as_input(patch))
    event = calls.file_call(PATCH, "edit", "Edit", [change["path"] for change in changes], cwd)
    return with_facts(event, {"files": changes}) | {"diff": patches.whole_diff(patch)}


def _command(command: str, arguments: JSONObject, cwd: str) -> RawEvent:
    """A command that only runs `apply_patch` is an edit, because Codex applies it itself and reports it as a patch."""
    named = as_text(arguments.get("workdir") or arguments.get("working_directory") or arguments.get("cwd"))
    folder = patches.other_folder(unquote(named[7:]) if named.startswith("file://") else named, cwd)
    facts: RawFacts = {"folder": folder}
    if "*** Begin Patch" in command and (start := _SHELL_PATCH.search(command)):
        patch, _, after = command[start.end() :].rpartition(_PATCH_END)
        if "<<" not in start[0]:
            patch = patch.replace("'\"'\"'", "'")  # how a quoted argument holds a quote
        patched_in = patches.absolute((start["folder"] or ".").strip("'\""), folder or cwd)
        if patch and not start.start() and len(after.split()) <= 1 and _PATCH_END not in patch:
            return _patch(patch, cwd, patched_in)
        # Between two patches lie other commands, which are no part of a diff.
        bodies = (part.partition(_PATCH_END)[0] for part in command[start.end() :].split("*** Begin Patch"))
        facts["files"] = patches.changes_in("\n".join(bodies), patched_in) or None
    return with_facts(calls.command_call(SHELL, command), facts)


def _summary(name: str, arguments: JSONObject) -> str:
    if plan := plan_set_by(name, arguments):
        return calls.plan_summary(plan)
    if _KINDS.get(name) == "subagent":
        subject = arguments.get("task_name") or arguments.get("agent_type") or arguments.get("target")
        return f"{as_text(subject) or 'Subagent'}: {unless_encrypted(as_text(arguments.get('message')))}".removesuffix(
            ": "
        )
    return ""


def unless_encrypted(message: str) -> str:
    """Returns "" for a message between agents that is encrypted, which only the provider can read."""
    return "" if message.startswith("gAAAA") and " " not in message else message
