import asyncio
import random
import re
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from board.agents.catalog import default_agent
from board.queries.interface import EVENT_FILTERS
from board.web.pages.render import render
from tests.engine.test_rebuild import KINDS, random_event

ODD_FIELDS = [
    {},
    {"facts": {"plan": [{"text": "a", "state": "pending"}], "child": "b", "input": "{", "host": "far"}},
    {"facts": {"plan": [], "started": 0, "outcome": "interrupted"}, "duration": 10**12},
    {"kind": "wait", "cmd": "", "diff": "", "detail": " "},
    {"kind": "read", "ts": 0, "duration": 0, "file": "x.", "source": "claude"},
    {"kind": "edit", "file": "a.py", "diff": "\n\n@@ -\n\\ x\r\n\ufeff"},
]


def test_every_page_and_part_draws_whatever_was_posted(board):
    rng = random.Random(1)
    for round_ in range(10):
        events = [random_event(rng, time.time()) | rng.choice(ODD_FIELDS) for _ in range(rng.choice([4, 25]))]
        events += [{"session": f"{kind}-alone", "kind": kind, "running": round_ == 0} for kind in KINDS if round_ < 2]
        board.send(events)
        paths = ["/", "/ui/board?q=t1&project=one"]
        for session in {event["session"] for event in events}:
            page = f"/s/{quote(session)}"
            paths += [page, f"/ui{page}?show={rng.choice(EVENT_FILTERS)}&at={rng.randrange(40)}&first=1&cursor=1-x"]
            paths += [f"/ui{page}/event?seq={event['seq']}" for event in board.events(session)[-4:]]
            paths.append(f"/ui{page}/diffs?file=a.py")
        assert {path: status for path in paths if (status := board.http.get(path).status_code) != 200} == {}


def test_an_open_page_is_sent_only_the_events_that_changed(board):
    board.send([{"session": "s", "id": str(number)} for number in range(1, 5)])
    cursor = re.search('data-cursor="(.*?)"', board.http.get("/s/s").text)[1]
    board.send([{"session": "s", "id": "2", "summary": "revised"}, {"session": "s"}])

    def kept(cursor):
        part = board.http.get("/ui/s/s", params={"cursor": cursor, "first": 1, "last": 3}).text
        return re.findall(r'id="e(\d)" data-keep', part)

    assert kept(cursor) == ["1", "3"]
    assert kept("4-0") == []


def test_a_title_is_checked_masked_and_fitted(board):
    board.post("s")
    for bad in ([], {}, {"title": 5}, {"title": "a", "label": "b"}):
        assert board.http.patch("/api/sessions/s", json=bad).status_code == 422
    assert board.http.patch("/api/sessions/t", json={"title": "a"}).status_code == 404
    title = "a\npostgres://demo:" + "fakepass1@db.test/x " + "b" * 400
    stored = board.http.patch("/api/sessions/s", json={"title": title}).json()["title"]
    assert (stored[:10], len(stored)) == ("a postgres", 300)
    assert "fakepass1" not in (board.home / "state" / "titles.jsonl").read_text()


def test_a_mark_that_cannot_be_stored_is_refused_and_not_shown(board):
    board.post("s", title="Own")
    (board.home / "state" / "titles.jsonl").mkdir()
    assert board.http.patch("/api/sessions/s", json={"title": "Mine"}).status_code == 507
    assert board.row("s")["title"] == "Own"


@pytest.mark.parametrize("fields", [{"session": "-rf"}, {"session": "a;b"}, {"parent": "p"}, {"source": "other"}])
def test_no_resume_command_where_it_would_be_wrong(board, fields):
    event = {"session": "s", "source": "claude"} | fields
    board.send([event, {"session": "plain", "source": "codex"}])
    assert "codex resume plain" in board.http.get("/s/plain").text
    assert 'id="resume"' not in board.http.get(f"/s/{event['session']}").text


def test_the_first_imports_progress():
    progress = SimpleNamespace(files_done=1200, files_total=4000, bytes_done=5e6, bytes_total=2e7)
    empty = {"now": 0, "is_empty": True, "failing_targets": (), "address": "", "default_agent": default_agent()}
    request = SimpleNamespace(
        scope={}, app=SimpleNamespace(state=SimpleNamespace(backend=SimpleNamespace(is_team=False)))
    )
    part = asyncio.run(render(request, "board/groups.html", progress=progress, **empty))
    assert "1,200 of 4,000 files, 5.0 MB of 20 MB" in part.body.decode()


def test_the_last_day_of_the_calendar_ends_a_period(board):
    board.post("s", title="Count the walruses", kind="prompt", usage={"input": 1})
    for path in ("/", "/history", "/usage", "/report", "/search"):
        for zone in ("UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"):
            query = {"since": "2020-01-01", "until": "9999-12-31", "tz": zone, "q": "walruses"}
            assert "Count the" in board.http.get(path, params=query).text, (path, zone)
