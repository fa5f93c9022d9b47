"""A home that cannot be written is never silent. A limit on a file's size stands in for a full disk, for any user."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import time

import pytest

from board.install.connect.hook_copy import HookCopy
from board.system.home import Home
from tests.agents.feeding import line
from tests.support import Daemon, eventually, json_lines

needs_linux = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")

LONG = "word " * 2000
PAGES = ("/", "/history", "/usage", "/report", "/search", "/s/s", "/s/nobody")


def problems(board):
    return " ".join(board.get("/api/sessions").get("problems", ()))


def prompt_hook(session, text):
    return {"session_id": session, "hook_event_name": "UserPromptSubmit", "prompt": text, "cwd": "/srv/shop"}


def refused(board, path, body, **options):
    assert board.http.post(path, json=body, **options).status_code == 507


def details(board, session):
    return [event["detail"][:5] for event in board.events(session) if event["kind"] == "prompt"]


@needs_linux
def test_it_shows_everywhere_and_a_refused_hook_is_stored_once_there_is_room(daemon):
    board = daemon.start_for_limits()
    board.post("s", usage={"input": 5})
    board.limit_files(8192)
    for text in ("first", "again"):
        refused(board, "/hooks/claude", prompt_hook("c", f"{text} {LONG}"))
    for page in PAGES:
        assert "cannot store events" in board.http.get(page, headers={"accept": "text/html"}).text, page
    assert "cannot store events" in board.get("/ui/groups")["problems"][0]
    assert "cannot store events" in board.cli("ls").stderr
    assert board.cli("status").stdout.endswith("(not storing)\n")
    doctor = board.cli("doctor")
    assert (doctor.returncode, "File too large" in doctor.stdout, " lost" in doctor.stdout) == (1, True, False)
    none_yet = board.cli("ls", "--agent", "nobody")
    assert (none_yet.stdout, "sessions may be missing" in none_yet.stderr) == ("", True)
    usage = board.get("/api/usage")
    assert (usage["total"]["input"], usage["caughtUp"], board.get("/healthz")["caughtUp"]) == (5, False, False)
    board.limit_files()
    eventually(lambda: problems(board), "")
    assert details(board, "c") == ["first", "again"]
    eventually(lambda: board.get("/healthz")["caughtUp"])
    doctor = board.cli("doctor")
    assert (doctor.returncode, "Every event that it refused has been stored since" in doctor.stdout) == (0, True)


@needs_linux
def test_after_a_kill_it_reports_only_what_never_came_again(daemon):
    (projects := daemon.user_home / ".claude/projects").mkdir(parents=True)
    board = daemon.start_for_limits()
    board.post("s", id="revised")
    board.limit_files(8192)
    resent = [{"session": "s", "detail": f"resent {LONG}"}, {"session": "s", "id": "resent", "detail": LONG}]
    lost = [{"session": "s", "detail": f"lost {LONG}"}, {"session": "s", "id": "revised", "detail": LONG}]
    for event in (*resent, *resent, *lost):
        refused(board, "/api/events", event)
    at = round(time.time())
    for session in ("followed", "spooled", "hooked"):
        refused(board, "/hooks/claude", prompt_hook(session, LONG), headers={"board-hook": f"at={at}"})
    board.stop(signal.SIGKILL)
    assert "missing so far" in board.cli("doctor").stdout
    said = line("user", LONG, 1, sessionId="followed") | {"timestamp": time.strftime("%FT%TZ", time.gmtime(at))}
    (projects / "followed.jsonl").write_text(json_lines(said))
    (board.home / "spool/1.hook").write_text(f"1 claude at={at}\n{json.dumps(prompt_hook('spooled', LONG))}")
    board.start().send(resent)
    eventually(
        lambda: problems(board).partition(" are lost: ")[2].partition(".")[0], "2 of session s, 1 of session hooked"
    )
    assert "3 events from " in board.restart().http.get("/usage").text
    assert (board.cli("doctor").returncode, board.cli("status").stdout.endswith("(events lost)\n")) == (1, True)
    assert board.http.post("/ui/acknowledge-losses").status_code == 401
    assert board.cli("doctor", "--acknowledge").returncode == 0
    assert problems(board.restart(kill=True)) == ""


def test_the_record_of_a_long_outage_fits_its_file_and_counts_every_event(engine):
    outages = engine.parts.outages
    outages.note_failure("No space left on device")
    outages.note_refused({"session": f"s{number % 300}" + "é" * 99, "id": f"{number}"} for number in range(9000))
    assert engine.home.losses.stat().st_size == 256 << 10
    [finding] = engine.restart().parts.outages.findings(is_settled=True)
    listed, unlisted = (
        int(finding.text.partition(f" {words}")[0].split()[-1].replace(",", "")) for words in ("events from", "more")
    )
    assert (listed + unlisted, "of 295 other sessions" in finding.text) == (9000, True)


def test_a_hook_that_can_neither_deliver_nor_spool_is_counted(daemon):
    copy = HookCopy(Home(daemon.home))
    copy.install(daemon.url)
    for _ in range(2):
        command = f"trap '' XFSZ; ulimit -f 4; {copy.command('claude')}"
        subprocess.run(command, shell=True, input=json.dumps(prompt_hook("c", LONG)).encode(), check=True)
    assert "About 2 hook payloads could be neither delivered nor kept" in daemon.cli("doctor").stdout
    assert "About 2 hook payloads" in daemon.cli("ls").stderr
    daemon.cli("doctor", "--acknowledge")
    assert daemon.cli("ls").stderr == ""


def test_the_keys_are_written_as_soon_as_they_can_be(daemon):
    (daemon.home / "daemon.keys").mkdir()
    daemon.start()
    assert daemon.cli("open", "--print").returncode == 1
    (daemon.home / "daemon.keys").rmdir()
    eventually((daemon.home / "daemon.json").exists)
    assert daemon.cli("open", "--print").returncode == 0


@pytest.fixture
def on_small_disk(user_home):
    home = user_home / ".agent-board"
    home.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", home], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    with contextlib.closing(Daemon(user_home)) as daemon:
        yield daemon
    subprocess.run(["umount", "--lazy", home], check=True)


@contextlib.contextmanager
def disk_filled(board):
    with (board.home / "filler").open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while file.write(bytes(4096)):
            pass
    yield
    os.unlink(board.home / "filler")


def test_started_on_a_disk_that_is_really_full(on_small_disk):
    board = on_small_disk
    for number in range(50):
        event = {
            "ts": time.time(),
            "session": f"s{number}",
            "kind": "prompt",
            "summary": "walrus",
            "usage": {"input": 2},
        }
        (board.sessions / f"s{number}.jsonl").write_text(json_lines(event))
    with disk_filled(board):
        board.start(caught_up=False)
        eventually(lambda: "No space left on device" in problems(board))
        eventually(lambda: board.get("/api/usage")["caughtUp"])
        found = board.get("/api/search", q="walrus")
        assert board.get("/api/usage")["total"]["input"] == 100
        assert (found["hits"], found["caughtUp"], board.get("/healthz")["caughtUp"]) == ([], False, False)
        assert sum(len(group["sessions"]) for group in board.get("/api/report", since="1d")["groups"]) == 50
        assert "cannot store events" in board.cli("ls", env={"BOARD_URL": ""}).stderr
        assert "cannot be written (No space left on device)" in board.cli("open", "--print").stderr
        assert board.cli("status", env={"BOARD_URL": ""}).stdout == "board disk full\n"
    eventually(lambda: (problems(board), board.get("/healthz")["caughtUp"]), ("", True))
    assert len(board.get("/api/search", q="walrus")["hits"]) == 50
    assert board.cli("open", "--print").returncode == 0
