"""The report's route and command, and the structure of its Markdown whatever agents write."""

import json
import random
import re
import time
from datetime import UTC

from markdown_it import MarkdownIt

from board.web.pages.report_markdown import inline, report_markdown
from tests.queries.test_report import IDLE, TODAY, asks, commits, edits, report_of, says, spends, tell

PIECES = [
    *("\n", "\n\n", "\r", "\u2028", "\x85", "\t", "    ", " ", " ", " ", "```", "~~~", "`", "``", "`code`", "\\", "#"),
    *("# ", "---", "===", "- ", "1. ", "> ", "|", "| a | b |\n|---|---|", "*", "**", "_", "__", "~", "~~", "&amp;"),
    *("<script>", "</li>", "<!--", "<", "<a@b.test>", "[", "]", "(", ")", "[x](https://e.test)", "![i](/i.png)", "!"),
    *("[r]: /x", "[^1]", "@team", "https://e.test", "www.e.test", "\x1b[31m", "\x1b]8;;x\x07", "\u202e", "\u2066"),
    *("\x00", "\xa0", "word", "snake_case", "é", "שלום", ".", ":", '"', "'", "$x$"),
]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_agents_text_cannot_change_the_structure(engine):
    events = [asks("Fix the cart"), edits("cart.py"), commits("abc1234", "Fix"), spends(1), says("Fixed."), IDLE]
    tell(engine, "s", TODAY, *events, edits("cart.py"), {"kind": "error"})
    report = report_of(engine)
    [group] = report["groups"]
    [entry] = group["sessions"]

    def structure(text):
        group["key"] = f"{text()}k{text()}"
        entry.update(
            {name: f"{text()}{name}{text()}" for name in ("headline", "ticket", "answer", "error", "question")}
        )
        entry["asked"] = [f"{text()}first", f"last{text()}"]
        entry["commits"] = [{"sha": "abc1234", "subject": f"{text()}s"}]
        entry["pullRequests"] = [f"u{text()}"]
        markdown = report_markdown(report, UTC, is_complete=True)
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", markdown)
        tokens = PARSER.parse(markdown)
        within = [child for token in tokens for child in token.children or ()]
        prose = "\n".join(child.content for child in within if child.type == "text")
        assert not re.search(r"@|://|www\.|\\|\*|`", prose), markdown
        marks = [child.type for child in within if child.type not in ("text", "code_inline")]
        return [(token.type, token.tag, token.level) for token in tokens], marks

    rng, expected = random.Random(1), structure(lambda: "")
    for _ in range(400):
        assert structure(lambda: "".join(rng.choices(PIECES, k=rng.choice([0, 1, 2, 4, 9, 60])))) == expected


def test_ordinary_text_stays_as_it_is():
    text = "Fix #45 in cart_total.py (~5 lines): `round()` when a < b & c > 0, [sic] for $5! Is it 50% | more?"
    assert inline(text) == text
    assert inline("Ask @nell about __init__.py, and <div>.") == "Ask `@nell` about `__init__.py`, and `<div>`."


def test_the_route_and_the_command(board):
    now = time.time()
    board.post("old", "Sort the shelves", kind="prompt", ts=now - 3 * 86400)
    board.post("a", "Fix the cart", kind="prompt", branch="SHOP-101-cart", usage={"input": 5, "cost": 1.5})
    board.post("a", "The API is overloaded", kind="error")
    board.post("b", "Write the docs", kind="prompt", cwd="/srv/site", usage={"input": 700, "model": "home-made"})
    board.http.patch("/api/sessions/a", json={"tags": ["urgent", "cart"]}, headers=board.owner()).raise_for_status()

    found = board.get("/api/report", since="1h")
    assert [(group["key"], group["cost"]) for group in found["groups"]] == [("SHOP-101", 1.5), ("site", None)]
    by_tag = board.get("/api/report", since="1h", by="tag")
    assert ([group["key"] for group in by_tag["groups"]], by_tag["cost"]) == (["cart", "urgent", None], 1.5)
    yesterday, today = board.get("/api/report", since="yesterday", until="yesterday"), board.get("/api/report")
    assert (yesterday["until"], today["since"] <= time.time() < today["until"]) == (today["since"], True)
    assert board.get("/api/report", until="yesterday")["since"] == yesterday["since"]
    for query in ("by=model", "format=csv", "since=soon", "since=today&until=yesterday", "since=1e20", "tz=Mars"):
        reply = board.http.get(f"/api/report?{query}")
        assert reply.status_code == 422 and query.split("=")[0] in reply.json()["detail"]
    for until, spelled in (("9999-01-01", "9999-01-01"), ("9999-12-31", "9999-12-29")):
        endless = board.get("/api/report", since="1h", until=until, tz="UTC")
        assert (time.strftime("%F", time.gmtime(endless["until"])), endless["sessions"]) == (spelled, 2)
    for query in ("since=0", "until=0", "since=9999-12-31", "until=99999999999999999999"):
        assert board.http.get(f"/api/report?format=md&{query}").status_code in (200, 422)

    markdown = board.http.get("/api/report?since=1h&format=md").text
    assert markdown.split("\n\n")[1:] == [
        "2 sessions · $1.50 plus 700 unpriced tokens",
        "## Needs follow-up",
        "- **Failed:** Fix the cart (SHOP-101)\n  - Error: The API is overloaded",
        "## SHOP-101 · $1.50",
        "- **Fix the cart** · failed · $1.50",
        "## site · 700 unpriced tokens",
        "- **Write the docs** · in progress · 700 unpriced tokens\n",
    ]
    assert json.loads(board.cli("report", "--since", "7d", "--tag", "urgent", "--json").stdout)["sessions"] == 1
    board.stop()
    assert board.cli("report", "--since", "1h").stdout.partition("\n")[2] == markdown.partition("\n")[2]


def test_the_markdown_says_when_it_is_empty_or_incomplete(engine):
    assert report_markdown(report_of(engine), UTC, is_complete=False).split("\n\n") == [
        "# Report for Fri 15 Jan 2027",
        "The board is still reading history, so this is not yet everything.",
        "No work was recorded in this period.\n",
    ]


def test_many_sessions_without_a_commit_are_counted_and_not_named(engine):
    for number in range(8):
        tell(engine, f"s{number}", TODAY, asks(f"Mend part {number}"), edits("cart.py"), IDLE)
    tell(engine, "broken", TODAY, asks("Mend the till"), {"kind": "error", "summary": "Overloaded"})
    assert report_markdown(report_of(engine), UTC, is_complete=True).split("\n\n")[3].splitlines() == [
        "- **Failed:** Mend the till (shop)",
        "  - Error: Overloaded",
        "- Also, edits not committed in the session: 8 sessions",
    ]
