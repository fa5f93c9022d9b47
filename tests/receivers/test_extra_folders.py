"""`[follow] folders`: agents' files outside their usual places."""

import asyncio
import json
import shutil

import pytest

from board.agents.catalog import AGENTS
from board.receivers.extra_folders import ExtraFolders
from board.system import watch
from tests.agents.feeding import line
from tests.agents.replaying import recordings_of
from tests.support import eventually, json_lines


class Added:
    """Stands in for an agent's receiver."""

    def __init__(self, name, folders):
        self.add_folder = lambda folder, is_local: folders.append((name, folder))


def search(*named):
    folders = []
    extra = ExtraFolders(list(map(str, named)), AGENTS, [Added(spec.name, folders) for spec in AGENTS])
    asyncio.run(extra.search())
    return folders, [finding.text for finding in extra.findings()]


@pytest.mark.parametrize("spec", AGENTS, ids=[spec.name for spec in AGENTS])
def test_any_folder_from_the_home_down_to_the_sessions_may_be_named(spec, user_home, monkeypatch):
    home = recordings_of(spec)[0].home.resolve()
    usual = next(path for each in spec.files.folders() if (home / (path := each.relative_to(user_home))).is_dir())
    for name in spec.folder_variables:
        monkeypatch.setenv(name, str(user_home / "moved"))
    for named in (usual, *usual.parents):
        assert search(home / named) == ([(spec.name, home / usual)], []), named


def test_doctor_names_each_folder_that_gives_nothing(tmp_path):
    home = recordings_of(AGENTS[0])[0].home.resolve()
    (tmp_path / "link").symlink_to(home / ".claude")
    (tmp_path / "notes/sessions").mkdir(parents=True)
    (tmp_path / "notes/sessions/a.jsonl").write_text('{"a": 1}\n')
    (tmp_path / "file").touch()
    folders, findings = search(home, *(tmp_path / name for name in ("link", "missing", "notes", "file")))
    assert len(folders) == 1
    expected = ["repeats", "is not there", "holds no known", "cannot be read: Not a directory"]
    assert [words for words, text in zip(expected, findings, strict=True) if words in text] == expected


def test_a_daemon_follows_them_and_looks_up_only_this_machines_paths(daemon, tmp_path, user_home):
    repository = tmp_path / "shop"
    (repository / ".git").mkdir(parents=True)

    def write(folder, session):
        folder.mkdir(parents=True, exist_ok=True)
        prompt = line("user", "Count", 1_790_000_000, sessionId=session, cwd=str(repository / "api"))
        (folder / f"{session}.jsonl").write_text(json_lines(prompt))

    write(user_home / ".work/projects/shop", "second")
    write(tmp_path / "mixed", "loose")
    (tmp_path / "mixed/other.jsonl").write_text('{"type": "strange"}\n')
    hermes = next(recordings_of(spec)[0] for spec in AGENTS if spec.name == "hermes")
    shutil.copytree(hermes.home, tmp_path / "box")
    named = ["~/.work", *(str(tmp_path / name) for name in ("mixed", "box", "later"))]
    (daemon.home / "config.toml").write_text(f"[follow]\nfolders = {json.dumps(named)}\n")
    board = daemon.start()
    eventually(lambda: board.get("/healthz")["caughtUp"])
    assert board.rows().keys() >= {"second", "loose", *hermes.expected["sessions"]}
    write(tmp_path / "later/.claude/projects/shop", "mounted")
    eventually(lambda: "mounted" in board.rows())
    facts = {session: board.events(session)[0]["facts"].get("repository") for session in ("second", "loose", "mounted")}
    assert facts == {"second": str(repository), "loose": None, "mounted": None}
    findings = board.get("/api/doctor")["findings"]
    assert [each for each in findings if each["level"] == "problem" or "skipped" in each["text"]] == []


def test_a_mount_that_gives_no_notices_is_swept_again_and_again(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_TIMEOUT_MS", 20)
    monkeypatch.setattr(watch, "POLL_SECONDS", 0)

    async def count_sweeps():
        mount, sweeps = watch.Watch(tmp_path, recursive=True, step_ms=10, may_be_mount=True), 0
        async for hints in mount:
            sweeps += hints.sweep
            if sweeps == 3:
                mount.stop()
        return sweeps

    assert asyncio.run(asyncio.wait_for(count_sweeps(), 30)) == 3
