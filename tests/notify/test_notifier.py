"""What is told, when, and in which words. The clock is the test's, and the messages stop short of the network."""

import asyncio
import contextlib
import json

import msgspec
import pytest

from board.model.status import Presence, StatusInfo
from board.notify import delivery, outbox
from board.notify.notifier import Notifier
from board.notify.targets import NotSent
from board.system.config import Config
from tests.inprocess import RESTARTS
from tests.support import files_holding

EVERY_TYPE = 'on = ["waiting", "failed", "died", "done", "warning", "budget", "limit"]\n'
WEBHOOK = '[[notify]]\nwebhook = "http://127.0.0.1/hook"\n'
DAY = 24 * 60 * 60


class Board:
    def __init__(self, engine):
        self.engine, self.post = engine, engine.post
        self.refuses = lambda message: False
        self.offered = []

    def start(self, settings=None, how="cleanly"):
        if settings:
            self.engine.config = msgspec.toml.decode(settings, type=Config)
        self.notifier = Notifier(self.engine.restart(how).parts, self.engine.queries, lambda: True)
        self.notifier.start()
        asyncio.run(self.notifier.look())

    def after(self, seconds=2):
        """The payloads that the targets take when this much time has passed."""

        async def run():
            await self.notifier.look()
            self.engine.now += seconds
            self.engine.registry.tick()
            await self.notifier.look()
            for deliverer in self.notifier.deliverers:
                await deliverer.send_due()

        self._taken = []
        asyncio.run(run())
        return self._taken

    def told(self, seconds=2):
        return sorted((one["type"], one["session"] and one["session"]["id"]) for one in self.after(seconds))

    @contextlib.asynccontextmanager
    async def sending_to(self, target):
        async def send(message):
            self.offered.append(message)
            if self.refuses(message):
                raise NotSent("it answered 500")
            self._taken.append(message.payload())

        yield send


@pytest.fixture
def board(engine, monkeypatch):
    board = Board(engine)
    monkeypatch.setattr(delivery, "sending_to", board.sending_to)
    monkeypatch.setattr(delivery, "SETTLE_SECONDS", 0)
    return board


@pytest.mark.parametrize("how", RESTARTS)
def test_a_wait_is_told_once_unless_it_is_answered_in_time(board, how):
    board.start('[server]\npublic_url = "https://board.test"\n' + WEBHOOK)
    board.post("ab", kind="prompt", summary="Fix the cart", name="Nell", cwd="/srv/shop", branch="fix")
    board.post("ab", kind="wait", summary="needs permission", cmd="rm -rf build")
    board.post("quick", kind="wait")
    assert board.after(29) == []
    board.post("quick", kind="command")
    board.start(how=how)
    [told] = board.after(2)
    who, request, title = told["text"].splitlines()
    assert who.startswith("Needs you: Nell in shop on fix, since ")
    assert (request, title) == ("Request: needs permission: rm -rf build", "Session: Fix the cart")
    assert (told["link"], told["session"]) == ("https://board.test/s/ab", board.engine.row("ab"))
    board.start(how=how)
    assert board.after(3600) == []
    board.post("ab", kind="command")
    board.post("ab", kind="wait", summary="needs permission")
    assert board.after(30)[0]["id"] != told["id"]


def test_every_outcome_and_a_subagents_wait(board):
    board.start(WEBHOOK + EVERY_TYPE + "after_seconds = 0")
    for session in ("done", "failed", "died", "interrupted", "parent"):
        board.post(session, kind="prompt", agent=session)
    board.post("done", kind="report", summary="All good")
    board.post("failed", kind="error", summary="Overloaded")
    board.post("died", kind="end", facts={"outcome": "died"})
    board.post("interrupted", kind="idle", facts={"outcome": "interrupted"})
    board.post("asks", kind="wait", parent="parent", name="Explore")
    board.post("helped", kind="report", parent="parent")
    texts = {(one["type"], one["session"]["id"]): one["text"] for one in board.after()}
    assert sorted(texts) == [("died", "died"), ("done", "done"), ("failed", "failed"), ("waiting", "asks")]
    assert "Answer: All good" in texts["done", "done"] and "Error: Overloaded" in texts["failed", "failed"]
    assert "Explore under Agent" in texts["waiting", "asks"]
    board.post("failed", kind="end")
    board.post("done", kind="prompt")
    board.post("done", kind="report")
    assert board.told() == [("done", "done")]


