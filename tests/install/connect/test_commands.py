import json
import shutil
import subprocess
from pathlib import Path

import pytest

from board.install.connect.changes import SettingsError, adding
from board.install.connect.health import connections
from board.system.home import Home
from tests.install.connect.receiver import Receiver, spooled

USER_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}
USER_SETTINGS = {"model": "opus", "hooks": {"PreToolUse": [USER_HOOK]}, "env": {"A": "1"}}
OLD_EVENTS = {
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "PostToolUse"),
    *("Notification", "Stop", "SubagentStop"),
}
EVENTS_OF_2_1 = OLD_EVENTS | {"PostToolUseFailure", "PermissionRequest", "SubagentStart"}
ALL_EVENTS = EVENTS_OF_2_1 | {
    *("PostToolBatch", "PermissionDenied", "StopFailure", "Interrupt", "PostCompact", "PostModelSwitch"),
    *("Elicitation", "ElicitationResult"),
}


def hooks(path):
    return json.loads(path.read_bytes())["hooks"]


@pytest.mark.parametrize(
    "original",
    [
        json.dumps(USER_SETTINGS, indent=2) + "\n",
        json.dumps(USER_SETTINGS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
        json.dumps(USER_SETTINGS),
        '\ufeff{ "n" : 1.50, "allow": ["a",\n   "b"] }',
        '{"hooks": {"Stop": [ ]}}',
        '{"hooks": {}}',
        "{}\n",
        "",
    ],
)
def test_connect_twice_then_disconnect_restores_the_bytes(command, settings, install_claude, original):
    install_claude()
    settings.write_bytes(original.encode())
    said = command("connect")
    connected = settings.read_bytes()
    assert hooks(settings).keys() == ALL_EVENTS
    assert "already connected" in command("connect")
    assert settings.read_bytes() == connected
    [backup] = Home.locate().root.glob("backups/*/*")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (original.encode(), 0o600)
    assert str(backup) in said
    assert str(settings) in said
    command("disconnect")
    assert settings.read_bytes() == original.encode()


def test_the_boards_hooks_go_last_in_the_files_own_layout(command, settings):
    settings.write_text(json.dumps(USER_SETTINGS, indent=4))
    command("connect")
    now = json.loads(settings.read_text())
    assert settings.read_text() == json.dumps(now, indent=4)
    assert (list(now), now["hooks"]["PreToolUse"][0]) == (list(USER_SETTINGS), USER_HOOK)


def test_disconnect_keeps_what_the_user_changed_since(command, settings):
    settings.write_text(json.dumps(USER_SETTINGS))
    command("connect")
    edited = json.loads(settings.read_text()) | {"theme": "dark"}
    edited["hooks"]["Stop"][0]["hooks"].append({"type": "command", "command": "say done"})
    settings.write_text(json.dumps(edited, indent=2))
    command("disconnect")
    kept = USER_SETTINGS["hooks"] | {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}
    assert settings.read_text() == json.dumps(USER_SETTINGS | {"hooks": kept, "theme": "dark"}, indent=2)


def test_a_file_that_connect_made_is_removed_by_disconnect(command, user_home):
    assert "No agent CLI was found" in command("connect", exit_code=1)
    command("connect", "claude")
    assert hooks(user_home / ".claude/settings.json")
    command("disconnect")
    assert not (user_home / ".claude").exists()
    (user_home / ".claude").mkdir()
    command("connect", "claude")
    command("disconnect")
    assert list((user_home / ".claude").iterdir()) == []


@pytest.mark.parametrize(
    ("version", "events"),
    [
        (None, OLD_EVENTS),
        ("nightly", OLD_EVENTS),
        ("1.0.70", OLD_EVENTS - {"SessionEnd"}),
        ("2.1.23", EVENTS_OF_2_1),
        ("3.0.0", ALL_EVENTS),
    ],
)
def test_only_events_that_the_release_knows_also_after_a_downgrade(command, settings, install_claude, version, events):
    install_claude()
    command("connect")
    Path(shutil.which("claude")).unlink()
    if version:
        install_claude(version)
    command("connect")
    assert hooks(settings).keys() == events


@pytest.mark.parametrize(("version", "entrypoint"), [("1.0.62", None), ("2.0.0", "cli")])
def test_entrypoint_is_sent_only_by_releases_that_set_it_correctly(
    command, settings, install_claude, version, entrypoint
):
    install_claude(version)
    command("connect")
    line = hooks(settings)["Stop"][0]["hooks"][0]["command"]
    subprocess.run(line, shell=True, input=b"1", env={"CLAUDE_CODE_ENTRYPOINT": "cli"}, check=True)
    assert spooled(Home.locate())[0].facts.get("entrypoint") == entrypoint


def test_a_release_too_old_is_refused(command, settings, install_claude):
    install_claude("1.0.10")
    assert "too old" in command("connect", exit_code=1)
    assert not settings.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"a": 1,}', "line 2"),
        (b"[]", "not a JSON object"),
        (b'{"hooks": []}', '"hooks" is not an object'),
        (b'{"hooks": {"Stop": {}}}', '"hooks.Stop" is not a list'),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"[" * 50_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_settings_are_refused_by_name(command, settings, content, cause):
    settings.write_bytes(content)
    [line] = command("connect", exit_code=1).splitlines()
    assert str(settings) in line
    assert cause in line
    assert settings.read_bytes() == content
    assert not Home.locate().root.exists()


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_linked_file_stays_linked_and_keeps_its_mode(command, settings, tmp_path, link):
    source = tmp_path / "dotfile.json"
    source.write_text("{}")
    source.chmod(0o664)
    link(settings, source)
    command("connect")
    assert hooks(source)
    command("disconnect")
    assert settings.samefile(source)
    assert (source.read_text(), source.stat().st_mode & 0o777) == ("{}", 0o664)


