"""Posting events, beside a bare Starlette route on the same server set-up in the same run."""

import json
import statistics
import subprocess
import sys

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from board.web import server
from tests.benchmarks.harness import Report, post_request, requests_a_second, scratch_board
from tests.support import eventually

ROUNDS, SECONDS, BATCH = 5, 2, 500
EVENT = {"agent": "45-cart", "name": "Nell", "model": "claude-opus-4-8", "task": "45-fix-cart.md", "kind": "edit"}


async def bare_route(request):
    await request.body()
    return JSONResponse({"ok": True})


def serve_bare_route():
    listener = server.listen("127.0.0.1", 0)
    app = Starlette(routes=[Route("/api/events", bare_route, methods=["POST"])])
    server.run(app, listener, lambda: print(listener.getsockname()[1], flush=True))


def requests_of(count):
    """For 16 sessions in turn."""
    events = [{"session": f"s{n}", **EVENT, "summary": "editing cart.py"} for n in range(16)]
    requests = [post_request("/api/events", "\n".join([json.dumps(event)] * count).encode()) for event in events]
    return lambda n: requests[n % 16]


def main():
    command = [sys.executable, "-c", "from tests.benchmarks.ingest import serve_bare_route as serve; serve()"]
    with scratch_board() as board, subprocess.Popen(command, stdout=subprocess.PIPE) as bare, Report() as report:
        try:
            bare_port = int(bare.stdout.readline())
            board.start()
            rounds = []
            for _ in range(ROUNDS):
                baseline = requests_a_second(bare_port, requests_of(1), SECONDS)
                single = requests_a_second(board.port, requests_of(1), SECONDS)
                batched = BATCH * requests_a_second(board.port, requests_of(BATCH), SECONDS / 2, connections=2)
                rounds.append((baseline, single, batched, single / baseline, batched / baseline))
                # What the board does behind the replies must not slow the bare route's next turn.
                eventually(lambda: board.get("/healthz")["caughtUp"], seconds=300)
        finally:
            bare.kill()
        baseline, single, batched, single_ratio, batched_ratio = map(statistics.median, zip(*rounds, strict=True))
        report.figure("bare Starlette route, 16 connections", baseline, "/s")
        report.figure("single-event posts, 16 connections", single, "/s")
        report.figure("  of the bare route", single_ratio, "×", at_least=0.6)
        report.figure(f"events in batches of {BATCH}", batched, "/s")
        report.figure("  of the bare route's requests", batched_ratio, "×", at_least=3)


if __name__ == "__main__":
    main()
