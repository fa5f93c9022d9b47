"""The longest that a post waits while each route does its heaviest work. An argument gives the number of sessions."""

import functools
import json
import sys
import time
from datetime import UTC, datetime
from unittest.mock import Mock

import httpx2
from starlette.routing import Match

from board.queries.interface import GROUPINGS, REPORT_GROUPINGS
from board.web.app import routes
from tests.benchmarks.corpus import make_corpus
from tests.benchmarks.harness import Report, post_time, sampled_during, scratch_board
from tests.benchmarks.stall_inputs import LONG, MEGABYTE, forwarded_batch, hook_payload, output, trace, write_home
from tests.receivers.driven.driving import configure, script
from tests.support import bearer, json_lines

SESSIONS = 20_000
HOOK_GIVES_UP_MS = 110
ALL_TIME = "since=2001-01-01"
FILTERS = [
    *("status=ended", "outcome=done", "source=mine", "agent=Nell", "model=sonnet-4-5", "project=project-3"),
    *("task=7-fix.md", "ticket=SHOP-104", "tag=urgent", "branch=main", "host=local", "owner=ann", "since=30d"),
    *("until=30d", "session=s-7", "q=no+such+title"),
]


class Stalls:
    """Makes requests while another thread posts, and keeps track of the routes that have not been asked yet."""

    def __init__(self, board, report):
        self.board, self.longest = board, 0.0
        self.left_out = routes(Mock())
        self.http = httpx2.Client(base_url=board.url, timeout=1800, trust_env=False, verify=False)
        self.token = bearer(board.cli("token", "create", "ann", "--scope", "post", "--scope", "run").stdout.strip())
        self._report = report

    def during(self, what, work):
        _, waits = sampled_during(work, lambda: post_time(self.board))
        self.longest = max([self.longest, *waits])
        self._report.figure(what[:62], max(waits, default=0), "ms", at_most=HOOK_GIVES_UP_MS)

    def get(self, path, *queries, status=200):
        """Asks once for each query, and reports them together."""
        targets = [f"{path}?{query}" for query in queries] or [path]
        what = f"GET {targets[0]}" if len(targets) == 1 else f"GET {path}, in {len(targets)} forms"
        self.during(what, lambda: [self._request("GET", target, status) for target in targets])

    def send(self, route, body=b"", note="", status=200, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = functools.partial(self._request, *route.split(), status, content, headers)
        self.during(f"{route}, {note}" if note else route, request)

    def listen(self, target):
        def read_first_frame():
            with self.http.stream("GET", target) as reply:
                assert reply.status_code == 200
                next(reply.iter_bytes())

        self._note("GET", target)
        self.during(f"GET {target}", read_first_frame)

    def settle(self, what, seconds=0):
        """Waits for the background jobs, which the next route must not be blamed for."""

        def wait():
            began = time.monotonic()
            while time.monotonic() < began + seconds or not self.http.get("/healthz").json()["caughtUp"]:
                assert time.monotonic() < began + 1800
                time.sleep(0.2)

        self.during(what, wait)

    def _request(self, method, target, status, content=None, headers=None):
        self._note(method, target)
        is_for_apps = target.startswith(("/sessions", "/run", "/files", "/api/forward"))
        headers = (self.token if is_for_apps else self.board.owner()) | (headers or {})
        reply = self.http.request(method, target, content=content, headers=headers)
        assert reply.status_code == status, f"{method} {target}: {reply.status_code} {reply.text[:300]}"

    def _note(self, method, target):
        scope = {"type": "http", "method": method, "path": target.partition("?")[0]}
        self.left_out = [route for route in self.left_out if route.matches(scope)[0] != Match.FULL]


def listings(run):
    for path in ("/api/sessions", "/history", "/ui/history", "/", "/ui/board", "/ui/groups"):
        run.get(path, "", *FILTERS)
    run.get("/api/sessions", "limit=5000")
    run.get("/ui/board", "menu=project", "earlier=600&done=600")
    for path in ("/api/status", "/api/limits", "/ui/limits", "/api/budgets", "/api/doctor", "/api/approvals"):
        run.get(path)
    for path in ("/healthz", "/openapi.json", "/sign-in", "/ui/sign-in", "/static/anchor.js", "/sessions"):
        run.get(path)
    run.get("/ui/storage")
    run.get("/ui/process", "pid=1")
    run.get("/api/file-activity", "path=/srv/shop/part_0.py&limit=200")
    run.get("/ui/forwarding/preview", "share=all", "share=numbers")
    for target in ("/api/stream", f"/api/stream?session={LONG}", "/ui/stream"):
        run.listen(target)


def usage_and_reports(run):
    run.get("/api/usage", *(f"by={by}" for by in GROUPINGS), "by=session&format=csv", "since=100d&agent=Nell")
    run.get("/usage", *(f"days=all&by={by}" for by in GROUPINGS))
    run.get("/ui/usage", "days=all&tag=urgent", "days=365")
    run.get("/api/report", *(f"by={by}&since=7d" for by in REPORT_GROUPINGS))
    run.get("/api/report", ALL_TIME)
    run.get("/api/report", f"{ALL_TIME}&format=md")
    run.get("/report", ALL_TIME)
    run.get("/ui/report", "since=30d")
    searches = ("q=cart", "q=cart&limit=1000", "q=cart&agent=Nell", "q=cart&tag=none", "q=abc1234", "q=nowhere")
    for path in ("/api/search", "/search", "/ui/search"):
        run.get(path, *searches)


def long_session(run):
    run.get(f"/api/sessions/{LONG}")
    run.get(f"/api/sessions/{LONG}/events", "limit=5000", "around=50000")
    for path in (f"/s/{LONG}", f"/ui/s/{LONG}"):
        run.get(path, "", "at=50000", "show=edits", "show=failures")
    run.get(f"/ui/s/{LONG}/diffs", "file=/srv/shop/part_0.py")
    run.get(f"/api/sessions/{LONG}/export", "format=jsonl", "format=md")
    run.send("POST /api/events", {"session": LONG, "ts": time.time() - 86400, "kind": "edit"}, "a late event")
    run.get("/s/many-keys")
    run.get("/ui/s/many-keys/event", "seq=1")
    run.settle("the checkpoint of a long session", seconds=6)


def large_posts(run):
    def post(note, *events, status=200):
        run.send("POST /api/events", json.dumps(events).encode(), note, status)

    post("a 10 MB detail", {"session": "large", "detail": output(10 * MEGABYTE)})
    post("10 MB of secrets", {"session": "large", "detail": "password=hunter2 " * 600_000})
    post("a body near 32 MiB", *[{"session": "large", "kind": "command", "detail": output(60_000)}] * 520)
    post("500 long extra fields", {"session": "wide"} | {f"k{number}": output(60_000) for number in range(500)})
    post("200,000 extra keys", {"session": "large"} | {f"k{number}": number for number in range(200_000)}, status=422)
    usage = {"input": 900, "output": 200, "model": "claude-sonnet-4-5"}
    batch = [{"session": "batch", "id": f"e{n}", "kind": "message", "usage": usage} for n in range(10_000)]
    post("a batch of 10,000", *batch)
    post("the same batch, revised", *(event | {"summary": "revised"} for event in batch))
    post("2,000 new sessions", *({"session": f"new-{number}", "kind": "end"} for number in range(2000)))
    run.get("/s/large")
    run.get("/s/wide")
    run.get("/api/sessions/large/events", "limit=5000")
    exported = run.http.get(f"/api/sessions/{LONG}/export?format=jsonl").text.replace(f'"{LONG}"', '"imported"')
    run.send("POST /api/import", json_lines(*map(json.loads, exported.splitlines()[:10_000])).encode(), "10,000 lines")
    run.send("POST /hooks/claude", hook_payload("PostToolUse", 10 * MEGABYTE), "10 MB", status=204)
    run.send("POST /hooks/claude/permission", hook_payload("PreToolUse", 10 * MEGABYTE), "10 MB", status=204)
    run.send("POST /hooks/claude/status-line", {"session_id": "hooked"}, status=204)
    protobuf = {"content-type": "application/x-protobuf"}
    run.send("POST /v1/traces", trace(1000), "1,000 requests", headers=protobuf)
    run.send("POST /v1/logs", headers=protobuf)
    run.send("POST /v1/metrics", headers=protobuf)
    run.send("POST /api/forward", forwarded_batch(run.board.user_home / "sender"), "a full batch")
    run.get("/api/forward", f"home={'0' * 32}")
    run.send("POST /api/agents", {"id": "agent-1", "name": "Renamed"})
    run.settle("indexing the large posts", seconds=6)


def transcripts(run):
    staged, followed = run.board.user_home / "staged", run.board.user_home / ".claude/projects"
    path = followed / make_corpus(staged, sessions=100)[0].relative_to(staged)
    followed.parent.mkdir(exist_ok=True)
    staged.rename(followed)
    run.settle("importing 100 transcripts", seconds=12)
    line = {"type": "user", "sessionId": path.stem, "uuid": "pasted", "timestamp": datetime.now(UTC).isoformat()}
    with path.open("a") as transcript:
        transcript.write(json_lines(line | {"message": {"role": "user", "content": output(10 * MEGABYTE)}}))
    run.settle("a transcript's line of 10 MB", seconds=6)
    assert run.http.get(f"/api/sessions/{path.stem}").json()["last"] > time.time() - 600


def owner_actions(run, sessions):
    some = [f"s-{number}" for number in range(min(sessions, 2000))]
    for mark in ("seen", "dismiss", "restore"):
        run.send(f"POST /ui/{mark}", some, f"{len(some):,} sessions")
    run.send("PATCH /api/sessions/s-1", {"tags": ["urgent"], "title": "A title"})
    tagged = {"id": "run", "tags": ["t"], "agents": ["agent-2"], "ownAgent": None, "since": time.time(), "until": None}
    run.send("POST /ui/tagged-runs", tagged)
    run.send("POST /ui/forwarding")
    run.send("POST /ui/acknowledge-losses")
    run.send("POST /ui/sign-in-links")
    run.send("POST /ui/sign-in", {"code": run.board.sign_in_link().partition("#")[2]})
    upload = httpx2.Request("POST", "/files", files={"file": ("big.txt", output(20 * MEGABYTE).encode())})
    run.send("POST /files", upload.read(), "20 MB", headers={"content-type": upload.headers["content-type"]})
    driven = run.http.post("/sessions", json={}, headers=run.token).json()["session_id"]
    run.send("POST /sessions", {})
    run.send(f"POST /sessions/{driven}/turn", {"prompt": script(["say", "Hello"])})
    run.get(f"/sessions/{driven}")
    run.send(f"POST /ui/s/{driven}/stop", status=409)
    run.send(f"POST /ui/s/{driven}/close")
    run.send(f"DELETE /sessions/{driven}")
    run.send("POST /run", {"prompt": script(["say", "Hello"])})
    # No session here has a terminal or an open question, so these routes search for one and then refuse.
    run.send("POST /api/approvals/none", {"decision": "deny"}, status=404)
    run.send("POST /api/jump", status=404)
    run.send("POST /api/sessions/s-1/jump", status=409)
    run.send("POST /api/sessions/s-1/keys", {"mark": "none", "key": "Enter"}, status=409)
    run.get("/api/sessions/s-1/screen", status=409)
    run.get("/ui/s/s-1/screen", status=409)


def upkeep(run):
    with (run.board.home / "config.toml").open("a") as config:
        config.write("[masking]\npatterns = ['part 19999']\n")
    run.send("POST /api/scrub")
    run.send(f"DELETE /api/sessions/{LONG}")
    run.send("POST /api/restore", {"sessions": [LONG]})
    run.send("POST /api/prune", {"maxAgeDays": 200, "dryRun": True}, "a dry run")
    run.send("POST /api/prune", {"maxAgeDays": 200}, "half of the sessions")
    run.settle("indexing what is left", seconds=6)


def main(report, board, sessions):
    configure(board)
    write_home(board.home, sessions)
    run = Stalls(board.start(caught_up=False), report)
    run.settle(f"reading {sessions:,} logs for the first time", seconds=6)
    board.stop()
    board.start(caught_up=False)
    run.settle("the jobs after a restart", seconds=6)
    for part in (listings, usage_and_reports, long_session, large_posts, transcripts):
        part(run)
    owner_actions(run, sessions)
    upkeep(run)
    run.http.close()
    assert not run.left_out, f"these routes were not measured: {run.left_out}"
    report.figure("the longest wait of all", run.longest, "ms", at_most=HOOK_GIVES_UP_MS)


if __name__ == "__main__":
    with Report() as report, scratch_board() as board:
        main(report, board, int(sys.argv[1]) if sys.argv[1:] else SESSIONS)
