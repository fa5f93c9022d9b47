"""The tool calls of one Codex session. Each may be told three times: as asked for, as an item, and by its output."""

from collections.abc import Iterator
from typing import Any

import msgspec

from board.agents.codex import tools
from board.agents.codex.script import calls_in
from board.agents.shared import calls
from board.agents.shared.conversation import JUST_AFTER, ranked, wait_id
from board.agents.shared.event_builder import EventBuilder, given_up
from board.agents.shared.json_values import as_number, as_object, as_text
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge

NESTED_ID_PREFIX = "exec-"

_MOST_AWAITED = 200


class Call(msgspec.Struct):
    id: str
    tool: str
    ts: float
    plan: calls.Plan | None = None
    stem: str = ""
    """Set for a call inside a script."""
    script: str = ""
    process: str = ""
    """The process that it left running, or that it writes to."""
    is_open: bool = True


class Script(msgspec.Struct):
    source: str
    ts: float
    has_calls: bool


class CallBuilder(EventBuilder):
    turn: str = ""
    awaited: dict[str, Call] = {}
    """Calls with no certain result. A command may outlive its turn, so closed ones stay for a while."""
    scripts: dict[str, Script] = {}

    @property
    def cwd(self) -> str:
        return as_text(self.context.get("cwd"))

    def asked(self, call_id: str, name: str, given: Any, ts: float) -> Iterator[RawEvent]:
        if name == "exec" and type(given) is str:
            yield from self._script(call_id, given, ts)
            return
        event = tools.describe_call(name, given, self.cwd) | {"id": call_id}
        process = str(as_object(given).get("session_id", "")) if name == "write_stdin" else ""
        yield self._opened(event, Call(call_id, event["tool"], ts, tools.plan_set_by(name, given), process=process))
        if name == tools.QUESTION:
            link = {"id": wait_id(call_id), "ts": ts + JUST_AFTER, "facts": {"call": call_id}}
            yield merge(calls.question_wait(event, as_object(given)), link)

    def answered(self, call_id: str, raw_output: Any, ts: float) -> Iterator[RawEvent]:
        output = tools.read_output(raw_output)
        if call_id in self.scripts:
            yield from self._script_ended(call_id, output, ts)
        elif call := self.awaited.get(call_id):
            if output.running and call.tool == tools.SHELL:
                call.process = output.running
                yield _left_running(call, ts) | {"detail": output.text or None}
                return
            yield self._closed(call, output, ts)
            if call.tool == tools.QUESTION:
                yield {"id": wait_id(call_id), "duration": round(max(0, ts - call.ts), 3)}
            if call.process and output.ok is not None:
                # Older releases tell how a long command ended only to the call that polls it.
                for command in [other for other in self.awaited.values() if other.process == call.process]:
                    yield self._closed(command, output, ts)

    def item_completed(self, item: JSONObject, turn: str, began: float, ts: float) -> Iterator[RawEvent]:
        event, item_id = self._described(item), as_text(item.get("id"))
        stem = tools.script_stem(event, turn or self.turn) if item_id.startswith(NESTED_ID_PREFIX) else ""
        call = next(
            (call for call in self.awaited.values() if (call.stem == stem if stem else call.id == item_id)), None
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
            event = self.numbered(stem, event)
        yield merge(event, ranked(Rank.TRANSCRIPT_RESULT, outcome="denied" if status == "declined" else "done"))

    def close_calls(self, outcome: str) -> list[RawEvent]:
        still_open = [call for call in self.awaited.values() if call.is_open]
        for call in still_open:
            call.is_open = False
        self.scripts = {}
        return given_up((call.id for call in still_open), outcome)

    def _described(self, item: JSONObject) -> RawEvent:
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

    def _opened(self, event: RawEvent, call: Call) -> RawEvent:
        self.awaited[call.id] = call
        if len(self.awaited) > _MOST_AWAITED:
            del self.awaited[next(iter(self.awaited))]
        return merge(event, {"facts": {"pending": True}})

    def _closed(self, call: Call, output: tools.Output, ts: float) -> RawEvent:
        del self.awaited[call.id]
        ok = output.ok is not False if output.outcome != "interrupted" else None
        duration = None if output.outcome == "denied" else round(max(0, ts - call.ts), 3)
        detail = None if ok and call.tool == tools.PATCH else output.text or None
        facts = ranked(Rank.TRANSCRIPT_RESULT, outcome=output.outcome, plan=call.plan if ok else None)
        return {"id": call.id, "ts": call.ts, "ok": ok, "duration": duration, "detail": detail} | facts

    def _script(self, script_id: str, source: str, ts: float) -> Iterator[RawEvent]:
        script = self.scripts[script_id] = Script(source, ts, has_calls=False)
        for name, given in calls_in(source):
            event = tools.describe_call(name, given, self.cwd)
            if not tools.is_unknown_command(event):
                script.has_calls = True
                event = self.numbered(stem := tools.script_stem(event, self.turn), event)
                plan = tools.plan_set_by(name, given)
                yield self._opened(event, Call(event["id"], event["tool"], ts, plan, stem, script_id))

    def _script_ended(self, script_id: str, output: tools.Output, ts: float) -> Iterator[RawEvent]:
        """Settles the calls that had no item. The script's output belongs to one only if it was alone."""
        script = self.scripts.pop(script_id)
        left = [call for call in self.awaited.values() if call.script == script_id and call.is_open]
        if not script.has_calls:
            event = calls.other_call("exec", "tool", {"script": script.source}, f"Script: {script.source.strip()}")
            yield event | {"id": script_id, "ts": script.ts}
            self.awaited[script_id] = Call(script_id, "exec", script.ts)
            yield self._closed(self.awaited[script_id], output, ts)
        if output.running:
            return
        if output.ok is False and left:
            yield self._closed(left.pop(0), output, ts)
            for call in left:
                del self.awaited[call.id]
            yield from given_up((call.id for call in left), "unfinished")
            return
        for call in left:
            if call.tool == tools.SHELL and '"session_id"' in output.text:
                yield _left_running(call, ts)
            elif call.tool == tools.SHELL or output.outcome != "done":
                call.is_open = False  # its item may still come
                own = tools.read_output(output.text) if len(left) == 1 and output.ok else tools.Output("")
                result = {"id": call.id, "ok": own.ok, "detail": own.text or None}
                yield result | ranked(Rank.GUESSED_RESULT, outcome=output.outcome)
            else:
                is_own = len(left) == 1 and call.plan is None
                yield self._closed(call, output if is_own else tools.Output(""), ts) | {"duration": None}


def _left_running(call: Call, ts: float) -> RawEvent:
    """That it started also shows that any permission was given."""
    return {"id": call.id, "facts": {"started": min(call.ts, ts)}}
