"""The protocol's shapes, and a turn as the row shows it."""

import json

from tests.receivers.driven.driving import (
    AGENT,
    RUN_TESTS,
    App,
    agent_table,
    answer,
    configure,
    kinds,
    question_on,
    release,
    script,
    text_of,
)
from tests.support import eventually

SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12
KEY_BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7" + "VJTUt9Us8cKj"


def test_the_shapes_that_existing_clients_read(app):
    created = app.call("POST", "/sessions")
    session, born = created["session_id"], created["created_at"]
    assert created == {"ok": True, "session_id": session, "agent": "claude", "created_at": born}
    described = {"session_id": session, "agent": "claude", "app_name": "shop-ci", "created_at": born}
    fresh = described | {"last_turn_at": None, "turn_count": 0, "closed_at": None}
    assert app.call("GET", f"/sessions/{session}") == {"ok": True} | fresh

    look = {"toolCallId": "c2", "title": "Look", "content": [{"type": "content", "content": {"text": "a cart"}}]}
    steps = [["think", "Hm"], ["think", "m."], ["say", "Run"], ["say", "ning."], ["update", "tool_call", RUN_TESTS]]
    steps += [["update", "tool_call_update", {"toolCallId": "c1", "status": "completed", "rawOutput": {"code": 0}}]]
    turn = app.turn(session, script(*steps, ["update", "tool_call", look], ["update", "new", {}], ["say", "Done."]))
    assert turn == {
        "ok": True,
        "session_id": session,
        "turn_index": 1,
        "events": [
            {"type": "thinking", "content": "Hmm."},
            {"type": "text", "content": "Running."},
            {"type": "tool_call", "name": "Run tests", "args": {"command": "pytest -q"}, "result": {"code": 0}},
            {"type": "tool_call", "name": "Look", "args": {}, "result": "a cart"},
            {"type": "text", "content": "Done."},
        ],
        "stop_reason": "end_turn",
        "duration_ms": turn["duration_ms"],
    }
    outcomes = [event["facts"]["outcome"] for event in app.board.events(session) if "tool" in event]
    assert outcomes == ["done", "unfinished"]
    second = app.turn(session, script(["finish", {"stopReason": "max_tokens"}]), files=None, timeout_secs=0)
    assert (second["turn_index"], second["stop_reason"], second["events"]) == (2, "max_tokens", [])

    assert app.call("DELETE", f"/sessions/{session}") == {"ok": True}
    assert app.call("DELETE", f"/sessions/{session}") == {"ok": True, "already_closed": True}
    assert app.failed_turn(session, "more")[0] == 410
    assert app.board.row(session)["status"] == "ended"

    fenced = [(reply, {"a": [1]}) for reply in ('```json\n{"a": [1]}\n```', '```json {"a": [1]}```')]
    for reply, result in [*fenced, ("42", 42), ("It is {not} JSON",) * 2]:
        ran = app.call("POST", "/run", {"prompt": reply})
        assert ran == {"ok": True, "result": result, "duration_ms": ran["duration_ms"], "stop_reason": "end_turn"}
    told = app.call("POST", "/run", {"prompt": script(["describe"]), "system": "Be brief.", "model": "large"})["result"]
    assert (told["first"], told["model"]) == ("Be brief.", "acme/large")
    rows = list(app.board.rows().values())
    assert ([row["status"] for row in rows], rows[0]["title"]) == (["ended"] * 6, script(["describe"]))

    listed = app.call("GET", "/sessions")
    [closed] = listed["sessions"]
    assert listed["count"] == 1
    assert closed == described | {"turn_count": 2} | {name: closed[name] for name in ("last_turn_at", "closed_at")}
    numbers = [born, closed["last_turn_at"], closed["closed_at"], turn["duration_ms"], ran["duration_ms"]]
    assert {type(number) for number in numbers} == {int}
    assert app.call("GET", "/sessions?include_closed=false") == {"ok": True, "sessions": [], "count": 0}


