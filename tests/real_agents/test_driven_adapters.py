"""The real ACP adapters of Claude Code and Codex are driven, with settings under which neither would ask by itself."""

import json
import os
from contextlib import closing

import pytest

from tests.real_agents.anthropic_model import MessagesHandler
from tests.real_agents.checks import driving, expect_row, usage_by_model
from tests.real_agents.claude import Claude
from tests.real_agents.codex import Codex
from tests.real_agents.driver import INSTALLED
from tests.real_agents.model import Reply
from tests.real_agents.openai_model import ResponsesHandler
from tests.receivers.driven.driving import text_of
from tests.support import eventually

PATCH = """*** Begin Patch
*** Update File: cart.py
@@
-total = 1
+total = 2
*** Add File: tax.py
+rate = 7
*** End Patch
"""


@pytest.fixture(params=["claude", "codex"])
def name(request):
    return request.param


@pytest.fixture
def api(name):
    return MessagesHandler if name == "claude" else ResponsesHandler


@pytest.fixture
def agent(name, user_home, project, model):
    if name == "claude":
        agent = Claude(user_home, project, model.url)
        agent.settings.write_text(json.dumps({"permissions": {"defaultMode": "acceptEdits", "allow": ["Bash(sh:*)"]}}))
    else:
        agent = Codex("codex-acp", "gpt-5.5", user_home, project, model.url)
    programs = [INSTALLED / f"{name}-acp/node_modules/.bin", INSTALLED / "node/bin", agent.environment["PATH"]]
    agent.environment["PATH"] = os.pathsep.join(map(str, programs))
    with closing(agent):
        yield agent


def start(daemon, agent, permissions, *flags):
    _, app = driving(daemon, agent, *flags, more=f'[agents.{agent.name}]\npermissions = "{permissions}"\n')
    return app, app.create(agent=agent.name, meta={"name": "Nell", "cwd": str(agent.project)})


def command(agent, line, *, escalated=False):
    if agent.name == "claude":
        return Reply(calls=[("Bash", {"command": line})])
    outside = {"sandbox_permissions": "require_escalated", "justification": "May I?"} if escalated else {}
    return Reply(calls=[("exec_command", {"cmd": line} | outside)])


def calls_of(board, session):
    return [event for event in board.events(session) if "tool" in event]


@pytest.mark.parametrize("flags", [(), ("--no-follow",)], ids=["tokens from the transcript", "tokens over ACP"])
def test_allow_lets_an_escalation_through_in_one_row_with_its_output_and_tokens(agent, model, daemon, flags):
    (agent.project / "count.sh").write_text("echo 9 pears; exit 3\n")
    model.script["Count them"] = [command(agent, "sh count.sh"), Reply("Nine.")]
    model.script["Leave a mark"] = [command(agent, "touch mark", escalated=True), Reply("Left.")]
    app, session = start(daemon, agent, "allow", *flags)

    call, said = app.turn(session, "Count them")["events"][-2:]
    assert ("9 pears" in call["result"], said["content"]) == (True, "Nine.")
    [counted] = calls_of(daemon, session)
    assert (counted["cmd"], counted["ok"], counted["facts"]["exitCode"]) == ("sh count.sh", False, 3)
    assert "9 pears" in counted["detail"]

    assert text_of(app.turn(session, "Leave a mark")) == "Left."
    assert (agent.project / "mark").exists()
    assert "Allowed by config.toml: run touch mark" in [event["summary"] for event in daemon.events(session)]
    app.call("DELETE", f"/sessions/{session}")
    eventually(lambda: usage_by_model(daemon), model.usage_by_model())
    expect_row(daemon, session, label="Nell", status="ended")
    assert list(daemon.rows()) == [session]


def test_deny_blocks_an_escalation_also_after_a_restart(agent, model, daemon):
    app, session = start(daemon, agent, "deny")
    for prompt in ("Leave a mark", "Try once more"):
        model.script = {prompt: [command(agent, "touch mark", escalated=True), Reply("Refused.")]}
        app.turn(session, prompt)
        assert not (agent.project / "mark").exists()
        daemon.restart()
    summaries = [event["summary"] for event in daemon.events(session)]
    assert summaries.count("Denied by config.toml: run touch mark") == 2
    assert [call["ok"] for call in calls_of(daemon, session)] == [False, False]
    assert list(daemon.rows()) == [session]


@pytest.mark.parametrize("name", ["codex"])
def test_each_file_of_a_patch_has_its_diff(agent, model, daemon):
    model.script["Add tax"] = [Reply(calls=[("apply_patch", PATCH)]), Reply("Added.")]
    app, session = start(daemon, agent, "allow")
    app.turn(session, "Add tax")
    [edit] = calls_of(daemon, session)
    last_lines = {os.path.basename(file["path"]): file["diff"].splitlines()[-1] for file in edit["facts"]["files"]}
    assert last_lines == {"cart.py": "+total = 2", "tax.py": "+rate = 7"}
