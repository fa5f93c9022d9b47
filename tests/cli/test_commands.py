import json
import shutil
import signal
import subprocess

from tests.agents.feeding import RECORDINGS
from tests.support import BOARD, json_lines


def assert_one_line(result, *words):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def test_post_ls_and_show(board):
    labels = {"BOARD_AGENT_NAME": "Nell", "BOARD_TASK": "45-cart.md", "BOARD_MODEL": "claude-opus-4-8"}
    sent = board.cli(
        "post", "-s", "cart-1", "-k", "test", "--failed", "--detail", "-", "pytest", stdin="E 5", env=labels
    )
    assert (sent.returncode, sent.stdout, sent.stderr) == (0, "", "")
    hostile = {"session": "cart-2", "kind": "wait", "summary": "[bold]\x1b]0;x\x07", "detail": "\x1b[2Jgone", "id": 1}
    assert json.loads(board.cli("post", "--json", stdin=json_lines(hostile, hostile)).stdout)["duplicates"] == 1

    for _ in ("up", "down"):
        listed = board.cli("ls").stdout.splitlines()
        assert listed[1].split()[:2] == ["cart-2", "waiting"] and listed[1].endswith(r"[bold]\x1b]0;x\x07")
        assert listed[2].split()[:6] == ["cart-1", "working", "Nell", "·", "#45", "opus-4-8"]
        assert board.cli("show", "cart-1", "--full").stdout.endswith("pytest  (failed)\n    E 5\n")
        board.stop()
    assert "\x1b" not in board.cli("show", "cart-2", "--full").stdout
    assert [row["id"] for row in json.loads(board.cli("ls", "--json", "--agent", "Nell").stdout)["sessions"]] == [
        "cart-1"
    ]
    assert_one_line(board.cli("show", "cart"), "2 sessions")
    assert_one_line(board.cli("ls", "--since", "soon"), "'since'")
    assert_one_line(board.cli("post", "-s", "s"), "no board answers", board.url)


def test_mistakes_get_one_line(board):
    assert_one_line(board.cli("post", "hello"), "--session")
    assert_one_line(board.cli("post", stdin='{"kind": "edit"}'), "'session'")
    assert_one_line(board.cli("post", stdin=" " * (33 << 20)), "32 MiB")
    assert_one_line(board.cli("show", "../nothing"), "no session")
    assert_one_line(board.cli("tail", env={"BOARD_URL": "localhost:x"}), "BOARD_URL")


def test_commands_find_their_homes_daemon_on_any_port(board):
    del board.env["BOARD_URL"]
    assert board.cli("post", "-s", "s", "found").returncode == 0
    assert board.row("s")["lastSummary"] == "found"


def test_tail_follows_through_a_restart(board):
    board.post("s", "one")
    options = {"env": board.env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with (
        subprocess.Popen([*BOARD, "tail", "s", "--json"], **options) as events,
        subprocess.Popen([*BOARD, "tail"], **options) as rows,
    ):
        try:
            assert json.loads(events.stdout.readline())["summary"] == "one"
            assert rows.stdout.readline().endswith("You · s  one\n")
            board.restart(kill=True).post("s", "two")
            assert json.loads(events.stdout.readline())["summary"] == "two"
            assert rows.stdout.readline().endswith("You · s  two\n")
        finally:
            events.send_signal(signal.SIGTERM)
            rows.send_signal(signal.SIGTERM)


def test_import_tells_a_format_by_content_with_the_daemon_down_or_up(daemon, tmp_path):
    folder = shutil.copytree(RECORDINGS / "resume-fork-compact", tmp_path / "backup")
    next(folder.rglob("503e*.jsonl")).rename(folder / "renamed.txt")
    first = daemon.cli("import", str(folder))
    assert first.stdout.startswith("Read 2 transcripts with 2 sessions:"), first.stderr
    assert {row["label"] for row in daemon.start().rows().values()} == {"Agent"}
    assert " 0 events stored" in daemon.cli("import", str(folder)).stdout
    assert_one_line(daemon.cli("import", str(folder / "hooks.jsonl")), "no transcript", "Claude Code")


def test_doctor_says_what_to_mend(daemon):
    (daemon.user_home / ".claude/projects").mkdir(parents=True)
    down = daemon.cli("doctor")
    assert down.returncode == 1
    assert "No board answers" in down.stdout and "board connect claude" in down.stdout
    daemon.cli("connect", "claude")
    well = daemon.start().cli("doctor")
    assert (well.returncode, "Following Claude Code" in well.stdout) == (0, True), well.stdout
    assert "hooks are connected" in well.stdout
    (daemon.sessions / "s.jsonl").write_text("damage\n")
    findings = json.loads(daemon.restart().cli("doctor", "--json").stdout)["findings"]
    assert [finding["level"] for finding in findings if "s.jsonl" in finding["text"]] == ["problem"]


def test_listed_ids_are_long_enough_to_tell_sessions_apart(board):
    ids = ["20260921_141320_a1b2c3", "20260921_141332_d4e5f6", "20260921_141332_d4e5f6-b", "01a2ac6c-0c1d-7ef3-b3a0"]
    for session in ids:
        board.post(session)
    listed = {line.split()[0] for line in board.cli("ls").stdout.splitlines()[1:]}
    assert listed == {*ids[:3], "01a2ac6c-0c1d"}
