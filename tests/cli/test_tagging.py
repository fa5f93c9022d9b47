"""Tags through the routes and commands of a real daemon."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import BOARD, bearer, eventually, files_holding

SECRET = "ghp_" + "a1B2" * 9


def test_tags_are_marks_that_travel_with_the_session_and_go_with_it(board):
    board.post("s", "the cart", ts=1_700_000_000, branch="fix/45-cart", usage={"input": 5, "cost": 1})
    board.post("other", "the cart")

    def patch(**body):
        return board.http.patch("/api/sessions/s", json=body)

    before = patch(title="Mine").json()
    assert patch(tags=[" needs  review", "Billing,billing", "", "\x1b[31mred"]).json() == before | {
        "tags": ["needs review", "Billing", "red"]
    }
    assert patch(title=None).json()["tags"] == ["needs review", "Billing", "red"]
    for bad in ({}, {"tags": "a"}, {"tags": [1]}, {"tags": ["a" * 65]}, {"addTags": list("abcdefghijklmnopqr")}):
        assert patch(**bad).status_code == 422, bad
    assert patch(title="Not stored", tags=["a"] * 10**5).status_code == 422
    assert board.row("s")["title"] is None

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: patch(addTags=[f"t{number}"]), range(8)))
    assert len(board.row("s")["tags"]) == 11
    assert SECRET not in patch(tags=["Billing", "=zebra-77", SECRET]).text

    for query in ({"tag": "BILLING"}, {"ticket": "45"}, {"ticket": "#45"}, {"branch": "fix/45-cart"}):
        assert list(board.rows(**query)) == ["s"]
        assert [hit["session"] for hit in board.get("/api/search", q="cart", **query)["hits"]] == ["s"]
        for page in ("/", "/history"):
            html = board.http.get(page, params=query).text
            assert 'data-session="s"' in html and 'data-session="other"' not in html and " this filter" in html
    assert '"\'=zebra-77",5' in board.http.get("/api/usage?by=tag&format=csv").text

    (board.home / "config.toml").write_text('[masking]\npatterns = ["zebra-[0-9]+"]\n')
    assert board.http.post("/api/scrub", headers=board.owner()).json()["ok"]
    assert files_holding(board.home / "state", "zebra-77") == []

    tags, export = board.row("s")["tags"], board.http.get("/api/sessions/s/export?format=jsonl").content
    board.http.delete("/api/sessions/s", headers=board.owner())
    assert files_holding(board.home, "Billing") == []
    board.http.post("/api/restore", json={"sessions": ["s"]}, headers=board.owner())
    board.http.post("/api/import", content=export, headers=board.owner())
    assert board.row("s")["tags"] == tags


def test_the_commands_tag_with_the_daemon_down_or_up_and_a_sender_cannot(daemon):
    def run(tag, session, **env):
        script = f"from board.client import Client\nwith Client().session(id={session!r}) as s: s.event('edit', 'x')"
        return daemon.cli("run", "--tag", tag, "--", BOARD[0], "-c", script, env=env)

    assert run("while down", "spooled").returncode == 0
    daemon.start("--require-token")
    daemon.http.headers.update(daemon.owner())
    assert daemon.cli("run", "--tag", "a,b", "--", "true").stderr == ""
    token = daemon.cli("token", "create", "ci", "--scope", "post").stdout.strip()
    refused = run("forged", "posted", BOARD_TOKEN=token)
    assert refused.returncode == 0 and "did not get this run's tags" in refused.stderr
    assert daemon.http.patch("/api/sessions/posted", json={"tags": ["x"]}, headers=bearer(token)).status_code == 403
    eventually(
        lambda: {row["id"].partition("-")[0]: row["tags"] for row in daemon.rows().values()},
        {"spooled": ["while down"], "run": ["a", "b"], "posted": []},
    )
    assert daemon.cli("tag", "spoo", "--remove", "While Down").stdout == "No tags.\n"

    daemon.stop()
    with ThreadPoolExecutor(2) as pool:
        printed = [done.stdout for done in pool.map(lambda tag: daemon.cli("tag", "spooled", tag), "xy")]
    assert max(printed, key=len) in ("x, y\n", "y, x\n")
