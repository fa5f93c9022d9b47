"""An import says when it leaves out a forgotten session, and `--restore` brings the session back."""

import shutil

from tests.support import FIXTURES, bearer


def test_an_export_of_a_forgotten_session_is_refused_in_words_and_can_be_restored(board):
    board.post("old", "keep me", kind="prompt", ts=1_700_000_000, name="Nell")
    board.post("helper", "and me", ts=1_700_000_001, parent="old")
    board.http.patch("/api/sessions/old", json={"title": "Mine"}, headers=board.owner())
    rows = board.rows()
    board.cli("export", "old", "-o", "old.jsonl")
    board.cli("prune", "--max-age", "90", "--yes")
    refused = board.cli("import", "old.jsonl")
    assert (refused.returncode, board.rows()) == (1, {})
    assert "0 already there" in refused.stdout
    assert "2 forgotten sessions (old, helper)" in refused.stderr
    assert "--restore" in refused.stderr

    token = board.cli("token", "create", "ci", "--scope", "post").stdout.strip()
    assert board.http.post("/api/restore", json={"sessions": ["old"]}, headers=bearer(token)).status_code == 403
    restored = board.cli("import", "--restore", "old.jsonl")
    assert (restored.returncode, restored.stderr) == (0, "")
    assert "2 events stored, 0 already there. Restored 2 forgotten sessions." in restored.stdout
    assert board.restart(kill=True).rows() == rows

    board.cli("forget", "old", "--yes")
    assert (board.cli("import", "old.jsonl").returncode, board.rows()) == (1, {})


def test_transcripts_are_restored_whole_while_the_daemon_is_down(daemon):
    def listed():
        return daemon.cli("ls", "--json").stdout

    shutil.copytree(FIXTURES / "claude/interactive/home/.claude/projects", daemon.user_home / "kept")
    del daemon.env["BOARD_URL"]
    daemon.cli("import", "kept")
    before = listed()
    assert '"You' in before
    daemon.cli("prune", "--max-size", "0.000001", "--yes")
    assert daemon.cli("import", "kept").returncode == 1
    assert daemon.cli("import", "--restore", "kept").returncode == 0
    assert listed() == before
