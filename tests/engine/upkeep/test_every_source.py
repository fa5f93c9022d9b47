"""A forgotten session does not come back from any agent's files, even when every read offset is lost."""

import shutil
import time
from contextlib import closing

from tests.agents.feeding import install_transcripts
from tests.agents.hermes.stores import HermesHome, assistant, user
from tests.agents.replaying import Recording
from tests.support import eventually, files_holding


def test_real_recordings_stay_forgotten_and_hermes_resumes(daemon):
    for name in ("interactive", "resume-fork-compact", "headless-basic"):
        install_transcripts(name, daemon.user_home)
    Recording("codex/interactive").install(daemon.user_home / ".codex")
    Recording("gemini/interactive").install(daemon.user_home / ".gemini")
    with closing(HermesHome(daemon.user_home / ".hermes")) as hermes:
        hermes.start("h", user("find the zqxwombat", 10), assistant("a zqxwombat", 11), title="zqxwombat hunt")
        board = daemon.start()
        rows = board.rows()
        assert {row["source"] for row in rows.values()} == {"claude", "codex", "gemini", "hermes"}
        assert board.cli("forget", *rows).returncode == 0
        board.stop()
        shutil.rmtree(board.home / "cache")
        for table in ("transcripts", "hermes"):
            (board.home / f"state/{table}.jsonl").unlink()
        assert (board.start().rows(), list(board.sessions.iterdir())) == ({}, [])
        for text in ("fresh", "fresher"):
            hermes.append("h", user(text, time.time()))
            eventually(lambda: board.row("h").get("lastSummary"), text)
    assert [event["summary"] for event in board.events("h")] == ["fresh", "fresher"]
    assert (board.row("h")["label"], board.row("h")["title"]) == (rows["h"]["label"], "fresh")
    assert files_holding(board.home, "qxwombat") == []
