from pathlib import Path

import pytest

from board.install.connect.agent_cli import CLIS
from board.install.connect.health import Connection, connections
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home


def problems(home=None):
    return [problem for connection in connections(home or Home.locate()) for problem in connection.findings]


def test_from_absent_to_connected_in_both_scopes(command, user_home, install_claude):
    path = user_home / ".claude/settings.json"
    assert connections(Home.locate())[0] == Connection("claude", "Claude Code", False, "user", path, False, ())
    install_claude()
    command("connect")
    command("connect", "--scope", "project")
    found = [(each.scope, each.installed, each.connected, each.findings) for each in connections(Home.locate())]
    assert found == [
        ("user", True, True, ()),
        ("project", True, True, ()),
        *[("user", False, False, ())] * (len(CLIS) - 1),
    ]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda copy, install: copy.interpreter.unlink(), "Python"),
        (lambda copy, install: copy.script.unlink(), "is gone"),
        (lambda copy, install: copy.script.write_text("pass"), "was changed or removed"),
        (lambda copy, install: next(copy.script.parent.rglob("spooling.py")).unlink(), "was changed or removed"),
        (lambda copy, install: next(copy.script.parent.rglob("masking.py")).write_text(""), "was changed or removed"),
        (lambda copy, install: install("2.1.358"), "not connected: Interrupt, PostModelSwitch"),
        (lambda copy, install: install("2.1.90"), "may not know these events: PostToolBatch"),
    ],
)
def test_each_problem_is_named_and_its_mend_works(command, install_claude, damage, said):
    install_claude("2.1.119")
    command("connect")
    damage(HookCopy(Home.locate()), install_claude)
    [problem] = problems()
    assert said in problem.text
    assert problem.mend == "Run `board connect claude`."
    command("connect", "claude")
    assert problems() == []


def test_hooks_of_another_home(command, tmp_path):
    command("connect", "claude")
    [problem] = problems(Home(tmp_path / "other"))
    assert "another home" in problem.text


def test_hooks_switched_off_unless_a_nearer_file_switches_them_on(command, settings):
    settings.write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in command("connect")
    [problem] = problems()
    assert f"disableAllHooks in {settings}" in problem.text
    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text('{"disableAllHooks": false}')
    assert problems() == []


def test_unparsable_settings(settings):
    settings.write_text("{")
    [problem] = problems()
    assert f"{settings} cannot be used: it is not valid JSON" in problem.text
