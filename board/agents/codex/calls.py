"""Builds the events for the tool calls of one Codex session.

A rollout may report a call three times: as the model's request, as a completed item, and as the call's output.
"""

from collections.abc import Iterator

import msgspec

from board.agents.codex import tools
from board.agents.codex.script import calls_in
from board.agents.shared import calls
from board.agents.shared.conversation import JUST_AFTER, ranked, wait_id, with_facts
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.revision import Rank, merge

NESTED_ID_PREFIX = "exec-"

_MOST_AWAITED = 200
_MOST_OUTPUT_CHARS = 32_000


class Call(msgspec.Struct):
    """A tool call whose final result has not been read yet."""

    id: str
    tool: str
    ts: float
    plan: calls.Plan | None = None
    stem: str = ""
    """For a call inside a script, the stem by which its completed item is matched."""
    script: str = ""
    process: str = ""
    """The process that the call left running, or that the call writes to."""
    is_open: bool = True
    is_detached: bool = False
    """Whether the command went on in the background after its call had returned."""
    output: str = ""
    """The end of what such a command has printed so far."""


class Script(msgspec.Struct):
    """A code-mode script that is still running."""

    source: str
    ts: float
    has_calls: bool


class CallBuilder(EventBuilder):
    """Matches the reports of each tool call, so that they make one event."""

    turn: str = ""
    awaited: dict[str, Call] = {}
    """Calls with no final result. A call stays here after its turn has ended, because a command may outlive that."""
    scripts: dict[str, Script] = {}

    def read_call(self, call_id: str, name: str, arguments: object, ts: float) -> Iterator[RawEvent]:
        if name == "exec" and type(arguments) is str:
            yield from self._start_script(call_id, arguments, ts)
            return
        event = tools.describe_call(name, arguments, self.cwd) | {"id": call_id}
        process = str(as_object(arguments).get("session_id", "")) if name == "write_stdin" else ""
        yield self._open(
            event, Call(call_id, event["tool"] or name, ts, tools.plan_set_by(name, arguments), process=process)
        )
        if name == tools.QUESTION:
            link: RawEvent = {"id": wait_id(call_id), "ts": ts + JUST_AFTER, "facts": {"call": call_id}}
            yield merge(calls.question_wait(event, as_object(arguments)), link)

    def read_output(self, call_id: str, raw_output: object, ts: float) -> Iterator[RawEvent]:
        output = tools.read_output(raw_output)
        if call_id in self.scripts:
            yield from self._end_script(call_id, output, ts)
        elif call := self.awaited.get(call_id):
            if output.running and call.tool == tools.SHELL:
                call.process, call.output = output.running, output.text[-_MOST_OUTPUT_CHARS:]
                yield _left_running(call, ts) | {"detail": output.text or None}
                return
            yield self._close(call, output, ts)
            if call.tool == tools.QUESTION:
                yield {"id": wait_id(call_id), "duration": round(max(0, ts - call.ts), 3)}
            if call.process:
                yield from self._polled(call.process, output, ts)

    def read_command_end(self, payload: JSONObject, ts: float) -> Iterator[RawEvent]:
        """Some releases report in this way that a command in the background has ended, even if nothing polls it."""
        if (call := self.awaited.get(as_text(payload.get("call_id")))) and call.is_detached:
            text = as_text(payload.get("aggregated_output")) or call.output
            yield self._close(call, tools.exited(text, payload.get("exit_code")), ts)

    def read_item(self, item: JSONObject, turn: str, began: float, ts: float) -> Iterator[RawEvent]:
        event, item_id = self._describe_item(item), as_text(item.get("id"))
        stem = tools.script_stem(event, turn or self.turn) if item_id.startswith(NESTED_ID_PREFIX) else ""
        # In a file that was cut in the middle of a turn, the script was read without the turn's id.
        stems = (stem, stem if self.turn else tools.script_stem(event, ""))
        call = next(
            (call for call in self.awaited.values() if (call.stem in stems if stem else call.id == item_id)), None
        )
        for script in self.scripts.values():
            script.has_calls = True
        status, code, took = item.get("status"), item.get("exit_code"), as_object(item.get("duration"))
        seconds = (as_number(took.get("secs")) or 0) + (as_number(took.get("nanos")) or 0) / 1e9 if took else ts - began
        event |= {"id": item_id, "ts": began, "ok": status in (None, "completed") and not code}
        event["duration"] = None if status == "declined" else round(max(0, seconds), 3)
        if call:
            del self.awaited[call.id]
            event |= {"id": call.id, "ts": call.ts}
        elif stem:
            event = self.with_id(stem, began, event)
        facts: RawFacts = {"outcome": "denied"}
        if status != "declined":
            ended = tools.exited("", code)
            facts = _end_facts(call, ended) | {"outcome": ended.outcome}
        yield merge(event, ranked(Rank.TRANSCRIPT_RESULT, facts))

    def close_calls(self, outcome: Outcome) -> list[RawEvent]:
        still_open = [call for call in self.awaited.values() if call.is_open]
        for call in still_open:
            call.is_open = False
        self.scripts = {}
        return calls.closed_without_result((call.id for call in still_open), outcome)

    def _polled(self, process: str, output: tools.Output, ts: float) -> Iterator[RawEvent]:
        """Older releases report a long command's output and exit code only to the calls that poll it."""
        for command in [call for call in self.awaited.values() if call.process == process and call.is_detached]:
            if output.running or output.exit_code is not None:
                command.output = (command.output + output.text)[-_MOST_OUTPUT_CHARS:]
            if output.ok is not None:
                text = output.text if len(output.text) > len(command.output) else command.output
                yield self._close(command, output._replace(text=text), ts)

    def _describe_item(self, item: JSONObject) -> RawEvent:
        match item["type"]:
            case "CommandExecution":
                call, output = tools.describe_call(tools.SHELL, item, self.cwd), item.get("aggregated_output")
            case "FileChange":
                call, output = tools.describe_changes(as_object(item.get("changes")), self.cwd), item.get("stderr")
            case _:
                name = f"mcp__{as_text(item.get('server'))}__{as_text(item.get('tool'))}"
                call = tools.describe_call(name, item.get("arguments"), self.cwd)
                output = item.get("result") or item.get("error")
        return call | {"detail": tools.text_of(output) or None}

    def _open(self, event: RawEvent, call: Call) -> RawEvent:
        self.awaited[call.id] = call
        if len(self.awaited) > _MOST_AWAITED:
            del self.awaited[next(iter(self.awaited))]
        return with_facts(event, {"pending": True})

    def _close(self, call: Call, output: tools.Output, ts: float) -> RawEvent:
        del self.awaited[call.id]
        # Only its exit code shows that a command passed. Other tools say so when they fail.
        ok = output.ok if call.tool == tools.SHELL or output.outcome == "interrupted" else output.ok is not False
        duration = None if output.outcome == "denied" else round(max(0, ts - call.ts), 3)
        detail = None if ok and call.tool == tools.PATCH else output.text or None
        facts: RawFacts = {"outcome": output.outcome, "plan": call.plan if ok else None}
        if call.tool == tools.SHELL:
            facts |= _end_facts(call, output)
            facts["unset"] = ["ok"] if ok is None and output.outcome == "done" else None
        result = ranked(Rank.TRANSCRIPT_RESULT, facts)
        return result | {"id": call.id, "ts": call.ts, "ok": ok, "duration": duration, "detail": detail}

    def _start_script(self, script_id: str, source: str, ts: float) -> Iterator[RawEvent]:
        script = self.scripts[script_id] = Script(source, ts, has_calls=False)
        for name, arguments in calls_in(source):
            event = tools.describe_call(name, arguments, self.cwd)
            if not tools.is_unknown_command(event):
                script.has_calls = True
                event = self.with_id(stem := tools.script_stem(event, self.turn), ts, event)
                plan = tools.plan_set_by(name, arguments)
                yield self._open(event, Call(event["id"], event["tool"] or name, ts, plan, stem, script_id))

    def _end_script(self, script_id: str, output: tools.Output, ts: float) -> Iterator[RawEvent]:
        """Closes the script's calls that had no item. A call gets the script's output only if it is the only call."""
        script = self.scripts.pop(script_id)
        remaining = [call for call in self.awaited.values() if call.script == script_id and call.is_open]
        if not script.has_calls:
            event = calls.other_call("exec", "tool", {"script": script.source}, f"Script: {script.source.strip()}")
            yield event | {"id": script_id, "ts": script.ts}
            self.awaited[script_id] = Call(script_id, "exec", script.ts)
            yield self._close(self.awaited[script_id], output, ts)
        if output.running:
            return
        if output.ok is False and remaining:
            yield self._close(remaining.pop(0), output, ts)
            for call in remaining:
                del self.awaited[call.id]
            yield from calls.closed_without_result((call.id for call in remaining), "unfinished")
            return
        for call in remaining:
            if call.tool == tools.SHELL and '"session_id"' in output.text:
                yield _left_running(call, ts)
            elif call.tool == tools.SHELL or output.outcome != "done":
                call.is_open = False  # its item may still come
                own = tools.read_output(output.text) if len(remaining) == 1 and output.ok else tools.Output("")
                result = ranked(Rank.GUESSED_RESULT, {"outcome": output.outcome, "exitCode": own.exit_code})
                yield result | {"id": call.id, "ok": own.ok, "detail": own.text or None}
            else:
                is_own = len(remaining) == 1 and call.plan is None
                yield self._close(call, output if is_own else tools.Output(""), ts) | {"duration": None}


def _left_running(call: Call, ts: float) -> RawEvent:
    """Marks the call as started, which also ends any wait for permission to run it."""
    call.is_detached = True
    return {"id": call.id, "facts": {"started": min(call.ts, ts), "detached": True}}


def _end_facts(call: Call | None, output: tools.Output) -> RawFacts:
    return {"exitCode": output.exit_code, "detached": False if call and call.is_detached else None}
