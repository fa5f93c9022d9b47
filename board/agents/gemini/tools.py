"""Describes Gemini CLI's tool calls, and reads the text of its messages."""

import posixpath
import re

from board.agents.gemini.installation import saved_output
from board.agents.shared import calls, patches
from board.agents.shared.conversation import ranked, with_facts
from board.agents.shared.envelopes import inside, without_leading_elements
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.parts import text_of
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.event_codes import hunks_of
from board.model.revision import Rank

SHELL = "run_shell_command"
QUESTION = "ask_user"
SUBAGENT_TOOLS = ("invoke_agent", "delegate_to_agent")

_KINDS = {
    **dict.fromkeys(("read_file", "read_many_files"), "read"),
    **dict.fromkeys(("replace", "write_file"), "edit"),
    **dict.fromkeys(("glob", "grep_search", "search_file_content", "list_directory"), "search"),
    **dict.fromkeys(("web_fetch", "google_web_search"), "web"),
    **dict.fromkeys(("write_todos", "exit_plan_mode"), "plan"),
    **dict.fromkeys(SUBAGENT_TOOLS, "subagent"),
    "complete_task": "report",
}
_VERBS = {"read_file": "Read", "replace": "Edit", "write_file": "Write"}
_UNTRUSTED = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
_SHELL_FOOTER = re.compile(r"(?:\n(?:Exit Code|Signal|Background PIDs|Process Group PGID): [^\n]*){1,4}\Z")
_INPUT_MODIFIED = re.compile(r"\n\n\[System\] Tool input parameters [^\n]*\Z")
_SHELL_HEADER = re.compile(r"\A(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): (?:\(empty\))?", re.DOTALL)
_SHORTENED = re.compile(r"Output too large\. [^\n]{0,100}? For full output see: ([^\n]+)\n")
_EXIT_CODE = re.compile(r"Exit Code: (-?\d{1,10})")
_SIGNAL = re.compile(r"Signal: (?!\(none\)|0)")
_DETACHED = re.compile(r"Command (?:moved to background \(|is running in background\. )PID: (\d+)")
_LISTED_END = re.compile(r"^- \[PID (\d+)\] EXITED: .*\(Exit Code: (\d{1,10})\)$", re.MULTILINE)
_BACKGROUND_LOG = re.compile(r"\A(?:Showing last \d+ of \d+ lines|Full Log Output):\n")
_ADDED_TO_PROMPT = re.compile(r"--- Content from referenced files ---|<hook_context>")
_CONTEXT_TAGS = ("session_context", "hook_context")
_EDITOR_CONTEXT = re.compile(
    r"\AHere is (?:a summary of changes in )?the user's editor context.*?\n```(?!json)", re.DOTALL
)
_STEERING = ("User steering update:\n<user_input>", "User hints:\n<user_input>")
_INJECTED = (
    "<session_context>",
    "This is the Gemini CLI. We are setting up",
    "System: Potential loop detected",
    "System: Please continue",
    "[System: ",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "Background execution update:\n<background_output>",
)


def describe_call(name: str, arguments: JSONObject, cwd: str) -> RawEvent:
    kind = _KINDS.get(name, "tool")
    if name == SHELL and (command := as_text(arguments.get("command"))).strip():
        folder = patches.other_folder(as_text(arguments.get("dir_path") or arguments.get("directory")), cwd)
        return with_facts(calls.command_call(name, command), {"folder": folder})
    if name in _VERBS and (file := as_text(arguments.get("file_path") or arguments.get("absolute_path"))):
        event = calls.file_call(name, kind, _VERBS[name], [file if ":" in file else posixpath.join(cwd, file)], cwd)
        change = as_text(arguments.get("old_string")), as_text(arguments.get("new_string") or arguments.get("content"))
        return event | {"diff": calls.diff_of([change])}
    return calls.other_call(name, kind, arguments, _summary(name, arguments))


def describe_result(call: JSONObject, chat: str) -> RawEvent:
    name, status = as_text(call.get("name")), call.get("status")
    text = _result_text(call)
    if shortened := _SHORTENED.match(text):
        text = _UNTRUSTED.sub("", saved_output(chat, shortened[1])) or text
    ok = status == "success"
    if name == SHELL and ok:
        return _command_result(text)
    outcome: Outcome = "done"
    if status == "cancelled" or ("denied by policy" in text[:200] and not ok):
        outcome = "denied" if "denied" in text or "did not allow" in text else "interrupted"
    event: RawEvent = {"ok": None if outcome == "interrupted" else ok, "detail": text or None}
    if ok and (diff := as_text(as_object(call.get("resultDisplay")).get("fileDiff"))):
        event |= {"diff": hunks_of(diff).removesuffix("\n"), "detail": None}
    if ok and name == "complete_task":
        event["detail"] = _report(as_object(call.get("args")))
    plan = _plan(as_object(call.get("args"))) if ok and name == "write_todos" else None
    child = as_text(call.get("agentId")) or None
    return event | ranked(Rank.TRANSCRIPT_RESULT, {"outcome": outcome, "plan": plan, "child": child})


