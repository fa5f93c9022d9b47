"""Posts that arrive in one turn of the event loop are stored together, and each is answered for itself."""

import asyncio
import json

from board.engine.ingest import NotStored
from board.engine.post_groups import PostGroups


def post_at_once(engine, *events):
    """Gives each post's receipt or error, and the summaries in its log at the moment of that answer."""
    groups = PostGroups(engine.parts.ingest)

    async def post(event):
        try:
            answer = tuple(await groups.post(event))
        except NotStored:
            return "refused"
        lines = (engine.home.sessions / f"{event['session']}.jsonl").read_text().splitlines()
        return answer, [json.loads(line)["summary"] for line in lines]

    async def post_all():
        return await asyncio.gather(*map(post, events))

    return asyncio.run(post_all())


def test_each_post_gets_its_own_receipt_and_a_sessions_posts_keep_their_order(engine):
    known = {"session": "b", "id": "1", "summary": "known"}
    post_at_once(engine, dict(known))
    first, duplicate, _, third = post_at_once(
        engine,
        {"session": "a", "summary": "first"},
        known,
        {"session": "a", "summary": "second"},
        {"session": "a", "summary": "third", "facts": {"pending": True}},
    )
    assert duplicate == ((0, 1), ["known"])
    assert first == third == ((1, 0), ["first", "second", "third"])


def test_a_log_that_cannot_be_written_fails_only_its_own_post(engine):
    (engine.home.sessions / "broken.jsonl").symlink_to(engine.home.root / "missing/log")
    answers = post_at_once(
        engine,
        {"session": "before", "summary": "one"},
        {"session": "before", "summary": "thinking", "running": True},
        {"session": "other", "summary": "two"},
        {"session": "broken", "summary": "lost"},
        {"session": "after", "summary": "three"},
    )
    assert answers == [((1, 0), ["one"]), ((1, 0), ["one"]), ((1, 0), ["two"]), "refused", ((1, 0), ["three"])]
    assert engine.row("before")["running"] == "thinking"
