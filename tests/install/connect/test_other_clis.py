"""What connecting Codex and Gemini CLI adds to connecting Claude Code."""

import json

import pytest

from board.install.connect.health import connections
from board.system.home import Home

USER_HOOK = {"hooks": [{"type": "command", "command": "say done"}]}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "board"


def problems(home, cli):
    return [problem.text for each in connections(Home(home)) if each.cli == cli for problem in each.findings]


def test_the_boards_hook_goes_after_a_trusted_codex_hook_and_needs_its_own_trust(command, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    hooks, config = tmp_path / "hooks.json", tmp_path / "config.toml"
    hooks.write_text(before := json.dumps({"hooks": {"Stop": [USER_HOOK]}}))
    config.write_text(trusted := f'[hooks.state."{hooks}:stop:0:0"]\ntrusted_hash = "sha256:0"\n')

    assert "Hooks need review" in command("connect", "codex", "--home", home)
    assert json.loads(hooks.read_text())["hooks"]["Stop"][0] == USER_HOOK
    assert config.read_text() == trusted
    assert problems(home, "codex") == ["Codex does not trust the board's hooks for 7 of 7 events yet."]

    places = (
        "session_start:0 user_prompt_submit:0 pre_tool_use:0 permission_request:0 post_tool_use:0 post_compact:0 stop:1"
    )
    config.write_text("".join(f'[hooks.state."{hooks}:{place}:0"]\ntrusted_hash = "x"\n' for place in places.split()))
    assert problems(home, "codex") == []
    config.write_text("features.hooks = false\n" + config.read_text())
    assert problems(home, "codex") == [f"features.hooks in {config} keeps every hook from running."]
    command("disconnect", "codex", "--home", home)
    assert hooks.read_text() == before


@pytest.mark.parametrize(("version", "events", "has_async"), [("0.130.0", 7, False), ("0.177.3", 11, True)])
def test_codex_gets_only_what_its_release_can_run(command, home, programs, user_home, version, events, has_async):
    (programs / "codex").write_text(f"#!/bin/sh\necho codex-cli {version}\n")
    (programs / "codex").chmod(0o755)
    command("connect", "--home", home)
    text = (user_home / ".codex/hooks.json").read_text()
    assert (len(json.loads(text)["hooks"]), '"async"' in text) == (events, has_async)


@pytest.mark.parametrize(
    "before",
    [
        '// mine\n{\n  "url": "http://a/*b*/", /* "hooks": { */\n  "theme": "dark" // too }\n}\n',
        '{\n  "hooks": {\n    // none yet\n  }\n}\n',
        "// nothing yet",
    ],
)
def test_gemini_s_comments_stay(command, home, tmp_path, monkeypatch, before):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    settings = tmp_path / ".gemini/settings.json"
    settings.parent.mkdir()
    settings.write_text(before)
    command("connect", "gemini", "--home", home)
    assert before[before.rindex("//") :].splitlines()[0] in settings.read_text()
    assert '"async"' not in settings.read_text()
    assert "already connected" in command("connect", "gemini", "--home", home)
    command("disconnect", "gemini", "--home", home)
    assert settings.read_text() == before


def test_gemini_s_switch_is_reported(command, home, user_home):
    (user_home / ".gemini").mkdir()
    (user_home / ".gemini/settings.json").write_text('{"hooksConfig": {"enabled": false}}')
    assert "hooksConfig.enabled in" in command("connect", "gemini", "--home", home)


def test_codex_is_not_connected_twice(command, home):
    command("connect", "codex", "--home", home)
    refusal = command("connect", "codex", "--scope", "project", "--home", home, exit_code=1)
    assert "board disconnect codex --scope user" in refusal
    assert [each.scope for each in connections(Home(home)) if each.connected] == ["user"]
