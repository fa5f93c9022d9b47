"""Follows the tool calls of one Claude Code session, from the model's request to the result."""

from collections.abc import Iterator

import msgspec

from board.agents.claude import commands, messages, side_files, tools
from board.agents.claude.lines import Line
from board.agents.claude.messages import tagged
from board.agents.shared import conversation
from board.agents.shared.calls import Plan, closed_without_result
from board.agents.shared.conversation import JUST_AFTER, with_facts
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.revision import Rank, merge

_TASK_TOOLS = (*commands.OUTPUT_TOOLS, *commands.STOP_TOOLS)
_TOOLS_WHOSE_INPUT_IS_KEPT = (*tools.SUBAGENT_TOOLS, *_TASK_TOOLS, "TodoWrite", "TaskCreate", "TaskUpdate")
_RESULT_RANK = int(Rank.TRANSCRIPT_RESULT)
_OUTCOMES_OF_TASKS: dict[str, Outcome] = {"failed": "failed", "killed": "interrupted", "stopped": "interrupted"}


class PendingCall(msgspec.Struct):
    """A tool call whose result has not been read yet."""

    name: str
    ts: float
    arguments: JSONObject
    started: float | None = None
    child: str = ""


class ToolCalls(msgspec.Struct):
    """Remembers the open calls, the plan and the background work between lines."""

    session: str
    transcript: str
    """The path of the file that is being read."""
    open: dict[str, PendingCall] = {}
    early_starts: dict[str, float] = {}
    """The start times of calls that began before their own line was written."""
    children: set[str] = set()
    plan: Plan = []
    background: commands.BackgroundCommands = msgspec.field(default_factory=commands.BackgroundCommands)
    shell_folder: str = ""
    """Where the shell was after the last prompt or result."""
    last_finished: str = ""

    def requested(self, block: JSONObject, line: Line, ts: float, cwd: str) -> list[RawEvent]:
        call_id = block["id"]
        name, arguments = as_text(block.get("name")) or "Tool", as_object(block.get("input"))
        started = self.early_starts.pop(call_id, None)
        self.open[call_id] = PendingCall(name, ts, arguments if name in _TOOLS_WHOSE_INPUT_IS_KEPT else {}, started)
        call = tools.describe_call(name, arguments, cwd)
        facts: RawFacts = {"pending": True} if started is None else {"pending": True, "started": started}
        if command := call.get("cmd"):
            # The line may be written after the command has run, and then names the folder that it changed to.
            folder = (self.shell_folder if "cd " in command else "") or line.cwd
            facts["folder"] = folder if folder and folder != cwd else None
        event: RawEvent = {**call, "facts": call["facts"] | facts, "id": call_id}
        if name not in tools.QUESTION_TOOLS:
            return [event]
        link: RawEvent = {"id": conversation.wait_id(call_id), "ts": ts + JUST_AFTER, "facts": {"call": call_id}}
        return [event, merge(tools.describe_wait(call, arguments), link)]

    def started(self, call_id: str, ts: float) -> Iterator[RawEvent]:
        if call := self.open.get(call_id):
            call.started = ts
            yield {"id": call_id, "facts": {"started": ts}}
        else:
            # A call may start while its message streams, before the line that holds it is written.
            self.early_starts[call_id] = ts

    def progressed(self, line: Line) -> list[RawEvent]:
        """A `progress` line names a call's subagent. The result may not, and the subagent's file may be missing."""
        call = self.open.get(line.parent_call)
        if not call or not line.data.agent_id or call.child or call.name not in tools.SUBAGENT_TOOLS:
            return []
        call.child = line.data.agent_id
        return [messages.subagent_started(call.child, self.session, call.arguments, call.ts, Rank.HOOK_RESULT)]

    def finished(self, block: JSONObject, line: Line, result: object, ts: float, is_copied: bool) -> list[RawEvent]:
        call_id = as_text(block.get("tool_use_id"))
        call = self.open.pop(call_id, None)
        ok, text = not block.get("is_error"), tools.text_of(block.get("content"))
        if call is None:
            if call_id and ok and not is_copied and (made := commands.git_facts(result)):
                # The call's own line may have been lost. If it is stored after all, the lowest rank leaves it as it is.
                lone: RawEvent = {"id": call_id, "kind": "git", "detail": text or None, "ok": True}
                return [with_facts(lone, made | {"rank": int(Rank.HOOK)})]
            return []
        self.last_finished = call_id
        events: list[RawEvent] = []
        event = tools.describe_result(call.name, result if ok else None, text if "content" in block else None)
        if saved := side_files.saved_output(self.transcript, call_id, result, text):
            event["detail"] = saved
        facts: RawFacts = {"outcome": "done" if ok else messages.outcome_of_failure(line, text)}
        facts |= commands.ending(call.name, result, text, ok=ok)
        # A copied line that keeps its original session's id is merged into that session's own call.
        if is_copied and call.name in commands.SHELL_TOOLS and self.session in self.transcript:
            facts["copied"] = True
        if facts.get("detached"):
            self.background.calls[commands.background_id(result, text)] = call_id
        elif ok and call.name in _TASK_TOOLS:
            events += self.background.after_call(call.name, call.arguments, result, text)
        if ok and (plan := tools.plan_after(self.plan, call.name, call.arguments, result)) is not None:
            self.plan = facts["plan"] = plan
        child = call.child or (as_text(as_object(result).get("agentId")) if call.name in tools.SUBAGENT_TOOLS else "")
        if child:
            facts["child"] = messages.subagent_session(child)
        facts["rank"] = _RESULT_RANK
        duration = None if facts["outcome"] == "denied" else _seconds_between(call.started or call.ts, ts)
        events.append({**event, "id": call_id, "ts": call.ts, "ok": ok, "duration": duration, "facts": facts})
        if call.name in tools.QUESTION_TOOLS:
            events.append({"id": conversation.wait_id(call_id), "duration": _seconds_between(call.ts, ts)})
        if child and not is_copied:
            self.children.add(child)
            events.append(messages.subagent_started(child, self.session, call.arguments, call.ts, Rank.HOOK_RESULT))
            if as_object(result).get("status") != "async_launched":
                failure: Outcome = "failed" if facts["outcome"] == "done" else "interrupted"
                events.append(messages.subagent_ended(child, ts, None if ok else failure))
        return events

    def after_notification(self, text: str, ts: float) -> Iterator[RawEvent]:
        """Ends the background command or subagent that a program's message is about, if any."""
        yield from self.background.after_notification(text)
        if (child := tagged(text, "task-id") or tagged(text, "agent-id")) in self.children:
            yield messages.subagent_ended(child, ts, _OUTCOMES_OF_TASKS.get(tagged(text, "status")))

    def close(self, outcome: Outcome) -> list[RawEvent]:
        closed, self.open = closed_without_result(self.open, outcome), {}
        return closed


def _seconds_between(start: float, end: float) -> float:
    return round((end - start) * 1000) / 1000 if end > start else 0  # rounding to digits goes through text, and is slow
