"""Follows the turns of one Codex session: what starts each, what the model replies, and how each ends."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from board.agents.codex.calls import CallBuilder
from board.agents.codex.prompts import errand_in, is_heartbeat, prompt
from board.agents.codex.tokens import TokenCounter
from board.agents.shared import conversation
from board.agents.shared.conversation import JUST_AFTER
from board.agents.shared.envelopes import inside
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject, LimitReading, Outcome, RawEvent, without
from board.model.identity import HEADLESS
from board.model.revision import Rank

_COMPARED_CHARS = 200
_PROPOSAL = re.compile(r"^<proposed_plan>", re.MULTILINE)


class TurnBuilder(CallBuilder):
    """Builds the events of prompts, replies and the ends of turns."""

    tokens: TokenCounter = msgspec.field(default_factory=TokenCounter)
    is_copy: bool = False
    """Whether the current lines are copies from the session that this session was forked from."""
    is_in_turn: bool = False
    turn_has_calls: bool = False
    """A command typed after `!` makes a turn with a call, but with no prompt and no reply."""
    has_task: bool = False
    has_failed: bool = False
    """Whether an error is the last thing that happened in this turn."""
    mode: str = ""
    """The turn's collaboration mode, such as "plan", if the rollout names it."""
    proposal: str = ""
    """The plan that this turn has proposed, which the person is asked to approve when the turn ends."""
    goal: str = ""
    goal_prompt: str = ""
    """The id of the prompt that was made from the goal, until the turn's own prompt or its end."""
    prompt_key: str = ""
    """Identifies the latest prompt's text, so that a goal with the same words is not shown again."""
    window: int = 0
    """The context window that the rollout last named."""
    limits: list[LimitReading] = []
    """The latest reading of each of the plan's limits."""
    last_usage_id: str = ""
    usage_target: str = ""
    """The id of the model's latest event, which will carry the next usage that is reported."""

    def read_prompt(self, text: str, ts: float, attached: Iterable[str] = ()) -> Iterator[RawEvent]:
        is_first, self.has_task = not self.has_task, True
        self.is_in_turn, self.usage_target, self.proposal, self.has_failed = True, "", "", False
        event = prompt(text)
        event["detail"] = shown = "\n".join([event["detail"] or "", *attached]).strip()
        if self.agent_id and is_first:
            yield {"id": "start", "summary": shown or self.context.get("title"), "detail": shown or None}
            return
        if is_first and not self.is_copy and errand_in(text):
            # Older desktop apps show only in this way that nobody opened the session.
            self.context, self.unsent_context = (
                without(each, ["origin"]) for each in (self.context, self.unsent_context)
            )
            self.update_context({"agent": HEADLESS})
            event["kind"] = "other" if is_heartbeat(text) else "prompt"
        if self.goal_prompt and shown.removeprefix("/goal ") == self.goal:
            yield {"id": self.goal_prompt, "removed": True}
        self.goal_prompt, self.prompt_key = "", conversation.text_key(shown.removeprefix("/goal ")[:_COMPARED_CHARS])
        if shown:
            yield self.with_id(conversation.prompt_stem(text), ts, event)

    def read_goal(self, payload: JSONObject, ts: float) -> Iterator[RawEvent]:
        """`/goal words` starts a turn that has no prompt. Some clients also send the words as a message."""
        goal = as_object(payload.get("goal"))
        objective = as_text(goal.get("objective")).strip()
        is_new = objective != self.goal and bool(self.goal or not self.tokens.is_continuation)
        self.goal = objective or self.goal
        is_models = payload.get("turnId") or any(call.is_open and "goal" in call.tool for call in self.awaited.values())
        if objective and is_new and goal.get("status") == "active" and not is_models and not self.agent_id:
            if self.is_in_turn and conversation.text_key(objective[:_COMPARED_CHARS]) == self.prompt_key:
                return
            event = self.with_id("goal", ts, {"kind": "prompt", "detail": f"/goal {objective}"})
            self.is_in_turn, self.has_task, self.goal_prompt = True, True, event["id"]
            yield event

    def note_proposal(self, text: str) -> None:
        """Some releases write no `Plan` item, and leave the plan in the model's message."""
        if self.mode != "default" and "<proposed_plan>" in text and _PROPOSAL.search(text):
            self.proposal = inside(text, "proposed_plan") or self.proposal

    def read_reply(self, text: str, ts: float) -> Iterator[RawEvent]:
        self.tokens.note_model_output()
        self.note_proposal(text)
        if text.strip():
            self.has_failed = False
            shown = (is_heartbeat(text) and inside(text, "message")) or text
            reply = self.with_id(conversation.reply_stem(text), ts, {"kind": "message", "detail": shown})
            self.usage_target = reply["id"]
            yield reply

    def end_turn(self, payload: JSONObject, ts: float) -> Iterator[RawEvent]:
        was_in_turn, has_failed, proposal = self.is_in_turn, self.has_failed, self.proposal
        self.is_in_turn, self.has_failed, self.proposal, self.goal_prompt = False, False, "", ""
        was_interrupted = payload["type"] == "turn_aborted"
        finished = conversation.turn_finished(as_text(payload.get("turn_id")) or f"{ts:.3f}")
        yield from self.close_calls("interrupted" if was_interrupted else "unfinished")
        if was_interrupted:
            yield self.with_id("interrupt", ts, conversation.interrupted())
        elif error := payload.get("error"):
            has_failed, message = True, as_text(as_object(error).get("message") or error) or "The turn failed"
            yield self.with_id("error", ts, {"kind": "error", "detail": message})
        elif has_failed:
            yield {"id": finished["id"], "removed": True}  # older releases complete a turn after its error
        elif not self.agent_id and (
            was_in_turn or self.turn_has_calls or payload.get("last_agent_message") or proposal
        ):
            yield finished
            if proposal and "agent" not in self.context and not self.is_copy:
                wait: RawEvent = {"kind": "wait", "summary": "wants its plan approved", "detail": proposal}
                yield self.with_id("approval", ts + JUST_AFTER, wait)
        if self.agent_id:
            outcome: Outcome = "interrupted" if was_interrupted else "failed" if has_failed else "done"
            end = conversation.subagent_ended(self.session, ts + JUST_AFTER, Rank.TRANSCRIPT_RESULT)
            end = conversation.with_outcome(end, outcome)
            # The session's files may be read in any order, so a later file must not share the first file's `end`.
            yield self.with_id("end", ts + JUST_AFTER, end) if self.tokens.is_continuation else end
