"""What a restart loads. Each module costs time before the first listing, and memory for as long as the board runs."""

import re

import pytest

from tests.support import eventually

HEAVY = """
    acp genai_prices google httpx2 jinja2 markdown_it pydantic pygments rich sse_starlette webbrowser yaml zoneinfo
    board.agents.claude.spec board.forward board.notify board.queries.family.report board.receivers.driven.session
    board.receivers.forwarded board.receivers.otlp.receiver board.web.driving board.web.pages
""".split()


@pytest.mark.fresh_processes
def test_a_restart_a_listing_and_a_new_models_price_import_nothing_heavy(daemon):
    daemon.start("--no-follow")
    daemon.post("old", source="claude", ts=1.79e9, usage={"model": "claude-opus-4-8", "input": 10**6})
    eventually((daemon.home / "cache/prices.msgpack").exists)
    daemon.stop()
    daemon.env["PYTHONVERBOSE"] = "1"
    daemon.start("--no-follow")
    daemon.post("new", usage={"model": "claude-sonnet-4-6", "output": 10**6})
    assert {row["id"]: row["cost"] for row in daemon.get("/api/sessions")["sessions"]} == {"old": 5, "new": 15}
    imported = set(re.findall(r"^import '([\w.]+)'", daemon.output(), re.MULTILINE))
    assert "board.daemon" in imported
    assert imported.intersection(HEAVY) == set()
