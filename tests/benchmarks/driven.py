"""What the board adds to a turn: the scripted agent driven over HTTP, less the same on a bare pipe."""

import json
import statistics
import subprocess
import time

from tests.benchmarks.harness import Report, percentile, scratch_board
from tests.receivers.driven.driving import AGENT, RUN_TESTS, App, configure, script

TURNS = 200
MOST_MS = 20


def prompt_for(number):
    """Thinking, a tool call with its result, a reply in 20 chunks, and the tokens."""
    result = {"toolCallId": "c1", "status": "completed", "rawOutput": "12 passed\n" * 40}
    usage = {"inputTokens": 900 * number, "outputTokens": 100 * number, "totalTokens": 1000 * number}
    call = [["update", "tool_call", RUN_TESTS], ["update", "tool_call_update", result]]
    return script(["think", "Tests first."], *call, *[["say", "All is well. "]] * 20, ["finish", {"usage": usage}])


def timed(turn, number):
    prompt = prompt_for(number)
    began = time.perf_counter()
    turn(prompt)
    return 1000 * (time.perf_counter() - began)


def main():
    with scratch_board() as board, Report() as report:
        app = App(configure(board).start())
        session = app.create()
        with subprocess.Popen(AGENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=board.env) as agent:

            def bare(prompt):
                params = {"sessionId": "bare", "prompt": [{"type": "text", "text": prompt}]}
                agent.stdin.write(json.dumps({"id": 1, "method": "session/prompt", "params": params}).encode() + b"\n")
                agent.stdin.flush()
                while "result" not in json.loads(agent.stdout.readline()):
                    pass

            def driven(prompt):
                assert len(app.turn(session, prompt)["events"]) == 3

            added = [timed(driven, number) - timed(bare, number) for number in range(1, TURNS + 1)]
        assert board.row(session)["usage"]["output"] == 100 * TURNS
        report.figure(f"added to a turn, median of {TURNS}", statistics.median(added), "ms", at_most=MOST_MS)
        report.figure("added to a turn, 95th percentile", percentile(added, 0.95), "ms")


if __name__ == "__main__":
    main()