def process_left_running(call: JSONObject) -> str:
    """The pid of a command that goes on in the background, or else ""."""
    return found[1] if call.get("name") == SHELL and (found := _DETACHED.match(_result_text(call))) else ""


def news_of_processes(call: JSONObject) -> dict[str, RawEvent]:
    """What a call tells of the commands in the background, by pid: their output so far, or how they ended."""
    if call.get("name") == "read_background_output" and call.get("status") == "success":
        return {str(as_object(call.get("args")).get("pid")): {"detail": _BACKGROUND_LOG.sub("", _result_text(call))}}
    ends = _LISTED_END.findall(_result_text(call)) if call.get("name") == "list_background_processes" else []
    # The empty `unset` replaces the one that the command's own result gave, when the two are read together.
    facts: RawFacts = {"detached": False, "unset": []}
    return {pid: {"ok": code == "0", "facts": facts | {"exitCode": int(code)}} for pid, code in ends}


def _result_text(call: JSONObject) -> str:
    return _UNTRUSTED.sub("", text_of(call.get("result")))


def _command_result(text: str) -> RawEvent:
    """A command that fails is recorded as a success, with its exit code in the text. A code of 0 is left out."""
    text = _without_hook_notes(text)
    footer = _SHELL_FOOTER.search(text, max(0, len(text) - 1000))
    body, ending = (text[: footer.start()], footer[0]) if footer else (text, "")
    facts: RawFacts = {"outcome": "done"}
    ok = None
    if text.startswith("Command was cancelled"):
        facts["outcome"] = "interrupted"
    elif _DETACHED.match(text):
        facts |= {"detached": True, "unset": ["ok"]}
    elif text.startswith("Command was automatically cancelled") or _SIGNAL.search(ending):
        ok = False
    elif "Exit Code: (none)" not in ending and (footer or _SHELL_HEADER.match(text)):
        code = int(found[1]) if (found := _EXIT_CODE.search(ending)) else 0
        ok, facts["exitCode"] = code == 0, code if code >= 0 else None
    else:
        facts["unset"] = ["ok"]  # the output was summarised or masked, and its exit code with it
    return ranked(Rank.TRANSCRIPT_RESULT, facts) | {"ok": ok, "detail": _SHELL_HEADER.sub("", body) or None}


def _without_hook_notes(text: str) -> str:
    """The CLI adds what the owner's hooks did or said after a command's exit code."""
    if text.endswith("</hook_context>"):
        text = text.rpartition("\n\n<hook_context>")[0] or text
    if note := _INPUT_MODIFIED.search(text, max(0, len(text) - 1000)):
        text = text[: note.start()]
    return _UNTRUSTED.sub("", text).rstrip("\n")


def typed_text(text: str) -> str:
    """Returns a prompt without the context, the files and the hook output that the CLI puts around it."""
    text = without_leading_elements(
        _EDITOR_CONTEXT.sub("", without_leading_elements(text, _CONTEXT_TAGS)), _CONTEXT_TAGS
    )
    if is_steering(text):
        return inside(text, "user_input")
    return _ADDED_TO_PROMPT.split(text, maxsplit=1)[0].strip()


def is_steering(text: str) -> bool:
    """Whether the CLI has wrapped words that the person typed in the middle of a turn."""
    return text.startswith(_STEERING)


def is_injected(text: str) -> bool:
    return text.startswith(_INJECTED)


def _plan(arguments: JSONObject) -> calls.Plan:
    return calls.plan_of(
        [t for t in as_objects(arguments.get("todos")) if t.get("status") != "cancelled"], "description"
    )


def _report(arguments: JSONObject) -> str:
    return as_text(arguments.get("result")) or calls.as_json(arguments)


def _summary(name: str, arguments: JSONObject) -> str:
    if name in SUBAGENT_TOOLS:
        return f"{as_text(arguments.get('agent_name')) or name}: {as_text(arguments.get('prompt'))}"
    if name == "write_todos":
        return calls.plan_summary(_plan(arguments))
    if name == "complete_task":
        return _report(arguments)
    subject = as_text(
        arguments.get("title")
        or arguments.get("prompt")
        or (not arguments.get("pattern") and arguments.get("dir_path"))
    )
    return subject and f"{name} {subject}"
