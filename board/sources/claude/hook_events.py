"""Claude Code's hook payloads as events. All that it must remember is read back from the log, so restarts are safe."""

from collections.abc import Callable, Iterable, Iterator

from board.core import fields
from board.core.event import BadEvent, Event
from board.core.identity import HEADLESS
from board.core.revision import merge
from board.core.status import AT_REST
from board.sources.claude import conversation
from board.sources.claude.conversation import subagent_session, wait_id
from board.sources.claude.hook_calls import CallHooks
from board.sources.hooks import calls_left_open, claim, labels, left_unfinished, whereabouts
from board.sources.project import project_of
from board.sources.source import Delivery, Known, NotUnderstood, Rank, as_objects, as_text

_NOTHING_TO_SHOW = frozenset(
    "Setup InstructionsLoaded UserPromptExpansion PreSkillShellCommand CwdChanged FileChanged ConfigChange "
    "DirectoryAdded WorktreeCreate WorktreeRemove TeammateIdle TaskCreated TaskCompleted PreCompact "
    "PreModelSwitch".split()
)
_STARTS = {"resume": "Session resumed", "fork": "Session forked", "clear": "Session started by /clear"}
_START_LEAD_SECONDS = 0.3
_MOST_DRAFTS = 100


class HookTranslator:
    def __init__(self, known: Known) -> None:
        self._known = known
        self._drafts: dict[str, str] = {}
        """By session, the reply that is still streaming."""

    def __call__(self, delivery: Delivery) -> Iterable[Event]:
        name = as_text(delivery.payload.get("hook_event_name"))
        if not name:
            raise BadEvent("'hook_event_name' is missing: this route takes Claude Code's hook payload as it is")
        if name in _NOTHING_TO_SHOW:
            return []
        if name not in _HANDLERS:
            raise NotUnderstood(name[:60])
        if len(self._drafts) > _MOST_DRAFTS:
            del self._drafts[next(iter(self._drafts))]
        hook = _Hook(self._known, delivery, self._drafts)
        return hook.completed(_HANDLERS[name](hook))


