"""A day's report beside a history, and beside one ten times its size. The day's own work is the same in both."""

import json
import time
from datetime import date, timedelta

from board.model.dates import day_start
from tests.benchmarks.harness import Report, scratch_board
from tests.benchmarks.scale import milliseconds

SESSIONS = 1000
SESSIONS_A_DAY = 25
DAYS = {"yesterday": 1, "a day in the midst of the history": 200}


def events(session, start, turns):
    yield {"kind": "session", "cwd": f"/srv/project-{start % 7}", "branch": f"SHOP-{100 + start % 11}-work"}
    for turn in range(turns):
        usage = {"input": 900, "output": 200, "model": "claude-sonnet-4-5", "request": f"{session}-{turn}"}
        yield {"kind": "prompt", "detail": f"Mend part {turn} of the cart"}
        yield {"kind": "edit", "file": f"/srv/shop/part_{turn}.py", "diff": "-a\n+b"}
        yield {"kind": "test", "cmd": "pytest", "ok": True, "detail": "3 passed in 0.1s"}
        yield {"kind": "message", "detail": "The part is mended, and the tests pass.", "usage": usage}
        yield {"kind": "idle"}


def write_session(folder, session, days_ago, number, turns):
    start = int(day_start(date.today() - timedelta(days_ago), None)) + 3600 + 61 * (number % 600)
    lines = (
        json.dumps({"session": session, "ts": start + 20 * at, "summary": event["kind"]} | event) + "\n"
        for at, event in enumerate(events(session, start, turns))
    )
    (folder / f"{session}.jsonl").write_text("".join(lines))


def measure(sessions):
    with scratch_board() as board:
        (folder := board.home / "sessions").mkdir(parents=True, exist_ok=True)
        other_days = [days_ago for days_ago in range(1, 400) if days_ago not in DAYS.values()]
        for number in range(sessions):
            write_session(folder, f"other-{number}", other_days[number % len(other_days)], number, turns=4)
        for days_ago in DAYS.values():
            for number in range(SESSIONS_A_DAY):
                write_session(folder, f"day-{days_ago}-{number}", days_ago, number, turns=30)
        began = time.perf_counter()
        board.start(caught_up=False)
        while not board.get("/healthz")["caughtUp"]:
            assert time.perf_counter() - began < 1800
            time.sleep(0.5)
        board.restart()
        figures = {}
        for what, days_ago in DAYS.items():
            day = date.today() - timedelta(days_ago)
            address = f"/api/report?since={day}&until={day + timedelta(1)}"
            began = time.perf_counter()
            assert board.http.get(address).json()["sessions"] == SESSIONS_A_DAY
            figures.setdefault("the first after a start", 1000 * (time.perf_counter() - began))
            figures[what] = milliseconds(board, [f"{address}&format=md"] * 21)
        return figures


def main():
    small, large = measure(SESSIONS), measure(10 * SESSIONS)
    with Report() as report:
        for what in small:
            report.figure(f"report, {what}, {SESSIONS:,} sessions", small[what], "ms")
            report.figure(f"  {10 * SESSIONS:,} sessions", large[what], "ms")
            report.figure("  growth", large[what] / small[what], "×", at_most=2 if what in DAYS else None)


if __name__ == "__main__":
    main()