def test_a_dialog_that_the_process_and_a_hook_both_report_is_one_wait(board):
    def report(since):
        session = board.engine.registry.get("s")
        session.presence = Presence(StatusInfo("waiting", since))
        board.engine.registry.changed(session)

    board.start(WEBHOOK + "after_seconds = 0")
    board.post(kind="prompt")
    report(board.engine.now)
    assert board.told(1) == [("waiting", "s")]
    board.post(kind="wait")
    assert board.told(10) == []
    board.post(kind="command")
    report(since := board.engine.now)
    assert board.told() == [("waiting", "s")]
    board.start(how="killed")
    report(since)
    assert board.told() == []


def test_only_an_open_wait_is_repeated_each_time_with_a_new_id(board):
    board.start(WEBHOOK + "remind_minutes = 15")
    board.post(kind="wait")
    board.post("other", kind="error")
    first = next(one for one in board.after(30) if one["type"] == "waiting")
    board.start(how="killed")
    assert board.after(899) == []
    [reminder] = board.after(1)
    assert reminder["id"] == first["id"] + "_1" and reminder["text"].startswith("Still needs you: ")
    board.engine.registry.marks.dismissed.update({"s": {"count": 1, "at": board.engine.now}})
    assert board.after(900) == []


def test_a_warning_is_told_once_while_it_lasts(board):
    board.start(WEBHOOK + 'on = ["warning"]')
    board.post(kind="command")
    [told] = board.after(6 * 60)
    assert "silent for 6 minutes" in told["text"]
    board.start(how="killed")
    assert board.after(60) == []
    board.post(kind="command")
    assert board.told(6 * 60) == [("warning", "s")]


def test_a_limit_is_told_once_in_each_window_although_its_reset_time_drifts(board):
    def told_after(resets_in):
        reading = {"source": "acme", "windowMinutes": 300, "usedPercent": 95, "resetsAt": start + resets_in}
        board.post("plan", kind="usage", facts={"limits": [reading | {"at": board.engine.now}]})
        return len(board.told())

    board.start(WEBHOOK + EVERY_TYPE)
    start = board.engine.now // 600 * 600
    assert [told_after(seconds) for seconds in (9299, 9301, 8999, 9601, 27_300, 27_299)] == [1, 0, 0, 0, 1, 0]


def test_each_crossing_is_told_once(board):
    def spend(dollars):
        board.post(kind="usage", usage={"input": 1, "model": "m", "cost": dollars})

    def use(percent):
        reading = {"source": "acme", "windowMinutes": 300, "usedPercent": percent, "resetsAt": 1_800_009_000}
        board.post("plan", kind="usage", facts={"limits": [reading | {"at": board.engine.now}]})

    board.start("[budget]\nday = 10\nsession = 5\n" + WEBHOOK + EVERY_TYPE)
    spend(6)
    use(96)
    assert board.told() == [("budget", "s"), ("limit", None)]
    spend(6)
    use(97)
    [day] = board.after()
    assert (day["type"], day["session"]) == ("budget", None) and "$10" in day["text"]
    board.start(how="killed")
    spend(1)
    use(100)
    assert board.told() == [("limit", None)]
    assert board.told(2 * DAY) == board.told(2 * DAY) == []
    spend(0.1)
    assert board.told() == []


def test_history_tells_nobody_but_what_happened_while_the_daemon_was_down_does(board):
    engine = board.engine
    board.post("open", kind="wait")
    board.post("failed", kind="error")
    engine.now += 1
    board.start(WEBHOOK)
    board.post("open", kind="usage", usage={"input": 1})
    assert board.after(3600) == []
    board.post("found late", kind="error", ts=engine.now - 1800)
    board.post("ancient", kind="wait", ts=engine.now - 7200)
    board.post("imported", kind="wait")
    board.notifier.note_import(["imported"])
    engine.now += 1
    board.post("while down", kind="error")
    engine.now += 3600
    board.start(WEBHOOK.replace("/hook", "/new") + WEBHOOK)
    assert board.told(60) == [("failed", "while down")]
    board.post("imported", kind="wait")
    assert board.told(60) == [("waiting", "imported")] * 2


def test_a_late_finish_is_news_if_the_board_was_following_the_session(board):
    board.start(WEBHOOK)
    board.post("cut off", kind="prompt")
    assert board.after(3600) == []
    for session in ("cut off", "found late"):
        board.post(session, kind="error", ts=board.engine.now - 1800)
    assert board.told() == [("failed", "cut off")]


