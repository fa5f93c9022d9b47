"""The Python client drives the scripted agent through a real board."""

import json
import pickle

import pytest

from board.client import BoardError, Client, DrivenSession
from tests.receivers.driven.driving import release, script
from tests.support import eventually


def failure_of(call, *arguments, **options):
    with pytest.raises(BoardError) as caught:
        call(*arguments, **options)
    return caught.value


def test_sessions_turns_runs_and_files(app, board, meanwhile, tmp_path):
    client = Client(board.url, token=app.token)
    (path := tmp_path / 'my "notés".txt').write_text("buy milk")
    with client.create_session(model="large", meta={"name": "Nell", "log": path}) as session:
        turn = session.turn(script(["say", "one "], ["think", "hm"], ["say", "two"]))
        assert (turn.text, turn.turn_index, turn.stop_reason, len(turn.events)) == ("one two", 1, "end_turn", 3)
        told = json.loads(session.turn(script(["describe"]), files=[client.upload_file(path, ttl_secs=60)]).text)
        assert (told["files"], told["model"]) == ({"my notés.txt": "buy milk"}, "acme/large")

        first = meanwhile(session.turn, script(["say", "first"], ["until", "go"]))
        eventually(lambda: board.row(session.id)["lastSummary"], "first")
        queued = []
        for number in range(3):
            queued.append(meanwhile(session.turn, f"turn {number}"))
            eventually(lambda: len(session._turn_lock._waiting), number + 2)
        release(board, "go")
        assert [turn.result().turn_index for turn in (first, *queued)] == [3, 4, 5, 6]
        assert DrivenSession(client, session.id).turn("taken up").text == "taken up"

        cut = meanwhile(session.turn, script(["say", "last"], ["until", "never"]))
        eventually(lambda: board.row(session.id)["lastSummary"], "last")
    assert cut.result().stop_reason == "cancelled"
    info = client.get_session(session.id)
    assert (info.app_name, info.turn_count, info.closed_at is not None) == ("shop-ci", 8, True)
    assert (client.list_sessions(), client.list_sessions(include_closed=False)) == ([info], [])
    ran = client.run('{"a": 1}')
    assert (ran.result, ran.stop_reason) == ({"a": 1}, "end_turn")

    missing = failure_of(client.get_session, "no such?id")
    assert (missing.status, missing.message, str(missing)) == (404, "session not found", "404: session not found")
    assert pickle.loads(pickle.dumps(missing)).status == 404
    assert failure_of(Client(board.url).list_sessions).status == 401
    path.write_bytes(bytes(33 * 1024 * 1024))
    assert failure_of(client.upload_file, path).status == 413
    unsendable = failure_of(Client(board.url, token=f"{app.token}\nx").list_sessions)

    unclosed = client.create_session()
    board.stop()
    session.close()  # it would raise if it sent anything
    assert failure_of(session.turn, "more").status == 410
    with pytest.raises(KeyError), unclosed:
        raise KeyError
    unanswered = failure_of(unclosed.close)
    assert (unanswered.status, board.url in unanswered.message) == (None, True)
    assert app.token not in repr([client, vars(client), session, vars(session), turn, info, unanswered, unsendable])