def test_a_read_only_file_is_refused_but_the_hook_is_ready_for_an_edit_by_hand(command, settings):
    settings.write_text("{}")
    settings.chmod(0o444)
    assert "read-only" in command("connect", exit_code=1)
    assert settings.read_text() == "{}"
    assert (Home.locate().root / "hooks/hook.py").exists()


def test_a_file_changed_meanwhile_is_not_overwritten(settings):
    change = adding(settings, {"Stop": {}})
    settings.write_text('{"a": 1}')
    with pytest.raises(SettingsError, match="another program"):
        change.apply(Home.locate())
    assert settings.read_text() == '{"a": 1}'


def test_dry_run_shows_the_change_and_makes_none(command, settings, user_home):
    assert '+    "SessionStart": [' in command("connect", "--dry-run")
    assert list(user_home.rglob("*")) == [settings.parent]
    command("connect")
    assert '-    "SessionStart": [' in command("disconnect", "--dry-run")
    assert hooks(settings)


def test_config_dir_is_honoured(command, settings, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))
    command("connect", "claude")
    assert hooks(tmp_path / "other/settings.json")
    assert not settings.exists()


def test_project_scope_uses_the_local_file_and_the_same_command(command, settings):
    local = Path(".claude/settings.local.json")
    subprocess.run(["git", "init", "-q"], check=True)
    assert "Git does not ignore" in command("connect", "--scope", "project")
    Path(".gitignore").write_text(local.name)
    assert "Git does not ignore" not in command("connect", "--scope", "project")
    assert not settings.exists()
    command("connect")
    assert hooks(local) == hooks(settings)
    command("disconnect")
    assert (local.exists(), settings.exists()) == (False, False)


def test_another_home_takes_over_and_remembers_its_address(command, settings, tmp_path, monkeypatch):
    command("connect")
    with Receiver() as receiver:
        monkeypatch.delenv("BOARD_URL")
        monkeypatch.setenv("BOARD_PORT", str(receiver.server_port))
        command("connect", "--home", tmp_path / "another home")
        [group] = hooks(settings)["Stop"]
        subprocess.run(group["hooks"][0]["command"], shell=True, input=b"1", env={}, check=True)
    assert [delivery.body for delivery in receiver.deliveries] == [b"1"]


def test_a_bad_address_is_refused(command, settings, monkeypatch):
    monkeypatch.setenv("BOARD_URL", "not an address")
    assert "BOARD_URL" in command("connect", exit_code=1)


def test_approvals_are_opted_into_and_kept_until_turned_off(command, settings, install_claude):
    def handler():
        return json.loads(settings.read_text())["hooks"]["PermissionRequest"][0]["hooks"][0]

    assert "2.1 or later" in command("connect", "claude", "--approvals", exit_code=1)
    install_claude()
    command("connect", "claude")
    ordinary = settings.read_text()
    assert "board open" in command("connect", "claude", "--approvals")
    assert "async" not in handler() and handler()["timeout"] > 3600
    assert "already connected" in command("connect", "claude")
    assert [connection.findings for connection in connections(Home.locate()) if connection.connected] == [()]
    command("connect", "claude", "--no-approvals")
    assert json.loads(settings.read_text()) == json.loads(ordinary)
