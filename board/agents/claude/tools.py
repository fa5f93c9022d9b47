"""Describes Claude Code's tool calls. Hooks and transcripts carry the same input and result, and both use this."""

from board.agents.shared import calls
from board.agents.shared.calls import Plan, as_json, plan_step
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, PlanStep, RawEvent
from board.model.text import base64_note

SUBAGENT_TOOLS = ("Agent", "Task")
QUESTION_TOOLS = ("AskUserQuestion", "ExitPlanMode")

_KINDS = {
    **dict.fromkeys(("Read", "NotebookRead"), "read"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Grep", "Glob", "LS"), "search"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate", "ExitPlanMode"), "plan"),
    **dict.fromkeys(SUBAGENT_TOOLS, "subagent"),
}


def describe_call(name: str, arguments: JSONObject, cwd: str) -> RawEvent:
    kind = _KINDS.get(name, "tool")
    if name in ("Bash", "PowerShell") and (command := as_text(arguments.get("command"))).strip():
        return calls.command_call(name, command)
    if kind in ("read", "edit") and (file := as_text(arguments.get("file_path") or arguments.get("notebook_path"))):
        event = calls.file_call(name, kind, name, [file], cwd)
        return event | {"diff": _proposed_diff(arguments)} if kind == "edit" else event
    return calls.other_call(name, kind, arguments, _summary(name, arguments))


def describe_wait(call: RawEvent, arguments: JSONObject) -> RawEvent:
    if call["tool"] == "AskUserQuestion":
        return calls.question_wait(call, arguments)
    if call["tool"] == "ExitPlanMode":
        return calls.wait_for(call, "wants its plan approved") | {"detail": as_text(arguments.get("plan")) or None}
    return calls.permission_wait(call)


def describe_result(name: str, structured: object, content: object) -> RawEvent:
    """Prefers the structured result, because a hook has no other and its copy must equal the transcript's."""
    result = as_object(structured)
    if "stdout" in result and not result.get("isImage"):
        output = "\n".join(filter(None, (as_text(result["stdout"]), as_text(result.get("stderr")))))
        return {"detail": output or None}
    if _KINDS.get(name) == "edit" and "structuredPatch" in result:
        return {"diff": _applied_diff(result) or None}
    if name == "Read" and (text := as_text(as_object(result.get("file")).get("content"))):
        return {"detail": text}
    if name in SUBAGENT_TOOLS and result:
        return {"detail": text_of(result.get("content")) or None}
    if name == "AskUserQuestion" and (answers := as_object(result.get("answers"))):
        return {"detail": "\n".join(f"{question} → {answer}" for question, answer in answers.items())}
    return {"detail": text_of(structured if content is None else content) or None}


def plan_after(plan: Plan, name: str, arguments: JSONObject, structured: object) -> Plan | None:
    """Returns the whole plan after this call has succeeded, or None if the call does not change the plan."""
    if name == "TodoWrite":
        return calls.plan_of(arguments.get("todos"), "content")
    if name == "TaskCreate":
        task_id = str(as_object(as_object(structured).get("task")).get("id") or len(plan) + 1)
        step = plan_step(as_text(arguments.get("subject")), "pending") | {"id": task_id}
        return [*(other for other in plan if other.get("id") != task_id), step]
    if name != "TaskUpdate":
        return None
    task_id, status = str(arguments.get("taskId")), arguments.get("status")

    def updated(step: PlanStep) -> PlanStep:
        state = plan_step("", status)["state"] if status else step["state"]
        return step | {"text": as_text(arguments.get("subject")) or step["text"], "state": state}

    kept = [step for step in plan if step.get("id") != task_id or status != "deleted"]
    return [updated(step) if step.get("id") == task_id else step for step in kept]


def text_of(content: object) -> str:
    """Turns the content of a message or a result into text, with a note in place of each image."""
    if content is None or type(content) is str:
        return content or ""
    blocks = as_objects(content)
    if type(content) is not list or len(blocks) != len(content):
        return as_json(content)
    return "\n".join(map(_text_of_block, blocks))


def _text_of_block(block: JSONObject) -> str:
    source = as_object(block.get("source"))
    if source.get("type") == "base64":
        return base64_note(as_text(source.get("media_type")), as_text(source.get("data")))
    return as_text(block.get("text")) if block.get("type") == "text" else as_json(block)


def _summary(name: str, arguments: JSONObject) -> str:
    if name in SUBAGENT_TOOLS:
        return f"{as_text(arguments.get('subagent_type')) or name}: {as_text(arguments.get('description'))}"
    if name == "TaskUpdate":
        return f"Task {arguments.get('taskId')} {as_text(arguments.get('status')).replace('_', ' ') or 'changed'}"
    return calls.plan_summary(calls.plan_of(arguments.get("todos"), "content")) if name == "TodoWrite" else ""


def _proposed_diff(arguments: JSONObject) -> str | None:
    whole = as_text(arguments.get("content") or arguments.get("new_source"))
    edits = as_objects(arguments.get("edits")) or [arguments]
    pairs = [("", whole)] if whole else [(as_text(e.get("old_string")), as_text(e.get("new_string"))) for e in edits]
    return calls.diff_of(pairs)


def _applied_diff(result: JSONObject) -> str:
    lines = []
    for hunk in as_objects(result["structuredPatch"]):
        lines.append(
            f"@@ -{hunk.get('oldStart')},{hunk.get('oldLines')} +{hunk.get('newStart')},{hunk.get('newLines')} @@"
        )
        lines += [line if type(line) is str else "" for line in hunk.get("lines") or ()]
    return "\n".join(lines)
