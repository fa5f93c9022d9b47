"""Tokens, removing a member and retention, through the commands of `board team`."""

import json
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from board.cli.main import main
from board.team import removing, settings, tokens
from board.team.connecting import Lock, checked_address, connected
from tests.team.members import NOW, Member, update

DAY = 86_400


@pytest.fixture
def team(database_url):
    return lambda *words: CliRunner(env={"BOARD_DATABASE_URL": database_url}).invoke(main, ["team", *words])


@pytest.fixture
def dump(postgres, database_url):
    return lambda: subprocess.check_output([postgres.programs / "pg_dump", "--data-only", database_url], text=True)


def test_a_token_is_printed_once_kept_as_a_hash_and_revoked(team, sql, dump):
    post, read = (team("token", "ana", "--scope", scope).stdout.removesuffix("\n") for scope in ("post", "read"))
    assert [tokens.find(sql, secret)[1:3] for secret in (post, read)] == [("ana", ["post"]), ("ana", ["read"])]
    assert post[6:] not in dump()
    first, _ = json.loads(team("tokens", "--json").stdout)["tokens"]
    assert first["id"] in team("tokens").stdout
    sql.execute("LISTEN board_tokens")
    assert team("revoke", first["id"]).stdout == "Revoked 1 token of ana.\n"
    assert len(list(sql.notifies(timeout=30, stop_after=1))) == 1
    assert (tokens.find(sql, post), tokens.find(sql, read).name) == (None, "ana")
    assert (team("revoke", "ana").exit_code, tokens.find(sql, read)) == (0, None)
    assert "no token is named 'ana'" in team("revoke", "ana").stderr


def test_a_name_that_could_pass_for_another_is_refused(team, sql):
    Member(sql, "bill.m").send(update("s"))
    team("revoke", "bill.m")
    for name in ("You", "y0u", "you.", "Owner", "BILL.M", "biII_m", "bi11-rn"):
        assert "could pass for" in team("token", name, "--scope", "post").stderr, name
    for name in ("Уou", "You · x", ""):
        assert "letters, digits" in team("token", name, "--scope", "post").stderr, name
    assert [team("token", name, "--scope", "post").exit_code for name in ("bill.m", "bill", "young")] == [0, 0, 0]


def test_a_removed_member_is_in_no_table_and_the_sessions_are_not_taken_again(team, sql, dump):
    zora, ben = Member(sql, "zora-k"), Member(sql, "ben")
    spent = [(1, "m", NOW, 10, 3)]
    updates = [
        update(f"quince-{n}", "quince", requests=[(1, "quince", NOW, 1, 1)], project="quince") for n in range(60)
    ]
    zora.send(*updates)
    ben.send(update("s", "medlar", requests=spent))
    assert team("remove", "zora-k").stdout == "Deleted 60 sessions of zora-k, who now has no token.\n"
    assert [word in dump() for word in ("zora-k", "quince", "medlar")] == [False, False, True]
    assert sql.execute("SELECT DISTINCT input FROM usage_totals").fetchall() == [(10,)]
    with pytest.raises(tokens.Revoked):
        zora.send(*updates)
    assert "no member is named zora-k" in team("remove", "zora-k").stderr

    back = Member(sql, "zora-k")
    assert [one.held.is_unwanted for one in back.send(updates[0], update("new")).receipts] == [True, False]
    assert [(held.session, held.is_unwanted) for held in back.holdings().sessions] == [("new", 0), ("quince-0", 1)]


def test_retention_deletes_old_sessions_and_tells_the_sender(team, sql, dump):
    ana, now = Member(sql, "ana"), time.time()
    old = update("quince", "quince", requests=[(1, "quince", now - 40 * DAY, 1, 1)], lastActive=now - 40 * DAY)
    ahead = update("ahead", "sloe", lastActive=now + 900 * DAY)
    ana.send(old, ahead, now=now - 40 * DAY)
    counter = ana.send(update("recent", "medlar", lastActive=now - DAY), now=now).counter
    assert team("retention").stdout == "A session is kept for good.\n"
    assert [team("retention", days).exit_code for days in ("0", "nan", "inf")] == [2, 2, 2]
    assert team("retention", "30").stdout == "A session is kept for 30 days after its last activity.\n"
    assert [word in dump() for word in ("quince", "sloe", "medlar")] == [False, False, True]
    holdings = ana.holdings()
    assert (holdings.counter > counter, holdings.keeps_since) == (True, NOW - 30 * DAY)
    too_old, unwanted = ana.send(old, ahead, now=now).receipts
    assert ("retention" in too_old.refused, unwanted.held.is_unwanted) == (True, True)
    assert sql.execute("SELECT session_count, (SELECT count(*) FROM sessions) FROM senders").fetchall() == [(1, 1)]
    team("retention", "--off")
    assert ana.holdings().keeps_since is None


def test_one_server_at_a_time_applies_the_retention(sql, database_url):
    Member(sql, "ana").send(update("s"))
    settings.set_retention(sql, 1)
    with connected(checked_address(database_url)) as other, other.transaction():
        other.execute("SELECT pg_advisory_xact_lock(%s, 0)", [Lock.RETENTION])
        assert not removing.expire_some(sql, NOW + 2 * DAY)
    assert [removing.expire_some(sql, NOW + 2 * DAY) for _ in range(2)] == [True, False]


def test_the_rate_limit_can_be_set(team):
    assert (
        team("limit", "--batches", "60").stdout == "Each member may send 60 batches a minute, and 8,192 MB an hour.\n"
    )


def test_the_first_command_makes_the_schema(team, postgres):
    assert (
        team("token", "ana", "--scope", "admin", "--database", postgres.create_database("new")).stdout[:6] == "board_"
    )


def test_a_database_that_is_down_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    words = ["team", "tokens", "--database", "postgresql://ana:hunter2@/board?host=" + str(tmp_path)]
    message = CliRunner().invoke(main, words).stderr
    assert "cannot be used just now" in message and "hunter2" not in message
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "needs the extra `team`" in CliRunner().invoke(main, words).stderr
