"""How long other requests wait while four long logs are rebuilt with no cache, and are posted to meanwhile."""

import json
import threading
import time

import httpx2

from tests.benchmarks.corpus import MODELS, Writer
from tests.benchmarks.harness import Report, percentile, scratch_board

LOGS, EVENTS = 4, 60_000


def write_log(path, seed, events=EVENTS):
    """Half of the events carry a model request, as in a real session."""
    writer, began = Writer(seed), time.time() - 5 * events
    with path.open("w") as log:
        for number in range(events):
            event = {"ts": began + 4 * number, "session": path.stem, "id": f"e{number}", "summary": writer.words(4, 9)}
            if number % 2:
                usage = {"input": 100, "output": 50, "model": MODELS[0], "request": f"{path.stem}-{number}"}
                event |= {"kind": "message", "detail": writer.words(10, 40), "usage": usage}
            else:
                event |= {"kind": "edit", "file": f"src/{number % 50}.py", "ok": True, "detail": writer.words(10, 40)}
            log.write(json.dumps(event) + "\n")


def main():
    with scratch_board() as board, Report() as report:
        for number in range(LOGS):
            write_log(board.sessions / f"long{number}.jsonl", number)
        board.start("--no-follow", caught_up=False)
        began, answered, waits = time.perf_counter(), [], []

        def post_to(session):
            httpx2.post(
                f"{board.url}/api/events", json={"session": session}, timeout=300, trust_env=False
            ).raise_for_status()
            answered.append(time.perf_counter() - began)

        posts = [threading.Thread(target=post_to, args=(f"long{number}",)) for number in range(LOGS)]
        for post in posts:
            post.start()
        # Stored posts keep the index behind, so after the rebuild they give way to live lines.
        others = (lambda: board.post("other", running=len(answered) == LOGS), board.rows, lambda: board.get("/healthz"))
        is_caught_up = False
        while not is_caught_up:
            for request in others:
                sent = time.perf_counter()
                reply = request()
                waits.append(time.perf_counter() - sent)
                time.sleep(0.005)
            is_caught_up = reply["caughtUp"]
        searchable = time.perf_counter() - began
        for post in posts:
            post.join()
        assert [board.row(f"long{number}")["count"] for number in range(LOGS)] == [EVENTS + 1] * LOGS
        assert board.get("/api/usage")["total"]["requests"] == LOGS * EVENTS // 2
        report.figure("The rebuild, until the four posts are answered", max(answered), "s")
        report.figure("Until all is searchable too", searchable, "s")
        report.figure(
            f"Other requests until then ({len(waits):,}): 99th percentile", percentile(waits, 0.99) * 1000, "ms"
        )
        report.figure("The longest", max(waits) * 1000, "ms")
        report.figure("The longest, of the rebuild", 100 * max(waits) / max(answered), "%", at_most=2)


if __name__ == "__main__":
    main()
