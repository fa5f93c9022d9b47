"""One conversation in a Claude Code transcript, the main one or a subagent's, line by line into events."""

from collections.abc import Iterable, Iterator

import msgspec

from board.agents.claude import dialect, lines, tools
from board.agents.claude.dialect import tagged
from board.agents.shared import conversation
from board.agents.shared.calls import Plan
from board.agents.shared.conversation import JUST_AFTER
from board.agents.shared.event_builder import EventBuilder, given_up
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge, token_count

_REMEMBERED_INPUT = (*tools.SUBAGENT_TOOLS, "TodoWrite", "TaskCreate", "TaskUpdate")
_TURN_ENDS = ("end_turn", "stop_sequence", "refusal")


class Call(msgspec.Struct):
    """A call whose result is still to come."""

    name: str
    ts: float
    given: JSONObject
    started: float | None = None
    child: str = ""


class Thread(EventBuilder):
    call: JSONObject = {}
    """For a subagent, its type and description."""
    seen: set[str] = set()
    open_calls: dict[str, Call] = {}
    early_starts: dict[str, float] = {}
    children: set[str] = set()
    plan: Plan = []
    request: RawEvent = {}
    """The event that carries the usage of the latest model request."""
    unfinished_reply: str = ""
    is_in_turn: bool = False
    is_local: bool = False
    """Whether the line before announced a command that never reaches the model."""

    def introduce(self, call: JSONObject) -> None:
        self.call = {name: as_text(call.get(name)) for name in ("subagent_type", "description")}
        self.learn(name=self.call["subagent_type"], title=self.call["description"], parent=self.parent)

    def read(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        # Compaction may append old lines again. Their usage, which may be zeroed, must not count either.
        uuid = as_text(line.get("uuid"))
        if uuid in self.seen or (line["type"] == "attachment" and not lines.queued_prompt(line)):
            return
        if uuid:
            self.seen.add(uuid)
        self._learn_context(line)
        yield from self.complete(self._events(line, ts, is_copied), ts)

    def _learn_context(self, line: JSONObject) -> None:
        self.learn_folder(as_text(line.get("cwd")))
        if "source" not in self.context and line.get("type") in ("user", "assistant"):
            # The first line decides: a session may be resumed another way.
            identity = {"agent": self.agent_id} if self.agent_id else dialect.opener(lines.entrypoint(line))
            self.learn(source=dialect.SOURCE_NAME, **identity)
        if (branch := as_text(line.get("gitBranch"))) != self.context.get("branch") and branch != "HEAD":
            self.learn(branch=branch)

    def _events(self, line: JSONObject, ts: float, is_copied: bool) -> Iterable[RawEvent]:
        match line["type"], line.get("subtype"):
            case "assistant", _:
                return self._from_model(line, ts, is_copied)
            case "user", _:
                return self._from_user(line, ts, is_copied)
            case "attachment", _:
                return self._prompt(line, lines.queued_prompt(line), ts, is_queued=True)
            case "call-started", _ if call := self.open_calls.get(as_text(line.get("toolUseId"))):
                call.started = ts
                return [{"id": line["toolUseId"], "facts": {"started": ts}}]
            case "call-started", _:
                # A call may start while its message streams, before the line that holds it is written.
                self.early_starts[as_text(line.get("toolUseId"))] = ts
            case "system", "compact_boundary":
                trigger = as_text(as_object(line.get("compactMetadata")).get("trigger"))
                return [self.numbered("compact", conversation.compacted(trigger))]
            case "system", "turn_duration" if self.is_in_turn:
                return self._end_turn(ts)
            case "system", "local_command":
                return self._local(as_text(line.get("content")), line)
        return []

    def _from_model(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        message = as_object(line.get("message"))
        is_synthetic = message.get("model") == "<synthetic>"
        if not is_synthetic:
            self.learn(model=as_text(message.get("model")))
        self.is_in_turn = True
        events = [
            event
            for index, block in enumerate(lines.message_blocks(line))
            for event in self._block(block, line, index, ts)
        ]
        if not is_synthetic and not line.get("isAbortedMidStream"):
            events += self._attach_usage(events, line, message, is_copied)
        yield from events
        if line.get("isApiErrorMessage"):
            self.is_in_turn = False
        elif self.unfinished_reply and message.get("stop_reason") in _TURN_ENDS:
            yield from self._end_turn(ts)

    def _block(self, block: JSONObject, line: JSONObject, index: int, ts: float) -> Iterator[RawEvent]:
        self.unfinished_reply = ""
        if block.get("type") == "text" and as_text(block.get("text")).strip():
            kind = "error" if line.get("isApiErrorMessage") else "message"
            reply = self.numbered(conversation.reply_stem(block["text"]), {"kind": kind, "detail": block["text"]})
            self.unfinished_reply = reply["id"]
            yield reply
        elif block.get("type") == "thinking" and as_text(block.get("thinking")).strip():
            yield {"id": f"{lines.line_id(line)}-{index}", "kind": "thinking", "detail": block["thinking"]}
        elif block.get("type") == "tool_use" and (call_id := as_text(block.get("id"))):
            name, given = as_text(block.get("name")) or "Tool", as_object(block.get("input"))
            started = self.early_starts.pop(call_id, None)
            self.open_calls[call_id] = Call(name, ts, given if name in _REMEMBERED_INPUT else {}, started)
            call = tools.describe_call(name, given, self.context.get("cwd", ""))
            yield merge(call, {"id": call_id, "facts": {"pending": True, "started": started}})
            if name in tools.QUESTION_TOOLS:
                link = {"id": conversation.wait_id(call_id), "ts": ts + JUST_AFTER, "facts": {"call": call_id}}
                yield merge(tools.describe_wait(call, given), link)

    def _attach_usage(
        self, events: list[RawEvent], line: JSONObject, message: JSONObject, is_copied: bool
    ) -> list[RawEvent]:
        """Every line of a message repeats its usage. It rides on the first event, at its largest."""
        request = as_text(message.get("id") or line.get("requestId")) or lines.line_id(line)
        usage: RawEvent = lines.tokens(as_object(message.get("usage"))) | {
            "model": message.get("model"),
            "request": request,
        }
        is_same_request = self.request.get("usage", {}).get("request") == request
        if token_count(usage) <= (token_count(self.request["usage"]) if is_same_request else 0):
            return []
        carried: RawEvent = {"usage": usage, "facts": {"copied": is_copied or None}}
        if is_same_request:
            self.request = self.request | carried
            return [self.request]
        if not events:
            # Hidden reasoning leaves a line with nothing to show but its cost.
            events.append({"id": f"request-{request}", "kind": "thinking", "summary": "Thinking"})
        events[0] = merge(events[0], carried)
        self.request = {"id": events[0]["id"], **carried}
        return []

    def _end_turn(self, ts: float) -> Iterator[RawEvent]:
        self.is_in_turn = False
        if self.agent_id:
            yield conversation.subagent_ended(self.session, ts + JUST_AFTER, Rank.TRANSCRIPT_RESULT)
        else:
            yield conversation.turn_finished(self.unfinished_reply or f"{ts:.3f}") | {"ts": ts + JUST_AFTER}
        self.unfinished_reply = ""

    def _from_user(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        blocks = lines.message_blocks(line)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            yield from self._result(
                block, line, line.get("toolUseResult") if len(results) == 1 else None, ts, is_copied
            )
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        text = lines.typed_text(rest)
        if line.get("isCompactSummary"):
            if count := self.occurrences.get("compact"):
                yield {"id": f"compact-{count}", "detail": text}
        elif text.startswith("[Request interrupted by user"):
            self.is_in_turn = False
            yield from self._close_calls("interrupted")
            yield self.numbered("interrupt", conversation.interrupted())
        elif line.get("isMeta") and line.get("promptSource") is None:
            self.is_local = text.startswith(("<local-command-caveat>", "Caveat:"))
        elif text.startswith(("<command-name>", "<local-command-", "<bash-")) or (
            self.is_local and lines.slash_command(text)
        ):
            yield from self._local(text, line)
        elif rest:
            yield from self._prompt(line, rest, ts, is_queued=bool(results))

    def _prompt(self, line: JSONObject, blocks: list[JSONObject], ts: float, *, is_queued: bool) -> Iterator[RawEvent]:
        text = lines.typed_text(blocks)
        text = lines.slash_command(text) or text
        shown = "\n".join([text, *(tools.text_of([block]) for block in blocks if block.get("type") != "text")]).strip()
        self.is_in_turn, self.is_local = True, False
        if self.agent_id and "start" not in self.occurrences:
            self.occurrences["start"] = 1
            rank = Rank.TRANSCRIPT_RESULT if self.call else Rank.TRANSCRIPT
            start = dialect.subagent_started(self.agent_id, self.parent, self.call | {"prompt": shown}, ts, rank)
            yield {name: value for name, value in start.items() if value and name != "session"}
            return
        if not is_queued:
            yield from self._close_calls("unfinished")
        origin = as_object(line.get("origin")).get("kind")
        injected = origin not in (None, "human") or line.get("promptSource") == "system"
        yield self.numbered(conversation.prompt_stem(text), dialect.prompt(shown, injected=injected))
        if (finished := tagged(text, "task-id")) in self.children and dialect.is_injected(text):
            yield conversation.subagent_ended(dialect.subagent_session(finished), ts, Rank.TRANSCRIPT)

    def _local(self, text: str, line: JSONObject) -> Iterator[RawEvent]:
        """What the person ran in the terminal itself. It starts no turn."""
        self.is_local = False
        shell = tagged(text, "bash-input")
        if summary := lines.slash_command(text) or (shell and f"! {shell}"):
            yield {
                "id": f"local-{lines.line_id(line)}",
                "kind": "other" if self.is_in_turn else "session",
                "summary": summary,
            }
        elif self.last_event.get("id", "").startswith("local-"):
            output = [tagged(text, tag) for tag in ("local-command-stdout", "bash-stdout", "bash-stderr")]
            yield {"id": self.last_event["id"], "detail": "\n".join(filter(None, output)) or None}

    def _result(
        self, block: JSONObject, line: JSONObject, result: object, ts: float, is_copied: bool
    ) -> Iterator[RawEvent]:
        call_id = as_text(block.get("tool_use_id"))
        call = self.open_calls.pop(call_id, None)
        if call is None:
            return
        ok = not block.get("is_error")
        event = tools.describe_result(call.name, result if ok else None, block.get("content"))
        facts: RawEvent = {"outcome": "done" if ok else lines.outcome_of_failure(line, event["detail"] or "")}
        if ok and (plan := tools.plan_after(self.plan, call.name, call.given, result)) is not None:
            self.plan = facts["plan"] = plan
        child = call.child or (as_text(as_object(result).get("agentId")) if call.name in tools.SUBAGENT_TOOLS else "")
        facts |= {"child": dialect.subagent_session(child) if child else None, "rank": int(Rank.TRANSCRIPT_RESULT)}
        duration = None if facts["outcome"] == "denied" else round(max(0, ts - (call.started or call.ts)), 3)
        yield event | {"id": call_id, "ts": call.ts, "ok": ok, "duration": duration, "facts": facts}
        if call.name in tools.QUESTION_TOOLS:
            yield {"id": conversation.wait_id(call_id), "duration": round(max(0, ts - call.ts), 3)}
        if child and not is_copied:
            self.children.add(child)
            yield dialect.subagent_started(child, self.session, call.given, call.ts, Rank.HOOK_RESULT)
            if as_object(result).get("status") != "async_launched":
                yield conversation.subagent_ended(dialect.subagent_session(child), ts, Rank.TRANSCRIPT)

    def _close_calls(self, outcome: str) -> Iterator[RawEvent]:
        yield from given_up(self.open_calls, outcome)
        self.open_calls = {}
