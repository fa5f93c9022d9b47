"""Follows the queue of prompts that arrive while Claude Code is busy.

A prompt leaves the queue in one of three ways. `dequeue` starts a turn, and a user line follows. `popAll` takes it back
to the editor. `remove` hands it to the running turn: newer releases then write an attachment too, before or after, and
older releases write nothing else. Most releases do not say which prompt left.
"""

import msgspec

from board.agents.claude.prompts import Prompt
from board.model.event_ids import transcript_id

_MOST_KEPT = 100


class Queued(msgspec.Struct):
    prompt: Prompt
    stem: str
    ts: float
    is_shown: bool = False


class Absorbed(msgspec.Struct):
    """A prompt that was shown when it left the queue, and that a later line may repeat."""

    stem: str
    ts: float
    is_answered: bool = False

    @property
    def id(self) -> str:
        return transcript_id(self.stem, self.ts)


class PromptQueue(msgspec.Struct):
    waiting: list[Queued] = []
    dequeued: list[Queued] = []
    """The prompts whose user lines are due."""
    absorbed: list[Absorbed] = []

    def apply(self, operation: str, reason: str, prompt: Prompt, ts: float) -> Queued | None:
        """Returns the prompt that the running turn has taken in, unless it is shown already."""
        if operation == "enqueue":
            self.waiting = [*self.waiting[-_MOST_KEPT:], Queued(prompt, prompt.stem, ts)]
        elif operation == "popAll" and not prompt.text:
            self.waiting = [entry for entry in self.waiting if not entry.prompt.is_typed]
        elif entry := self._take(prompt, ts, is_mid_turn=operation == "remove"):
            was_absorbed = operation == "remove" and (not reason or reason.startswith("absorbed"))
            if operation == "dequeue":
                self.dequeued = [*self.dequeued[-_MOST_KEPT:], entry]
            elif was_absorbed and entry.prompt.shown and not entry.is_shown:
                self.absorbed = [*self.absorbed[-_MOST_KEPT:], Absorbed(entry.stem, entry.ts)]
                return entry
        return None

    def note_answer(self) -> None:
        for entry in self.absorbed:
            entry.is_answered = True

    def shown_before(self, stem: str, *, is_mid_turn: bool) -> Absorbed | None:
        """Takes note of a prompt's own line. Returns the absorbed prompt that the line repeats, if any."""
        for absorbed in self.absorbed:
            if absorbed.stem == stem and (is_mid_turn or not absorbed.is_answered):
                self.absorbed.remove(absorbed)
                return absorbed
        waiting = next((entry for entry in self.waiting if entry.stem == stem and not entry.is_shown), None)
        if is_mid_turn:
            if waiting:
                waiting.is_shown = True
            return None
        self.absorbed = []
        if not self.dequeued:
            self.waiting = []  # a turn that starts past the queue shows that a killed process left these behind
        elif due := next((entry for entry in self.dequeued if entry.stem == stem), None):
            self.dequeued.remove(due)
        else:
            guessed, self.dequeued = self.dequeued[-1], []
            if waiting:  # the wrong prompt was taken for the one that left
                self.waiting = [guessed if entry is waiting else entry for entry in self.waiting]
        return None

    def _take(self, named: Prompt, ts: float, *, is_mid_turn: bool) -> Queued | None:
        """Typed words leave before notifications do, and a slash command waits for the turn's end if it can."""
        if named.text:
            stem = named.stem
            entry = next((entry for entry in self.waiting if entry.stem == stem), None)
            if entry is None:
                return Queued(named, stem, ts)
        else:

            def place(entry: Queued) -> tuple[bool, ...]:
                is_held_back = is_mid_turn and entry.prompt.text.startswith("/")
                return is_mid_turn and not entry.is_shown, is_held_back, not entry.prompt.is_typed

            entry = min(self.waiting, key=place, default=None)
        self.waiting = [other for other in self.waiting if other is not entry]
        return entry
