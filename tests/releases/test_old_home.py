"""A home that release ac096da wrote opens whole, and the newer parsers mend it without doubling anything.

That release followed the fixtures in FOLLOWED and the rollouts in `user/`, got two agents' hooks and a posted session,
and had one session retitled and one forgotten. `answers.json` holds what its API then said.
"""

import json
import shutil

import pytest

from tests.support import FIXTURES, bearer

RELEASE = FIXTURES / "releases/ac096da"
ANSWERS = json.loads((RELEASE / "answers.json").read_text())
FOLLOWED = ("claude/interactive", "codex/direct-tools", "gemini/interactive", "hermes/sample")
# That release let this thread's second rollout overwrite a thought of its first, and so lost a request.
TWO_ROLLOUTS = "01a2b000-0000-7000-8000-000000000001"


@pytest.fixture
def old_board(daemon):
    shutil.copytree(RELEASE / "home", daemon.home, dirs_exist_ok=True)
    offsets = daemon.home / "state/transcripts.jsonl"
    offsets.write_text(offsets.read_text().replace("{HOME}", str(daemon.user_home)))
    return daemon


def answers_of(board):
    names = ANSWERS["rows"]["posted"].keys()
    rows = {session: {name: row[name] for name in names} for session, row in board.rows().items()}
    return rows, {
        session: [f"{event['seq']} {event['kind']}: {event['summary'][:40]}" for event in board.events(session)]
        for session in rows
    }


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_opens_whole_with_the_agents_files_gone(old_board):
    old_board.start("--require-token").http.headers.update(bearer(ANSWERS["token"]))
    assert answers_of(old_board) == (ANSWERS["rows"], ANSWERS["events"])
    assert [(event["ok"], event["extra"]) for event in old_board.events("posted")] == [(True, {"note": "kept"})]
    assert [hit["session"] for hit in old_board.get("/api/search", q="kept", agent="Nell")["hits"]] == ["posted"]
    assert files_in(old_board.sessions) == files_in(RELEASE / "home/sessions")


def test_reading_the_agents_files_again_only_appends_and_changes_only_the_rows_that_were_wrong(old_board):
    for folder in (RELEASE / "user", *(FIXTURES / name / "home" for name in FOLLOWED)):
        shutil.copytree(folder, old_board.user_home, dirs_exist_ok=True)
    old_board.start()
    assert "again, because this release reads them better" in old_board.output()
    before, after = files_in(RELEASE / "home/sessions"), files_in(old_board.sessions)
    assert after.keys() == before.keys()
    assert [name for name in after if not after[name].startswith(before[name])] == []
    for now, then in zip(answers_of(old_board), (ANSWERS["rows"], ANSWERS["events"]), strict=True):
        assert [session for session in then if now[session] != then[session]] == [TWO_ROLLOUTS]
    told = [event["summary"] for event in old_board.events(TWO_ROLLOUTS)]
    assert told == ["Session started", "Fix the cart", "Look at quantity", "Add a test", "Use pytest"]
    assert old_board.row(TWO_ROLLOUTS)["usage"]["input"] == 4000
    assert "The owner's title" in [row["title"] for row in old_board.rows().values()]
    assert files_in(old_board.restart(kill=True).sessions) == after
    assert (old_board.home / "state/seen.jsonl").read_bytes() == (RELEASE / "home/state/seen.jsonl").read_bytes()
