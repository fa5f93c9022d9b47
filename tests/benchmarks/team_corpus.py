"""A seeded, synthetic history of a team, as the batches that its members would forward.

Every member works through the same 90 days, so a larger history is a denser one: its month holds more, too. Texts come
from a pool, which makes the batches quick to build. Every 100th session has `zebraneedle` in a prompt.
"""

import gzip
import random
from collections import Counter

import msgspec

from board.model.forwarding import VERSION, Changed, PricedRequest, Requests, Spent, Summary, Update
from tests.benchmarks.corpus import MODELS, PROJECTS, Writer

MEMBERS = 100
EVENTS_A_SESSION = 100
DAYS = 90
_SESSIONS_A_BATCH = 20
_SECONDS_APART = 20


class TeamCorpus:
    def __init__(self, sessions, now):
        self.sessions, self._now = sessions, now
        writer = Writer(seed=1)
        self._texts = [writer.words(10, 70) for _ in range(20_000)]

    def words_in(self, share):
        """The 15 words that come nearest to being in this share of the texts."""
        counts = Counter(word for text in self._texts for word in set(text.split()))
        return sorted(counts, key=lambda word: (abs(counts[word] / len(self._texts) - share), word))[:15]

    def batch(self, member, numbers=()):
        return self._packed(member, list(map(self._update, numbers)))

    def live_batch(self, member, step):
        """One more event of the member's live session, as a sender that keeps up sends it. `step` counts from 1."""
        seq, summary = EVENTS_A_SESSION + step, self._update(member).summary
        summary.count = summary.lines = seq
        summary.last = summary.last_active = ts = self._now + step
        event = self._event(random.Random(f"{member}/{step}"), ts, seq, summary.agent_model, summary.project)
        priced = [PricedRequest(seq, event["model"], ts, 1, 1, 1, 0, 1, False)] if "usage" in event else []
        requests = Requests("r", priced, after=seq - 1, follows="r") if priced else None
        line = msgspec.Raw(msgspec.json.encode(event))
        return self._packed(member, [Update(f"s{member}", "g", seq, [line], summary, f"s{step}", requests)])

    def _packed(self, member, updates):
        batch = {"version": VERSION, "home": f"{member:032x}", "host": f"laptop-{member}", "updates": updates}
        return gzip.compress(msgspec.json.encode(batch), 1)

    def batches(self):
        """Each batch's member and session numbers. The members take turns, newest sessions first, as senders do."""
        step = MEMBERS * _SESSIONS_A_BATCH
        for first in range(0, self.sessions, step):
            for member in range(MEMBERS):
                yield member, range(first + member, min(first + step, self.sessions), MEMBERS)

    def _update(self, number):
        """A member's newest session is live. Every fifth of its sessions is a subagent of the one before."""
        chance, turn = random.Random(number), number // MEMBERS
        last = self._now - DAYS * 86400 * number / self.sessions
        times = [last - _SECONDS_APART * later for later in reversed(range(EVENTS_A_SESSION))]
        model, project = chance.choice(MODELS), f"{PROJECTS[number % 10]}-{chance.randrange(3)}"
        lines = [self._event(chance, ts, seq, model, project) for seq, ts in enumerate(times, 1)]
        if chance.randrange(100) == 0:
            lines[0]["detail"] += " zebraneedle"
        requests = [
            PricedRequest(seq, model, line["ts"], *line["usage"].values(), 0, 15_000 * line["usage"]["output"], False)
            for seq, line in enumerate(lines, 1)
            if "usage" in line
        ]
        spent = Spent(*(sum(getattr(one, name) for one in requests) for name in ("input", "output", "cache_read")))
        spent.cost = sum(one.nano_cost for one in requests) / 1e9
        parent = f"s{number - MEMBERS}" if turn % 5 == 4 else None
        group = "earlier" if turn else "working" if number % 10 else "blocked"
        summary = Summary(
            label="Explore" if parent else f"You · s{number}",
            status={"earlier": "ended", "working": "working", "blocked": "waiting"}[group],
            outcome="done" if turn else None,
            agent_model=model,
            models=[model],
            count=len(lines),
            lines=len(lines),
            started=times[0],
            last=last,
            last_active=last,
            status_since=last,
            active_periods=[(times[0], last)],
            title=lines[0]["summary"],
            activity=lines[-1]["summary"],
            parent=parent,
            root=parent,
            source="claude",
            cwd=f"/srv/{project}",
            project=project,
            branch=f"fix/{number // 7}-cart",
            ticket=f"#{number // 7}",
            share="all",
            is_identified=True,
            spent=spent,
            spent_with_subagents=spent,
            changed=Changed(9, 25, 25),
            group=group,
        )
        encoded = [msgspec.Raw(msgspec.json.encode(line)) for line in lines]
        return Update(f"s{number}", "g", 1, encoded, summary, "s", Requests("r", requests))

    def _event(self, chance, ts, seq, model, project):
        text, mark = chance.choice(self._texts), f"{chance.getrandbits(40):x}"
        event = {"id": f"e{mark}", "ts": ts, "summary": " ".join(text.split(" ", 8)[:8])}
        if seq % 2 == 0:
            event["usage"] = {"input": seq, "output": chance.randrange(2000), "cacheRead": 900 * seq}
            event["model"] = model
        if seq % 20 == 1:
            return event | {"kind": "prompt", "detail": text}
        if seq % 4 == 0:
            return event | {"kind": "message", "detail": text}
        if seq % 4 == 1:
            return event | {"kind": "edit", "file": f"/srv/{project}/part{seq % 9}.py", "diff": f"@@\n-old\n+{text}"}
        return event | {"kind": "command", "cmd": f"grep -r {mark} .", "detail": text, "ok": True}