class _Hook(CallHooks):
    def __init__(self, known: Known, delivery: Delivery, drafts: dict[str, str]) -> None:
        payload = delivery.payload
        self.agent_id = as_text(payload.get("agent_id"))
        try:
            self.root_id = fields.session_id(payload.get("session_id"))
            session_id = fields.session_id(subagent_session(self.agent_id)) if self.agent_id else self.root_id
        except ValueError as error:
            raise BadEvent(f"'session_id' and 'agent_id' {error}") from None
        super().__init__(known, delivery, session_id)
        self.drafts = drafts

    def completed(self, events: Iterable[Event]) -> list[Event]:
        """Adds what every payload says of its session to the first of that session's events."""
        # One with no kind only adds to a stored event, which keeps its time.
        whole = [{"session": self.session_id, "ts": self.at if "kind" in event else None} | event for event in events]
        own = [index for index, event in enumerate(whole) if event["session"] == self.session_id and "kind" in event]
        if own and self.agent_id and self.session is None and whole[own[0]]["id"] != "start":
            return self.completed([*self.on_subagent_start(), *whole])
        if own:
            whole[own[0]] = merge(self._news(), whole[own[0]])
        return whole

    def _news(self) -> Event:
        session, given = self.session, labels(self.delivery)
        news: Event = {"model": self.text("model"), "source": conversation.SOURCE_NAME, "facts": {}}
        if self.agent_id:
            news |= {"agent": self.agent_id, "name": self.text("agent_type"), "task": given.get("task")}
        else:
            news |= {"title": self.text("session_title"), "facts": whereabouts(self.delivery, session)}
            news |= given | {"model": news["model"] or (None if session and session.model else given.get("model"))}
            if not given.keys() & {"agent", "name"}:
                news |= self._opener()
        # The payload's cwd follows the shell's `cd`. The session's is where it started.
        if self.text("cwd") and not (session and session.digest.value("cwd")):
            news["cwd"] = self.text("cwd")
            news["facts"]["project"] = project_of(self.text("cwd"))
        held = self._held()
        return {name: value for name, value in news.items() if value and held.get(name) != value}

    def _held(self) -> Event:
        if self.session is None:
            return {}
        held = {name: self.session.digest.value(name) for name in ("model", "source", "title")}
        identity = self.session.identity
        return held | ({"agent": identity.agent_id, "name": identity.name, "task": identity.task} if identity else {})

    def _opener(self) -> Event:
        """How a session is resumed says nothing of who first opened it."""
        if self.text("source") == "resume" or self.known.event(self.session_id, "resume-1"):
            return {}
        if "nested" in self.delivery.context:
            return {"agent": HEADLESS}  # another agent opened this terminal
        is_known = self.session is not None and self.session.identity is not None
        return {} if is_known else conversation.opener(self.delivery.context.get("entrypoint", ""))

    def _once(self, stem: str, event: Event, key: str | None = None) -> Event:
        return merge(event, claim(self.known, self.session_id, stem, key or self.delivery.key))

    def _note(self, kind: str, summary: str) -> Event:
        return {"id": f"{kind}-{self.delivery.key}", "kind": kind, "summary": summary}

    def _reply(self, text: str) -> Event:
        """MessageDisplay and Stop both report a turn's last reply, and share its `prompt_id`."""
        return self._once(conversation.reply_stem(text), {"kind": "message", "detail": text}, self.text("prompt_id"))

    def _close_calls(self, outcome: str) -> Iterator[Event]:
        return calls_left_open([self.session] if self.session else [], outcome, self.at)

    def on_session_start(self) -> Iterator[Event]:
        source = self.text("source")
        if source == "compact":
            return
        event = self._note("session", _STARTS.get(source, "Session started"))
        if self.delivery.context:
            # Hooks run side by side, and a start that seemed to follow the first prompt would show as idle.
            ended = self.session.digest.marks.get("activity") if self.session else None
            earliest = ended.ts + 0.001 if ended and ended.value == "end" and ended.ts < self.at else 0
            event["ts"] = max(self.at - _START_LEAD_SECONDS, earliest)
        yield self._once("resume", event) if source == "resume" else event

    def on_session_end(self) -> Iterator[Event]:
        yield self._note("end", "Cleared" if self.text("reason") == "clear" else "Session ended")
        yield from left_unfinished(self.known.family(self.session_id), self.at)

    def on_prompt(self) -> Iterator[Event]:
        yield self._once(conversation.prompt_stem(self.text("prompt")), conversation.prompt(self.text("prompt")))

    def on_message(self) -> Iterator[Event]:
        earlier = self.drafts.pop(self.session_id, "")
        text = (earlier if self.payload.get("index") else "") + self.text("delta")
        if not self.payload.get("final"):
            self.drafts[self.session_id] = text
        elif text.strip():
            # The terminal may draw a reply after the calls that follow it have started.
            yield {"ts": min([self.at, *(call.ts - 0.001 for call in self.open_calls.values())])} | self._reply(text)

    def on_stop(self) -> Iterator[Event]:
        finished = self._note("idle", "Finished its turn")
        if self.text("last_assistant_message").strip():
            yield (reply := self._reply(self.text("last_assistant_message")))
            finished = conversation.turn_finished(reply["id"])
        tasks = as_objects(self.payload.get("background_tasks"))
        running = sum(task.get("status") in (None, "running", "pending") for task in tasks)
        yield finished | {"facts": {"background": running or None}}
        yield from self._close_calls("unfinished")

    def on_failure(self) -> Iterator[Event]:
        text = self.text("last_assistant_message") or f"API error: {self.text('error')}"
        yield self._reply(text) | {"kind": "error"}
        yield from self._close_calls("unfinished")

    def on_interrupt(self) -> Iterator[Event]:
        if (draft := self.drafts.pop(self.session_id, "")).strip():
            yield self._reply(draft)
        yield self._once("interrupt", conversation.interrupted())
        for call_id in self.open_calls:
            yield from self.wait_answered(call_id, self.at)
        yield from self._close_calls("denied" if self.text("reason") == "permission_denied" else "interrupted")

    def on_notification(self) -> Iterator[Event]:
        """Each repeats an earlier hook, so it counts only where that one was missed."""
        kind = self.text("notification_type")
        activity = self.session.digest.value("activity") if self.session else None
        was_asked = any(self.known.event(self.session_id, wait_id(call_id)) for call_id in self.open_calls)
        family = self.known.family(self.session_id)
        is_known = was_asked or any(member.digest.value("activity") == "wait" for member in family)
        if kind in ("permission_prompt", "elicitation_dialog") and not is_known:
            yield self._note("wait", self.text("message") or "needs an answer")
        elif kind == "idle_prompt" and activity not in ("idle", "error", "session", "end"):
            yield self._note("idle", "Waits for the next prompt")

    def on_elicitation(self) -> Iterator[Event]:
        yield self._note("wait", f'{self.text("mcp_server_name")} asks "{self.text("message")}"')

    def on_elicitation_result(self) -> Iterator[Event]:
        yield self._note("other", f"Answered {self.text('mcp_server_name')}: {self.text('action')}")

    def on_subagent_start(self) -> Iterator[Event]:
        call = {"subagent_type": self.text("agent_type")}
        call |= self.only_open_subagent_call(self.root_id, self.text("agent_type"))
        yield conversation.subagent_started(self.agent_id, self.root_id, call, self.at - 0.001, Rank.HOOK)

    def on_subagent_stop(self) -> Iterator[Event]:
        # Compaction and other side requests stop without ever having started.
        if not self.agent_id or (self.session is None and not self.text("agent_type")):
            return
        if self.text("last_assistant_message").strip():
            yield self._reply(self.text("last_assistant_message"))
        yield conversation.subagent_ended(self.agent_id, self.at, Rank.HOOK_RESULT)
        yield from self._close_calls("unfinished")

    def on_compact(self) -> Iterator[Event]:
        event = conversation.compacted(self.text("trigger")) | {"detail": self.text("compact_summary") or None}
        yield self._once("compact", event)

    def on_model_switch(self) -> Iterator[Event]:
        is_working = self.session is not None and self.session.digest.value("activity") not in AT_REST
        note = self._note("other" if is_working else "session", f"Switched to {self.text('to_model')}")
        yield note | {"model": self.text("to_model")}


_HANDLERS: dict[str, Callable[[_Hook], Iterable[Event]]] = {
    "SessionStart": _Hook.on_session_start,
    "SessionEnd": _Hook.on_session_end,
    "UserPromptSubmit": _Hook.on_prompt,
    "MessageDisplay": _Hook.on_message,
    "PreToolUse": _Hook.on_call,
    "PostToolUse": _Hook.on_result,
    "PostToolUseFailure": _Hook.on_result,
    "PermissionDenied": _Hook.on_result,
    "PostToolBatch": _Hook.on_batch,
    "PermissionRequest": _Hook.on_permission_request,
    "Notification": _Hook.on_notification,
    "Elicitation": _Hook.on_elicitation,
    "ElicitationResult": _Hook.on_elicitation_result,
    "Stop": _Hook.on_stop,
    "StopFailure": _Hook.on_failure,
    "Interrupt": _Hook.on_interrupt,
    "SubagentStart": _Hook.on_subagent_start,
    "SubagentStop": _Hook.on_subagent_stop,
    "PostCompact": _Hook.on_compact,
    "PostModelSwitch": _Hook.on_model_switch,
}
