"""`board service`, with fake service managers. Nothing is ever installed on the machine."""

import itertools
import plistlib
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from board.cli.service import service

AWKWARD = """my "100%h" $HOME's \\ é & <b>"""
ANALYZE = shutil.which("systemd-analyze")
UNIT = "agent-activity-board.service"


@pytest.fixture
def calls(tmp_path, monkeypatch):
    folder, calls = tmp_path / "bin", tmp_path / "calls"
    folder.mkdir()
    calls.touch()
    for name in ("systemctl", "launchctl"):
        script = (
            f'#!/bin/sh\necho "$@" >> {shlex.quote(str(calls))}\n[ -z "$FAIL" ] || {{ echo "$FAIL" >&2; exit 1; }}\n'
        )
        (folder / name).write_text(script)
        (folder / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / AWKWARD))
    monkeypatch.setenv("BOARD_TOKEN", "not-for-the-file")
    monkeypatch.setattr(sys, "platform", "linux")
    return lambda: calls.read_text().splitlines()


def board(*arguments, code=0):
    result = CliRunner().invoke(service, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_systemd(calls, user_home):
    unit = user_home / ".config/systemd/user" / UNIT
    shown = board("install", "--port", 5000, "--dry-run")
    assert (calls(), list(user_home.iterdir())) == ([], [])
    board("install", "--port", 5000)
    assert unit.read_text() in shown and '"--port=5000"' in shown and "not-for-the-file" not in shown
    assert "Would remove" in board("uninstall", "--dry-run")
    board("uninstall")
    assert "No service" in board("uninstall")
    expected = ["daemon-reload", f"enable {UNIT}", f"restart {UNIT}", f"disable --now {UNIT}", "daemon-reload"]
    assert calls() == [f"--user {call}" for call in expected]


@pytest.mark.skipif(not ANALYZE, reason="needs systemd-analyze")
def test_systemd_reads_awkward_paths_as_they_are(calls, user_home, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / AWKWARD / "python"))
    board("install", "--home", tmp_path / AWKWARD)
    verify = [ANALYZE, "verify", "--man=no", user_home / ".config/systemd/user" / UNIT]
    quiet = subprocess.run(verify, capture_output=True, text=True)
    assert (quiet.returncode, UNIT in quiet.stderr) == (0, False), quiet.stderr
    dump = subprocess.run(verify, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True).stdout
    assert f"Environment: CODEX_HOME={tmp_path / AWKWARD}\n" in dump
    # The dump quotes as a shell does. It shows `$` still doubled, which systemd undoes only when it starts the service.
    words = shlex.split(dump.partition("Command Line: ")[2].partition("\n")[0].replace("\\$", "$").replace("$$", "$"))
    assert (words[3], words[-1]) == (sys.executable, str(tmp_path / AWKWARD))


@pytest.fixture
def launchd(calls, tmp_path, monkeypatch):
    """Returns the service's state. A service that is booted out is gone only after three more calls."""
    state = tmp_path / "state"
    state.write_text("gone")
    (tmp_path / "bin/launchctl").write_text(
        f"""#!/bin/sh
echo "$@" >> {shlex.quote(str(tmp_path / "calls"))}
file={shlex.quote(str(state))}
read state < "$file"
case "$STUCK$state" in stopping) state=gone;; stopping.*) state=${{state%.}};; esac
case "$1 $state" in
  "bootout loaded") state=stopping...;;
  "bootstrap gone") state=${{LOADS-loaded}};;
  *" gone") [ "$1" = enable ] || code=113;;
esac
printf %s "$state" > "$file"
exit ${{code-0}}
"""
    )
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("board.cli.service._POLL_SECONDS", 0)
    return state.read_text


def test_a_second_install_waits_until_launchd_has_stopped_the_first(launchd):
    for _ in range(2):
        board("install")
        assert launchd() == "loaded"
    board("uninstall")
    assert launchd() == "gone"


@pytest.mark.parametrize(("fault", "said"), [("STUCK", "not finished stopping"), ("LOADS", "has not loaded")])
def test_an_install_that_launchd_does_not_finish_fails(launchd, monkeypatch, fault, said):
    board("install")
    monkeypatch.setenv(fault, "gone")
    monkeypatch.setattr("board.cli.service.time", SimpleNamespace(monotonic=itertools.count().__next__, sleep=abs))
    output = board("install", code=1)
    assert said in output and "may be stopped" in output


def test_launchd(calls, launchd, user_home, tmp_path):
    board("install", "--home", tmp_path / AWKWARD, "--require-token")
    path = user_home / "Library/LaunchAgents/agent-activity-board.plist"
    agent = plistlib.loads(path.read_bytes())
    assert agent["ProgramArguments"][-3:] == ["--home", str(tmp_path / AWKWARD), "--require-token"]
    assert agent["EnvironmentVariables"] == {"CODEX_HOME": str(tmp_path / AWKWARD), "PATH": str(tmp_path / "bin")}
    board("uninstall")
    changes = [call.split()[0] for call in calls() if not call.startswith("print ")]
    assert changes == ["bootout", "enable", "bootstrap", "bootout"]
    assert not path.exists()


def test_failures_name_their_cause_and_leave_no_file(calls, user_home, tmp_path, monkeypatch):
    assert "control character" in board("install", "--home", tmp_path / "a\nb", code=1)
    monkeypatch.setenv("FAIL", "Failed to connect to bus")
    assert "Failed to connect to bus" in board("install", code=1)
    monkeypatch.setenv("PATH", str(user_home))
    assert "systemctl is not on PATH" in board("install", code=1)
    assert list(user_home.rglob(UNIT)) == []
