"""Both stores give a session's events, pages, windows and new lines alike."""

import pytest

from board.queries.interface import START_CURSOR, NoSuchSession, NotFound, WindowRequest


def ask(store, question, *arguments, **options):
    return store.run(getattr(store.queries, question)(*arguments, **options))


def summaries(events):
    return [(event["seq"], event["summary"]) for event in events]


def test_revisions_removals_and_damage_keep_their_places(store):
    store.post(id="a", ts=20, summary="first")
    with store.log().open("a") as log:
        log.write("not JSON\n")
    store.post(id="b", ts=30, summary="removed")
    store.post(id="c", ts=10, summary="late")
    window = ask(store, "window", "s", WindowRequest())
    store.post(id="a", summary="revised")
    store.post(id="b", removed=True)

    page = ask(store, "events", "s", 10)
    assert summaries(page.events) == [(4, "late"), (1, "revised")]
    assert ask(store, "events", "s", 1, around=4)[1:3] == (0, 2)
    assert [ask(store, "event", "s", seq) for seq in (1, 2, 5, 99)] == [page.events[1], None, None, None]
    lines = ask(store, "stored_after", "s", START_CURSOR, 10)
    told = [line.event and line.event["summary"] for line in lines]
    assert told == ["first", None, "removed", "late", "revised", "removed"]
    assert (lines[3].cursor, lines[5].cursor) == (window.cursor, page.cursor)
    assert ask(store, "stored_after", "s", window.cursor, 1) == lines[4:5]
    assert ask(store, "stored_after", "s", ask(store, "end_cursor", "s"), 10) == []
    assert [ask(store, "stored_after", "s", cursor, 10) for cursor in ("4-0", "7-0", "x")] == [None] * 3
    for cursor, unchanged in ((window.cursor, {4}), ("4-0", set())):
        again = ask(store, "window", "s", WindowRequest(known_ends=[4, 1], known_cursor=cursor))
        assert (again.unchanged, again.events.keys()) == (unchanged, {1, 4} - unchanged)

    with pytest.raises(NotFound):
        ask(store, "events", "s", 10, around=2)
    store.registry.delete("s")
    with pytest.raises(NoSuchSession):
        ask(store, "events", "s", 10)
    assert (ask(store, "end_cursor", "s"), ask(store, "stored_after", "s", page.cursor, 1)) == (START_CURSOR, None)


def test_a_review_covers_the_family(store):
    store.post(kind="prompt", detail="Fix the cart", source="claude", model="big", usage={"input": 5, "cost": 1})
    store.post(kind="edit", file="cart.py", diff="-a\n+b\n+c")
    store.now += 60
    store.post("sub", parent="s", kind="edit", file="cart.py", diff="+d", model="small", usage={"input": 7, "cost": 2})
    store.post("sub", kind="test", cmd="pytest", ok=False, detail="1 failed in 0.1s")
    store.post(kind="message", detail="One test fails.")

    review = ask(store, "review", "s")
    assert (review.first_prompt["detail"], review.answer["detail"]) == ("Fix the cart", "One test fails.")
    assert [file[:4] for file in review.files] == [("cart.py", 3, 1, 2)]
    assert [(suite.result, run["session"], run["seq"]) for suite, run in review.suites] == [("failed", "sub", 2)]
    assert {model: total.usage["cost"] for model, total in review.models.items()} == {"big": 1, "small": 2}
    assert [lane.session.id for lane in review.timebar.lanes] == ["s", "sub"]
    assert (review.worked, review.incomplete, review.resume_command is None) == (60, None, store.is_team)
    assert ask(store, "review", "sub").parent.title == "Fix the cart"
    edits = ask(store, "file_edits", "s", "cart.py").edits
    assert [(name.id, event["diff"]) for name, event in edits] == [("s", "-a\n+b\n+c"), ("sub", "+d")]

    async def exported(form):
        return b"".join([chunk async for chunk in await store.queries.export("s", form)]).decode()

    assert store.run(exported("jsonl")).count("\n") == 7
    assert "1 failed in 0.1s" in store.run(exported("md"))