def test_a_failing_target_keeps_ids_drops_ended_waits_and_is_not_held_up_by_one_message(board):
    board.start(WEBHOOK + "after_seconds = 0")
    board.refuses = lambda message: True
    for session, kind in {"refused": "wait", "answered": "wait", "moved on": "error", "forgotten": "error"}.items():
        board.post(session, kind=kind, summary=f"words of {session}")
    for _ in range(4):
        assert board.after() == []
    [problem] = board.notifier.problems()
    assert "it answered 500" in problem.text and "4 notifications" in problem.mend
    assert files_holding(board.engine.home.state, "words of") == []
    board.post("answered", kind="command")
    board.post("moved on", kind="prompt")
    board.engine.registry.delete("forgotten")
    board.start(how="killed")
    board.refuses = lambda message: message.session["id"] == "refused"
    [failure] = board.after() + board.after()
    assert "Error: words of moved on" in failure["text"]
    board.refuses = lambda message: False
    assert board.told() == [("waiting", "refused")] and board.notifier.problems() == []
    assert len({(message.session["id"], message.id) for message in board.offered}) == 4


def test_an_outcome_that_is_corrected_before_it_is_sent_is_not_sent(board):
    board.start(WEBHOOK + EVERY_TYPE)
    board.post(kind="prompt", agent="a")
    board.post(kind="message")
    board.post(kind="idle")
    asyncio.run(board.notifier.look())
    board.post(kind="end", ok=False, summary="Exited with 3")
    [told] = board.after()
    assert told["type"] == "failed" and "Exited with 3" in told["text"]


def test_a_burst_is_one_bounded_message_for_a_person_and_one_each_for_a_program(board):
    board.start("[[notify]]\ndesktop = true\n" + WEBHOOK)
    for number in range(30):
        board.post(f"s{number}", kind="wait" if number else "error", summary="界" * 300, title="界" * 300)
    for_person, *for_program = board.after(30)
    assert for_person["text"].startswith("30 notifications: Needs you") and for_person["text"].endswith("more.")
    assert len(for_person["text"].encode()) < 2000
    assert len({one["id"] for one in for_program}) == 30 and board.after() == []


def test_without_detail_no_command_or_prompt_leaves(board):
    board.start(WEBHOOK + EVERY_TYPE + "detail = false")
    for session, last in {"a": "wait", "b": "error", "c": "report", "d": "test"}.items():
        board.post(session, kind="prompt", summary="SECRET", title="SECRET", task="SECRET", agent="x", branch="main")
        for _ in range(3):
            board.post(session, kind="test", summary="SECRET", cmd="SECRET", tool="Bash", ok=False)
        board.post(session, kind=last, summary="SECRET?", cmd="SECRET", detail="SECRET")
    told = board.after(30)
    assert {one["type"] for one in told} == {"waiting", "failed", "done", "warning"}
    assert "SECRET" not in json.dumps(told) and all("on main" in one["text"] for one in told)
    assert told[0]["session"].keys() == board.engine.row("a").keys()


def test_an_agents_words_are_masked_and_cannot_mention_or_mark_up(board):
    board.start("[masking]\npatterns = ['ACME-\\d+']\n" + WEBHOOK)
    words = "@everyone <!here> <b>x</b> [a](http://b) *c* _d_ `e` ~~f~~ ||g|| &#64;all\r\nBcc: x snake_case AC\x07ME-12"
    board.post(kind="wait", summary=words, title=words, name="@here", branch="<@U1>")
    [told] = board.after(30)
    active = ["@e", "@h", "@U", "<", "](", "*", "_d", "`", "~", "||", "&#", "\r", "\nBcc", "ACME-12"]
    assert [mark for mark in active if mark in told["text"]] == []
    assert "everyone" in told["text"] and "snake_case" in told["text"]


def test_the_state_stays_bounded(board, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_KEPT", 3)
    board.start(WEBHOOK + "after_seconds = 0")
    for _ in range(8):
        board.post(kind="wait")
        assert len(board.after(61)) == 1
    assert len(list(outbox.Outbox(board.engine.home.outbox))) == 3 + 1
    assert board.after(2 * DAY) == board.after(2 * DAY) == list(outbox.Outbox(board.engine.home.outbox)) == []
