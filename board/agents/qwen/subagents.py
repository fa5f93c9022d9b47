"""Follows the subagents that a conversation starts.

The caller's file has their tokens and their end, and their own files have their work. Release 0.15 writes no such file
for a subagent in the foreground, so the caller's telemetry lines are all that there is of its work.
"""

from collections.abc import Iterator

import msgspec

from board.agents.qwen import installation, tools
from board.agents.qwen.events import Conversation, Line, OpenCall, Result, usage_event
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_text
from board.model import fields
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.revision import Rank, merge

_APART_SECONDS = conversation.JUST_AFTER / 2
"""Keeps an event from the caller's file off the times in the subagent's, so that either may be read first."""
_OUTCOMES: dict[str, Outcome] = {"failed": "failed", "cancelled": "interrupted"}


def new_subagent(path: str, root: str, agent: str, name: str, cwd: str) -> Conversation:
    """`root` is the id of the session, and `agent` is the CLI's id for the subagent."""
    session = fields.session_id(installation.subagent_session(root, agent))
    caller = as_text(installation.subagent_meta(path, root, agent).get("parentAgentId"))
    child = Conversation(session, session, installation.subagent_session(root, caller) if caller else root)
    child.update_context({"source": installation.SOURCE_NAME, "agent": session, "parent": child.parent, "name": name})
    child.set_folder(cwd)
    return child


class Subagents(msgspec.Struct):
    """The subagents that one file tells of."""

    path: str
    root: str
    known: dict[str, Conversation] = {}
    """By the CLI's id for the subagent, which is `<type>-<call id>`."""
    aliases: dict[str, str] = {}
    """Release 0.15 has another, random id in its telemetry. This maps it to the first."""
    without_file: set[str] = set()

    def reporter(self, caller: Conversation, line: Line, report: JSONObject) -> tuple[str, list[RawEvent]]:
        """Which subagent a telemetry line is about, and its start if no file has that.

        The id is empty for a helper that the CLI runs unasked, such as the one that extracts memories.
        """
        given = (
            as_text(report.get("subagent_id")) or as_text(report.get("prompt_id")).partition("#")[2].rpartition("#")[0]
        )
        agent, name = self.aliases.get(given, given), as_text(report.get("subagent_name"))
        if agent in self.known or not name:
            return agent if agent in self.known else "", []
        pending = {
            f"{tools.subagent_type(call.arguments)}-{call_id}": call
            for call_id, call in caller.open_calls.items()
            if call.name in tools.SUBAGENT_TOOLS and tools.subagent_type(call.arguments).lower() == name.lower()
        }
        if "subagent_id" not in report:
            return self._adopt(caller, line, given, name, pending)
        if not (pending or agent in caller.background or installation.subagent_meta(self.path, self.root, agent)):
            return "", []
        self.known[agent] = new_subagent(self.path, self.root, agent, name, caller.cwd)
        return agent, []

    def _adopt(
        self, caller: Conversation, line: Line, alias: str, name: str, pending: dict[str, OpenCall]
    ) -> tuple[str, list[RawEvent]]:
        """With several calls of one type under way, nothing says which of them a line is about."""
        left_running = [task for task in caller.background if task.startswith(f"{name}-")]
        free = [agent for agent in (*pending, *left_running) if agent not in self.known]
        if not free or (left_running and len(free) > 1):
            return "", []
        agent = self.aliases[alias] = free[0] if len(free) == 1 else alias
        child = self.known[agent] = new_subagent(self.path, self.root, agent, name, caller.cwd)
        if left_running and agent not in pending:
            return agent, []
        self.without_file.add(agent)
        child.update_context({"branch": caller.context.get("branch")})
        task = as_text(pending[agent].arguments.get("prompt")) if agent in pending else ""
        start: RawEvent = {"id": "start", "kind": "prompt", "detail": task or None}
        return agent, list(child.complete([start], line.ts - conversation.JUST_AFTER))

    def on_report(self, agent: str, kind: str, line: Line, report: JSONObject) -> Iterator[RawEvent]:
        child, events = self.known[agent], list[RawEvent]()
        if kind == "api_response":
            child.update_context({"model": as_text(report.get("model"))})
            events.append(usage_event(line, report) | {"ts": line.ts - _APART_SECONDS})
            if agent in self.without_file and (text := as_text(report.get("response_text"))).strip():
                events.append({"id": f"{line.id}-reply", "kind": "message", "detail": text})
        elif kind == "tool_call" and agent in self.without_file:
            name = as_text(report.get("function_name")) or "Tool"
            call = tools.describe_call(name, as_object(report.get("function_args")), child.cwd)
            call["id"] = line.id
            events.append(merge(call, tools.describe_reported_result(report)))
        return child.complete(events, line.ts)

    def on_result(self, caller: Conversation, result: Result, ts: float) -> Iterator[RawEvent]:
        """Links a call to its subagent, and ends the subagent unless it goes on in the background."""
        display, task = as_object(result.display), tools.background_task(result.call.name, result.text)
        name = as_text(display.get("subagentName")) or tools.subagent_type(result.call.arguments)
        agent = task or f"{name}-{result.call_id}"
        if task or agent in self.known or installation.subagent_meta(self.path, self.root, agent):
            yield {"id": result.call.id, "facts": {"child": installation.subagent_session(self.root, agent)}}
            status = "cancelled" if result.event["facts"]["outcome"] == "interrupted" else display.get("status")
            if not task and status != "background":
                yield self.ended(agent, as_text(status) or ("" if result.event.get("ok") else "failed"), ts)
        if not any(call.name in tools.SUBAGENT_TOOLS for call in caller.open_calls.values()):
            yield from [self.ended(unlinked, "", ts) for unlinked in sorted(self.without_file)]

    def ended(self, agent: str, status: str, ts: float) -> RawEvent:
        self.without_file.discard(agent)
        session = installation.subagent_session(self.root, agent)
        end = conversation.subagent_ended(session, ts + _APART_SECONDS, Rank.TRANSCRIPT_RESULT)
        return conversation.with_outcome(end, _OUTCOMES[status]) if status in _OUTCOMES else end
