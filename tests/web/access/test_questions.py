"""`Approvals`, which holds permission requests, with no agent, hook or server."""

import asyncio

import pytest

from board.engine.approvals import Answer, Approvals, NoLongerOpen, NotShownWhole
from board.engine.ingest import NotStored
from board.model.masking import Masker
from board.model.permission import CUT, MASKED, Proposal, as_shown

SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12
YES, NO = Answer(True, "", "browser"), Answer(False, "not on main", "browser")
PUSH = Proposal("Bash", {}, command="git push")


def play(engine, scene):
    approvals = Approvals(engine.registry, engine.ingest)

    async def ask(call, proposal=PUSH, **options):
        engine.post(id=call, kind="git", facts={"pending": True})
        engine.post(id=f"wait-{call}", kind="wait", summary=f"wants to run {call}", facts={"call": call})
        asking = asyncio.create_task(approvals.ask("s", f"wait-{call}", proposal, **options))
        await asyncio.sleep(0)
        return asking, approvals.questions()[-1].id

    asyncio.run(scene(approvals, ask))


def test_an_answer_fits_one_request_once_and_is_logged(engine):
    async def scene(approvals, ask):
        (first, first_id), (second, second_id) = await ask("a"), await ask("b")
        approvals.answer(second_id, YES)
        with pytest.raises(NoLongerOpen):
            approvals.answer(second_id, NO)
        assert await second == YES
        assert not first.done()
        assert (engine.row()["status"], engine.row()["waitingFor"]) == ("waiting", "wants to run a")
        approvals.answer(first_id, NO)
        assert await first == NO

    play(engine, scene)
    logged = [event for event in engine.restart().events() if "answer" in event.get("facts", ())]
    assert [(event["summary"], event.get("detail"), event["facts"]["answer"]) for event in logged] == [
        ("Allowed from the board: run b", None, {"decision": "allow", "by": "browser"}),
        ("Denied from the board: run a", "not on main", {"decision": "deny", "by": "browser"}),
    ]


def test_a_request_that_is_moot_or_withdrawn_takes_no_answer(engine):
    async def scene(approvals, ask):
        signs = []
        (moot, moot_id), (withdrawn, withdrawn_id) = await ask("a", is_moot=lambda: bool(signs)), await ask("b")
        signs.append("answered elsewhere")
        withdrawn.cancel()
        await asyncio.wait([withdrawn])
        for question_id in (moot_id, withdrawn_id):
            with pytest.raises(NoLongerOpen):
                approvals.answer(question_id, YES)
        assert await moot is None
        assert engine.registry.get("s").questions == ()

    play(engine, scene)


def test_an_answer_that_cannot_be_logged_is_not_given(engine, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    async def scene(approvals, ask):
        asking, question_id = await ask("a")
        with monkeypatch.context() as patch, pytest.raises(NotStored):
            patch.setattr("board.engine.change.append", full_disk)
            approvals.answer(question_id, YES)
        approvals.answer(question_id, NO)
        assert await asking == NO

    play(engine, scene)


def test_what_is_masked_can_be_denied_but_not_allowed(engine):
    async def scene(approvals, ask):
        asking, question_id = await ask("a", Proposal("Bash", {}, command=f"deploy {SECRET}"))
        assert SECRET not in repr(approvals.questions())
        with pytest.raises(NotShownWhole, match="masked"):
            approvals.answer(question_id, YES)
        approvals.answer(question_id, NO)
        assert await asking == NO

    play(engine, scene)


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [
        (Proposal("Bash", {"timeout": 5, "list": [{"a": None}]}, command="ls\n" * 5000, change=("", "b")), None),
        (Proposal("Edit", {}, change=("a", SECRET)), MASKED),
        (Proposal("mcp", {"headers": {"password": "hunter2" * 2}}), MASKED),
        (Proposal("mcp", {"password": "hunter2" * 2}), MASKED),
        (Proposal("mcp", {SECRET: 1}), MASKED),
        (Proposal("Bash", {}, command="true; " * 20_000), CUT),
        (Proposal("Write", {"content": "data:image/png;base64," + "iVBORw0K" * 9}), CUT),
        (Proposal("Bash", {}, command="ls \ufffd"), CUT),
        (Proposal("mcp", {f"field {number}": 1 for number in range(99)}), CUT),
        (Proposal("mcp", {"two\nlines": 1}), CUT),
    ],
)
def test_any_difference_between_what_is_asked_and_shown_is_named(proposal, reason):
    shown, withheld = as_shown(proposal, Masker())
    assert withheld == reason
    assert SECRET not in repr(shown) and "hunter2" not in repr(shown)
