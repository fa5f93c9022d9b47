"""What the tests of every CLI ask of the board."""

from tests.receivers.driven.driving import App
from tests.support import eventually

NELL = {"BOARD_AGENT_NAME": "Nell", "BOARD_TASK": "45-fix-cart.md"}


def timeline(board, session):
    """The prompts and tool calls, as (kind, tool)."""
    steps = [(event["kind"], event.get("tool")) for event in board.events(session)]
    return [(kind, tool) for kind, tool in steps if kind == "prompt" or (tool and kind != "wait")]


def expect_row(board, session, **expected):
    eventually(lambda: {field: value for field, value in board.row(session).items() if field in expected}, expected)


def usage_by_model(board):
    counts = ("input", "output", "cacheRead", "cacheWrite")
    return {row["key"]: {count: row[count] for count in counts} for row in board.get("/api/usage", by="model")["rows"]}


def session_asked(board, prompt):
    """The id of the session that was given this prompt, for a terminal that takes no id from outside."""

    def found():
        return [row for row in board.rows() if any(event["summary"] == prompt for event in board.events(row))]

    eventually(lambda: len(found()), 1)
    return found()[0]


def driving(daemon, agent, *flags, more=""):
    """Starts a board that can drive the agent in its project. Gives it, and a program with a token."""
    daemon.env |= agent.environment
    (daemon.home / "config.toml").write_text(f'[driven]\nfolders = ["{agent.project}"]\n{more}')
    return daemon.start(*flags), App(daemon)
