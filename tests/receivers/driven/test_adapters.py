"""What the real ACP adapters do, played by the scripted agent: their modes, and the shapes of their reports."""

import pytest

from board.agents.hermes.approvals import self_approval
from board.receivers.driven.asking import recognise
from board.receivers.driven.calls import Call
from board.system.config import Agent
from tests.receivers.driven.driving import AGENT, RUN_TESTS, App, agent_table, script, text_of

CODEX = "--name=@agentclientprotocol/codex-acp"
AGENTS = {
    "claude": ("deny", "--modes=auto,default"),
    "reviewing": ("deny", CODEX, "--modes=agent,read-only,workspace-write"),
    "careful": ("ask", CODEX, "--modes=read-only,workspace-write"),
    "reckless": ("deny", CODEX, "--modes=agent,agent-full-access"),
    "modeless": ("ask", CODEX),
    "locked": ("deny", CODEX, "--modes=agent,read-only", "--locked"),
    "trusted": ("allow", CODEX, "--modes=agent,read-only", "--locked"),
    "smart": ("deny", "--name=hermes-agent", "--modes=default"),
    "smart-asked": ("ask", "--name=hermes-agent", "--modes=default"),
}


@pytest.fixture
def app(daemon):
    tables = (agent_table(name, [*AGENT, *flags], permissions) for name, (permissions, *flags) in AGENTS.items())
    (daemon.home / "config.toml").write_text("".join(tables))
    return App(daemon.start("--no-follow"))


def test_an_agent_runs_only_in_a_mode_that_asks(app, daemon):
    modes = {"claude": "default", "reviewing": "workspace-write", "careful": "read-only", "trusted": "agent"}
    assert {name: app.describe(app.create(agent=name))["mode"] for name in modes} == modes
    causes = {
        "reckless": "it offers agent, agent-full-access",
        "modeless": "it offers none",
        "locked": "the mode is locked",
        "smart": "approvals.mode is not manual",
    }
    for name, cause in causes.items():
        status, detail = app.refused("POST", "/sessions", {"agent": name})
        assert (status, cause in detail) == (502, True), detail
    warned = app.create(agent="smart-asked")
    assert any("without asking you" in event["summary"] for event in daemon.events(warned))

    session = app.create(agent="claude")
    status, detail = app.failed_turn(session, script(["enter", "auto"], ["until", "never"]))
    assert (status, "went into the mode auto" in detail) == (502, True)
    assert app.describe(session)["mode"] == "default"


def test_replies_outcomes_and_tokens(app, daemon):
    session = app.create(agent="reviewing")
    refusals = [{"optionId": name, "kind": "reject_once"} for name in ("skip", "abort")]
    assert text_of(app.turn(session, script(["ask", RUN_TESTS, refusals]))) == "skip"

    narrated = [["say", "Let me count."], ["update", "tool_call", RUN_TESTS]]
    results = [app.call("POST", "/run", {"prompt": script(*narrated, ["say", end])}) for end in ('{"n": 9}', " Nine.")]
    assert [reply["result"] for reply in results] == [{"n": 9}, "Let me count. Nine."]

    for count in (10, 30):
        app.turn(session, script(["finish", {"usage": {"inputTokens": count}}]))
    assert daemon.row(session)["usage"]["input"] == 40

    for step, outcome in [
        (["finish", {"stopReason": "max_tokens"}], "failed"),
        (["finish", {"stopReason": "cancelled"}], "interrupted"),
        (["refuse", "no credit"], "failed"),
        (["exit", 9], "died"),
    ]:
        app.send("POST", f"/sessions/{session}/turn", {"prompt": script(step)})
        assert daemon.row(session)["outcome"] == outcome
    app.call("DELETE", f"/sessions/{session}")
    assert daemon.row(session)["outcome"] == "died"


@pytest.mark.parametrize("key", ["terminal_output", "terminal_output_delta"])
@pytest.mark.parametrize(
    "ending", [{"_meta": {"terminal_exit": {"exit_code": 2}}}, {"rawOutput": {"exit_code": 2}}], ids=str
)
def test_a_command_s_output_and_exit_status(key, ending):
    call = Call("c", "/shop")
    call.update(RUN_TESTS | {"content": [{"type": "terminal", "terminalId": "c1"}]})
    for piece in ("2 fai", "led\n"):
        call.update({"_meta": {key: {"data": piece}}})
    call.update({"status": "completed"} | ending)
    assert (call.result(), call.result_text(), call.ok) == ("2 failed\n", "2 failed\n", False)
    assert call.event()["facts"]["exitCode"] == 2


def test_a_command_that_has_only_a_title_is_not_known_to_have_passed():
    call = Call("c", "/shop")
    call.update({"kind": "execute", "title": "pytest -q", "status": "completed"})
    assert (call.event()["kind"], call.has_result, call.ok) == ("test", True, None)


def test_each_file_of_an_edit_has_its_own_hunks():
    call = Call("c", "/shop")
    hunks = [{"type": "diff", "path": path, "newText": text} for path, text in (("a", "1"), ("b", "2"), ("a", "3"))]
    call.update({"kind": "edit", "content": hunks})
    added = {file["path"]: file["diff"].splitlines()[1::2] for file in call.event()["facts"]["files"]}
    assert added == {"a": ["+1", "+3"], "b": ["+2"]}


def test_an_adapter_is_recognised_by_its_command_under_any_name():
    known = recognise("claude", Agent(("npx", "-y", "@agentclientprotocol/codex-acp@2.13.0")), "")
    assert (known.spec.name, known.is_certain) == ("codex", True)
    assert recognise("mine", Agent(("my-agent",)), "") is None


@pytest.mark.parametrize(
    ("mode", "yolo", "asks"), [("manual", "", True), ("manual", "1", False), ("off", "", False), ("Smart", "", False)]
)
def test_hermes_asks_only_in_its_manual_mode(tmp_path, monkeypatch, mode, yolo, asks):
    (tmp_path / "config.yaml").write_text(f"approvals:\n  mode: {mode}\n")
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    monkeypatch.setenv("HERMES_YOLO_MODE", yolo)
    assert (self_approval() is None) == asks
