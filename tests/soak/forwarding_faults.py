"""The run behind `test_forwarding.py`, inside its outer namespace. The arguments are a folder, a receiver, the number
of kills, and a seed. The seed fixes the faults and their order, but not where in a batch each one falls."""

import contextlib
import itertools
import random
import re
import sys
import time
from pathlib import Path

import httpx2
import psutil

from tests.soak.comparing import differences
from tests.soak.members import FORGOTTEN, PRIVATE, SCRUBBED, Member
from tests.soak.receivers import Laptop, Team
from tests.support import eventually, files_holding

_WORDS = (PRIVATE, FORGOTTEN, SCRUBBED)
_SETTLING_SECONDS = 120


class Run:
    def __init__(self, folder, kind, seed, stack):
        self.rng, self.began = random.Random(seed), time.monotonic()
        self.receiver = {"team": Team, "laptop": Laptop}[kind](folder, stack)
        sharing = {"ana": ("all", "plain"), "ben": ("all", SCRUBBED), "cy": ("numbers", PRIVATE)}
        self.members = [
            stack.enter_context(contextlib.closing(Member(folder / name, number, *choice, seed * 10 + number)))
            for number, (name, choice) in enumerate(sharing.items(), 1)
        ]
        for member in self.members:
            stack.callback(member.agents.turn.acquire)
        self.ana, self.ben, self.cy = self.members
        self.parts = self.receiver.parts | {member.name: member for member in self.members}

    def say(self, text):
        print(f"{time.monotonic() - self.began:5.0f} s  {text}", flush=True)

    def play(self, kills):
        for number, member in enumerate(self.members):
            member.agents.write_history(12)
            member.token = self.receiver.token(member.name)
            member.start().forward_to(self.receiver.urls[number % len(self.receiver.urls)])
            member.agents.start()
        self.regret = self.ana.agents.write_family_to_forget()
        stages = [self.back_up, self.forget_and_scrub, self.restore, self.share_less_and_more, self.work_in_peace]
        names = list(self.parts) * kills
        victims = self.rng.sample(names[:kills], kills)
        for number, stage in enumerate(stages):
            for name in victims[number :: len(stages)]:
                self.disturb()
                self.kill(name)
            stage()
        self.compare(holding=set())
        self.check_members()
        self.check_that_a_difference_shows()
        eventually(_orphans, [])

    def kill(self, name):
        time.sleep(self.rng.uniform(0, 2))
        self.say(f"kill -9 {name}")
        self.parts[name].kill()
        time.sleep(self.rng.uniform(0, 1))
        self.parts[name].start()

    def disturb(self):
        """A cut lasts through the kills that follow, until that member's turn comes again."""
        rng, member, chance = self.rng, self.rng.choice(self.members), self.rng.random()
        member.namespace.mend()
        if chance < 0.4:
            self.say(f"{member.name}: {(how := rng.choice(list(member.namespace.cuts)))}")
            member.namespace.cut(how)
        elif chance < 0.6:
            self.switch(member)
        elif chance < 0.7:
            self.freeze(rng.choice(list(self.receiver.parts)), rng.choice([2, 12]), member)

    def switch(self, member, share=None):
        self.say(f"{member.name} forwards {share or member.share} to {(url := self.rng.choice(self.receiver.urls))}")
        member.forward_to(url, share)

    def freeze(self, name, seconds, member):
        """The batches that it had taken are then stored late, after their senders have given up or moved on."""
        self.say(f"{name} hangs for {seconds} s")
        processes = self.parts[name].processes()
        _each(processes, psutil.Process.suspend)
        try:
            time.sleep(seconds)
            self.switch(member)
        finally:
            _each(processes, psutil.Process.resume)

    def back_up(self):
        """The backup holds the words that must be gone at the end."""
        self.compare(holding={FORGOTTEN, SCRUBBED})
        self.say("backup")
        self.receiver.back_up()

    def forget_and_scrub(self):
        self.say("ana forgets, and ben scrubs and changes a price, both while their links are cut")
        self.ana.namespace.cut("replies dropped")
        self.ben.namespace.cut("requests dropped")
        self.ana.run("forget", self.regret, "--yes")
        self.ben.scrub_and_reprice()
        self.kill("ana")
        self.compare(holding=set())

    def restore(self):
        """The members are idle and up to date, so only a heartbeat can tell them."""
        with self.paused():
            self.settle()
            self.say("restore")
            self.receiver.restore()
            self.settle()
            self.check_words(set())

    def share_less_and_more(self):
        self.ben.namespace.mend()
        self.switch(self.ben, "numbers")
        self.kill(self.rng.choice(list(self.receiver.parts)))
        self.switch(self.ben)

    def work_in_peace(self):
        """A sender checks everything when it starts, which would hide a change that it fails to notice otherwise."""
        self.compare(holding=set())
        time.sleep(20)

    @contextlib.contextmanager
    def paused(self):
        with contextlib.ExitStack() as turns:
            for member in self.members:
                assert member.agents.is_alive()
                turns.enter_context(member.agents.turn)
                member.namespace.mend()
            yield

    def compare(self, holding):
        with self.paused():
            self.settle()
            self.check_words(holding)

    def check_words(self, holding):
        deadline = time.monotonic() + 30  # an ordinary board wipes its caches a moment later
        while (held := self.receiver.holding(_WORDS)) != holding:
            assert time.monotonic() < deadline, f"the receiver holds the words {held}, and should hold {holding}"
            time.sleep(1)

    def settle(self):
        deadline = time.monotonic() + _SETTLING_SECONDS
        while self.differences(most=1):
            if time.monotonic() > deadline and (found := self.differences()):
                lags = [member.lag() for member in self.members]
                one_of_each = {re.sub(r"\d+|^.*?, ", "", text.partition(": ")[0]): text for text in found}
                raise AssertionError("\n".join([f"{len(found)} differences remain:", *one_of_each.values(), *lags]))
            time.sleep(2)
        rows = self.receiver.boards[0].rows().values()
        self.say(f"equal: {len(rows)} sessions, {sum(row['count'] for row in rows):,} events")

    def differences(self, most=None):
        try:
            if not all(member.get("/healthz")["caughtUp"] for member in self.members):
                return ["a member is still reading its transcripts"]
            for board in self.receiver.boards:
                if found := list(itertools.islice(differences(board, self.members), most)):
                    return found
        except (AssertionError, httpx2.TransportError) as error:
            return [f"a board does not answer: {error!r}"]
        return []

    def check_members(self):
        """Two empty boards would be equal too."""
        for member in self.members:
            with member.agents.turn:
                rows = member.rows()
                stored = {(one, event.get("id")) for one in rows for event in member.events(one)}
                assert member.agents.acknowledged and member.agents.acknowledged <= stored
                assert any(row["parent"] for row in rows.values())
        assert files_holding(self.cy.sessions, PRIVATE)
        assert self.regret not in self.ana.rows() and self.ana.row("sequel")["cost"]
        for board in (*self.members, *self.receiver.boards):
            assert "Traceback" not in board.output(), board.output()

    def check_that_a_difference_shows(self):
        with self.paused():
            self.ana.run("forward", "--off")
            self.ana.post("past-1", usage={"input": 1, "model": "acme-1"})
            found = "\n".join(differences(self.receiver.boards[0], self.members))
            assert all(part in found for part in ("past-1, count", "past-1, events", "usage by day")), found


def _orphans():
    """The first process of this namespace adopts what a killed process leaves running."""
    return [process for process in psutil.Process(1).children() if process != psutil.Process()]


def _each(processes, act):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            act(process)


if __name__ == "__main__":
    folder, kind, kills, seed = sys.argv[1:]
    with contextlib.ExitStack() as stack:
        Run(Path(folder), kind, int(seed), stack).play(int(kills))
