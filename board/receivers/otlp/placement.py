"""Decides which session each span of a trace belongs to, and which of its events are shown.

A span is exported when it ends, so it usually comes before the ancestors that say whose it is. It is placed at once by
what is known, and placed again when an ancestor arrives. The result depends only on which spans have arrived.
"""

from collections.abc import Iterable
from typing import NamedTuple

from board.model.event import Event, without
from board.model.event_ids import TELEMETRY_PREFIX
from board.receivers.otlp.span_table import NO_TEXT, Node, Part, SpanTable, TraceFacts

_WORK = ("model", "tool")
_MOST_ANCESTORS = 100
_JUST_AFTER = 2e-6
"""Puts a turn's end after its last reply. A program may start its next turn within a millisecond."""


class Place(NamedTuple):
    """What a span inherits from its ancestors, itself included."""

    session: str
    conversation: str = ""
    """The first conversation that an ancestor names."""
    parent: str = ""
    """The session that called this one, if it is a subagent's."""
    agent: Node | None = None
    tool: Node | None = None
    """The call that the span is inside of, within its agent."""
    entry: Node | None = None
    is_incomplete: bool = False
    """Whether an ancestor is certain to arrive later."""


class Trace:
    """One trace, while one request's spans are added to it. Only the spans that those affect are read."""

    def __init__(self, trace_id: str, table: SpanTable) -> None:
        self.id = trace_id
        self._table = table
        stored = table.facts(trace_id)
        self._is_new = stored is None
        self.facts = stored or TraceFacts()
        self._nodes: dict[str, Node | None] = {}
        self._places: dict[str, Place] = {}
        self._first_prompts: dict[tuple[str, str, str], tuple[float, str]] = {}

    def add(self, new: list[Node]) -> list[Node]:
        """Returns the spans whose events may be new or different now."""
        former_conversation = self.facts.conversation
        for node in new:
            if known := self._node(node.span):
                node.learned = known.learned
            self._nodes[node.span] = node
            self._note(node)
        affected = {node.span: node for node in new}
        if not self.facts.has_work:
            return list(affected.values())
        if self.facts.conversation != former_conversation and not self._is_new:
            affected |= self._held(self._table.nodes(self.id))
        pending = [] if self._is_new else list(affected)
        while pending:
            children = self._held(self._table.children(self.id, pending.pop()))
            pending += children.keys() - affected.keys()
            affected |= children
        for node in list(affected.values()):
            affected |= self._tell_ancestors(node)
        for prompt in () if self._is_new else {node.prompt for node in affected.values() if node.prompt}:
            affected |= self._earliest_others(prompt, affected)
        for node in affected.values():
            if node.prompt and not self.place(node).tool:
                key, order = self._prompt_key(node), (node.start, node.span)
                self._first_prompts[key] = min(order, self._first_prompts.get(key, order))
        return list(affected.values())

    def event_id(self, node: Node, part: Part) -> str:
        return f"{TELEMETRY_PREFIX}{self.id}-{node.span}-{part}"

    def place(self, node: Node) -> Place:
        # A loop in place of recursion, because a trace may be deep, or its spans may name each other as parents.
        line: dict[str, Node] = {}
        above: Node | None = node
        while above and above.span not in self._places and above.span not in line:
            line[above.span] = above
            above = self._node(above.parent)
        place = self._places.get(above.span) if above else None
        for member in reversed(line.values()):
            is_incomplete = bool(member.parent) and member.is_parent_remote is False
            place = place or Place(self.facts.conversation or self.id, is_incomplete=is_incomplete)
            place = self._places[member.span] = self._below(place, member)
        return self._places[node.span]

    def events(self, node: Node, given: dict[Part, Event]) -> dict[Part, Event]:
        """The span's events as they belong in its session. One that must not show has `removed`."""
        place = self.place(node)
        if self._ends_turn(node, place) or "end" in given:
            given = given | {"end": _ending(node, place, given.get("end", {}))}
        events = {}
        for part, event in given.items():
            event = without(event, ("model", "parent", "removed"))
            event |= {"session": place.session, "id": self.event_id(node, part)}
            if place.parent:
                event["parent"] = place.parent
            if part == "usage" and "model" in event["usage"] and node.role != "embedding" and not place.tool:
                event["model"] = event["usage"]["model"]
            elif part == "call" and node.learned.child:
                event |= {"kind": "subagent", "facts": {**event.get("facts", {}), "child": node.learned.child}}
            elif part == "failure":
                # An agent may try again, and its own span says if it gave up. With no agent, nothing else would.
                event["kind"] = "error" if place.entry and not place.agent and not place.tool else "other"
            if part == "usage" and (node.role != "model" or place.tool):
                is_total = node.role == "agent" and not place.tool
                event["facts"] = {**event.get("facts", {}), "usageOf": "sum" if is_total else "side"}
            events[part] = event | {"removed": not self._is_shown(node, place, part)}
        return events

    def _earliest_others(self, prompt: str, affected: dict[str, Node]) -> dict[str, Node]:
        """Of the unaffected spans with this prompt, only the earliest in each run can start or stop showing it."""
        earliest: dict[tuple[str, str, str], Node] = {}
        stored = self._held(self._table.with_prompt(self.id, prompt)).values()
        for node in sorted(stored, key=lambda node: (node.start, node.span)):
            if node.span not in affected and not self.place(node).tool:
                earliest.setdefault(self._prompt_key(node), node)
        return {node.span: node for node in earliest.values()}

    def _below(self, above: Place, node: Node) -> Place:
        place = above._replace(entry=node) if node.is_entry and not above.entry else above
        if node.conversation and not above.conversation:
            session = above.session if above.agent else node.conversation
            place = place._replace(conversation=node.conversation, session=session)
        if node.role == "tool":
            return place._replace(tool=node)
        if node.role != "agent":
            return place
        caller = above.agent
        if caller and not above.tool and (node.name or node.title) in ("", caller.name or caller.title):
            return place  # two instrumentations have each made a span for one run
        if not (caller or above.tool or node.is_nested):
            return place._replace(agent=node)
        is_own = node.conversation not in ("", above.session, above.conversation, above.parent)
        session = node.conversation if is_own else f"{node.span}-{self.id}"
        return place._replace(session=session, parent=above.session, agent=node, tool=None)

    def _tell_ancestors(self, node: Node) -> dict[str, Node]:
        """Notes on the ancestors what this span makes needless or known. Returns those that have learned something."""
        place, changed = self.place(node), {}
        is_agents_own = place.agent is node
        if node.role in _WORK and place.entry and not place.agent and not place.entry.learned.has_work_below:
            place.entry.learned.has_work_below = True
            changed[place.entry.span] = place.entry
        if node.effect and place.agent and place.agent.learned.effect_below != node.effect:
            place.agent.learned.effect_below = node.effect
            changed[place.agent.span] = place.agent
        above = self._node(node.parent)
        if is_agents_own and above and (tool := self.place(above).tool) and tool.learned.child != place.session:
            tool.learned.child = place.session
            changed[tool.span] = tool
        if above and node.is_log:
            changed[above.span] = above
        has_usage = node.has_usage and not (node.is_log and above and above.role == "model" and above.has_usage)
        has_usage = has_usage and node.role != "embedding"
        has_prompt = bool(node.prompt and not place.tool)
        seen = {node.span}
        while above and above.span not in seen and (has_usage or has_prompt or node.reply):
            seen.add(above.span)
            learned = above.learned
            before = (learned.has_usage_below, learned.has_prompt_below, learned.has_same_reply_below)
            learned.has_usage_below |= has_usage and above.has_usage
            learned.has_prompt_below |= has_prompt and bool(above.prompt)
            if node.reply and above.reply in (node.reply, NO_TEXT) and not place.tool:
                learned.has_same_reply_below |= self.place(above).session == place.session
            if before != (learned.has_usage_below, learned.has_prompt_below, learned.has_same_reply_below):
                changed[above.span] = above
            above = self._node(above.parent) if len(seen) < _MOST_ANCESTORS else None
        return changed

    def _is_shown(self, node: Node, place: Place, part: Part) -> bool:
        learned = node.learned
        if node.role == "other" and not learned.has_work_below:
            return False
        match part:
            case "end":
                return self._ends_turn(node, place)
            case "usage" if node.is_log:
                span = self._node(node.parent)
                return not (span and span.role == "model" and span.has_usage)
            case "usage":
                return not learned.has_usage_below  # else it is a total, or an outer layer's copy
            case "reply" | "thinking":
                return not (place.tool or learned.has_same_reply_below)
            case "prompt" if node.role == "other":
                return not learned.has_prompt_below
            case "prompt" if place.agent is not node:
                if place.tool or (place.agent and place.agent.prompt):
                    return False
                return self._first_prompts.get(self._prompt_key(node)) == (node.start, node.span)
        return True

    def _ends_turn(self, node: Node, place: Place) -> bool:
        if place.agent is node:
            # While an ancestor is missing, this agent may yet turn out to be a subagent, whose caller works on.
            return bool(place.parent) or not (place.is_incomplete or node.learned.effect_below == "handoff")
        if place.entry is not node or not node.learned.has_work_below:
            return False
        return node.role == "other" or (node.role == "model" and node.outcome == "done" and not node.calls_tools)

    def _prompt_key(self, node: Node) -> tuple[str, str, str]:
        """A prompt is shown once in an agent's run, however many requests were made for it."""
        place = self.place(node)
        return node.prompt if node.role != "other" else "", place.session, place.agent.span if place.agent else ""

    def _note(self, node: Node) -> None:
        facts = self.facts
        facts.has_work = facts.has_work or node.role != "other"
        named = (node.start, node.conversation)
        if node.conversation and (not facts.conversation or named < (facts.named_at, facts.conversation)):
            facts.named_at, facts.conversation = named

    def _node(self, span: str) -> Node | None:
        if span and span not in self._nodes and not self._is_new:
            self._nodes[span] = self._table.node(self.id, span)
        return self._nodes.get(span)

    def _held(self, stored: Iterable[Node]) -> dict[str, Node]:
        """The one object for each of these spans that this trace works with."""
        held = {node.span: self._nodes.get(node.span) or node for node in stored}
        self._nodes.update(held)
        return held


def _ending(node: Node, place: Place, given: Event) -> Event:
    """`given` holds the text of an error, if the span had one."""
    ending: Event = {"ts": node.end + _JUST_AFTER, "kind": "idle", "summary": "Finished its turn"}
    outcome = "unfinished" if node.outcome == "done" and node.learned.effect_below == "pause" else node.outcome
    if outcome == "failed":
        ending = without(ending, ["summary"]) | {"kind": "error", "detail": given.get("detail", "Failed")}
    elif outcome == "unfinished":
        ending["summary"] = "Its turn ended"
    if place.parent:
        ending["kind"] = "end"
    # A span that is no agent's may have caught the failure of its last request, so it does not say "done".
    return ending | {"facts": {"outcome": outcome}} if node.role == "agent" else ending