def test_a_turn_shows_live_and_its_secrets_are_never_stored(app, board, meanwhile):
    meta = {"name": "Nell", "task": "45-fix-cart.md", "ticket": [7], "password": "hunter2hunter2"}
    session = app.create(meta=meta)
    row = board.row(session)
    assert (row["label"], row["chip"], row["status"], row["project"]) == ("Nell · #45", "small", "idle", "shop-ci")
    assert board.events(session)[0]["extra"]["meta"]["ticket"] == [7]

    pem = "-----BEGIN " + f"PRIVATE KEY-----\n{KEY_BODY}\n{KEY_BODY}\n"
    halves = json.dumps([["say", f"Use {SECRET[:18]}"], ["until", "a"], ["say", f"{SECRET[18:]} or {pem}"]])
    halves = halves.replace("sk-ant", "\\u0073k-ant").replace("BEGIN", "\\u0042EGIN").replace("MIIE", "\\u004dIIE")
    rest = script(["until", "b"], ["update", "tool_call", RUN_TESTS], ["until", "c"], ["switch", "acme/large"])
    turn = meanwhile(app.turn, session, f'[["think", "Let me see"], ["until", "t"], {halves[1:-1]}, {rest[1:]}')
    eventually(lambda: board.row(session)["lastSummary"], "Let me see")
    release(board, "t")
    eventually(lambda: board.row(session)["lastSummary"].strip(), "Use")
    release(board, "a")
    eventually(lambda: " or " in board.events(session)[-1]["detail"])
    release(board, "b")
    eventually(lambda: board.row(session)["running"], "pytest -q")
    release(board, "c")
    assert text_of(turn.result()) == f"Use {SECRET} or {pem}"
    assert kinds(board, session) == ["session", "prompt", "thinking", "message", "test", "idle"]
    assert (board.row(session)["chip"], board.row(session)["status"]) == ("large", "idle")
    log = (board.sessions / f"{session}.jsonl").read_text()
    assert [secret for secret in (SECRET[:18], KEY_BODY[:30], "hunter2") if secret in log] == []

    assert board.row(app.create(model="Large"))["agentModel"] == "acme/large"
    assert board.row(app.create(agent="plain", model="sonnet"))["chip"] == "sonnet"
    assert (board.row(unnamed := app.create(agent="plain"))["chip"], board.row(unnamed)["label"]) == (None, "Agent")
    status, detail = app.refused("POST", "/sessions", {"model": "huge"})
    assert (status, "no such model" in detail) == (502, True)


def test_turns_queue_in_order_while_sessions_run_side_by_side_up_to_the_limit(daemon, meanwhile):
    board = configure(daemon, "[driven]\nmax_agents = 2\n").start("--no-follow")
    app = App(board)
    attempts = [meanwhile(app.send, "POST", "/sessions") for _ in range(4)]
    assert sorted(attempt.result().status_code for attempt in attempts) == [200, 200, 503, 503]
    assert app.refused("POST", "/run", {"prompt": "hi"})[0] == 503
    one, other = board.rows()

    first = meanwhile(app.turn, one, script(["say", "first"], ["until", "other-ran"]))
    eventually(lambda: board.row(one)["lastSummary"], "first")
    queued = [meanwhile(app.turn, one, f"turn {number}") for number in range(3)]
    assert text_of(app.turn(other, "beside")) == "beside"
    assert kinds(board, one).count("prompt") == 1
    app.turn(other, script(["touch", "other-ran"]))
    assert [text_of(turn.result()) for turn in (first, *queued)] == ["first", "turn 0", "turn 1", "turn 2"]
    assert sorted(turn.result()["turn_index"] for turn in queued) == [2, 3, 4]
    assert kinds(board, one) == ["session", *["prompt", "message", "idle"] * 4]

    app.call("DELETE", f"/sessions/{other}")
    assert app.call("POST", "/run", {"prompt": "room again"})["result"] == "room again"


def test_permission_requests_are_answered_on_the_board_or_by_the_setting(daemon, meanwhile):
    board = configure(daemon, agent_table("free", AGENT, "allow") + agent_table("tied", AGENT, "deny"))
    app = App(board.start("--no-follow"))
    asking = script(["update", "tool_call", RUN_TESTS], ["ask", {"toolCallId": "c1"}])
    session = app.create()

    for decision, option in [("allow", "allow_once"), ("deny", "reject_once")]:
        turn = meanwhile(app.turn, session, asking)
        asked = question_on(board)
        assert (asked["session"], asked["command"]) == (session, "pytest -q")
        assert (board.row(session)["status"], board.row(session)["waitingFor"]) == ("waiting", "wants to run pytest -q")
        assert app.refused("POST", f"/api/approvals/{asked['id']}", {"decision": "allow"})[0] == 403
        answer(board, asked, decision)
        assert text_of(turn.result()) == option
    assert [event["facts"]["outcome"] for event in board.events(session) if event["kind"] == "test"][1] == "denied"

    diff = {"type": "diff", "path": "/shop/cart.py", "oldText": "a", "newText": "b"}
    turn = meanwhile(app.turn, session, script(["ask", {"toolCallId": "e", "kind": "edit", "content": [diff]}]))
    asked = question_on(board)
    assert (asked["change"], asked["fields"]) == (["a", "b"], {"changes": "/shop/cart.py"})
    assert app.refused("POST", f"/ui/s/{session}/stop")[0] == 403
    board.http.post(f"/ui/s/{session}/stop", headers=board.owner()).raise_for_status()
    assert (turn.result()["stop_reason"], text_of(turn.result())) == ("cancelled", "cancelled")
    assert (board.get("/api/approvals")["approvals"], board.row(session)["status"]) == ([], "idle")
    assert board.http.post(f"/ui/s/{session}/stop", headers=board.owner()).status_code == 409

    assert text_of(app.turn(app.create(agent="free"), asking)) == "allow_once"
    assert text_of(app.turn(tied := app.create(agent="tied"), asking)) == "reject_once"
    assert "Denied by config.toml: run pytest -q" in [event["summary"] for event in board.events(tied)]
