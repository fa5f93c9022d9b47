"""Pasted text, versions, titles, patches to several files, and pages of sessions."""

import itertools
import random

from board.cli.search import search as search_command
from board.queries.interface import Filters, Search
from board.queries.search_syntax import parse_query
from tests.inprocess import RESTARTS

PASTED = [
    "    at file:///home/dev/web/src/server.mjs:12:7",
    "loaded from file:/opt/app/lib/core.jar",
    "npm ERR! cannot link file:../shared",
    "file:src/main.rs:40:9",
    "resolved file:packages/ui in workspace",
    "kind:Deployment",
    "skipped kind:test target",
    'File "/srv/app/views.py", line 88, in checkout',
    "error: pathspec 'NOT' did not match (AND) OR NEAR",
    "https://example.test/a/b?tab=files#diff-9",
    "git push --force-with-lease -u origin",
    'unexpected " near column',
    "\x1b[38:5:196mFATAL\x1b(B\x1b[mity in \x1b]8;;file:///x\x1b\\worker\x1b]8;;\x1b\\",
    " ".join(f"frame{number}x" for number in range(400)),
]


def test_pasted_text_finds_where_it_was_copied_from(store):
    store.send(*({"session": "s", "detail": f"before\n{text}\nafter"} for text in PASTED))
    assert [store.found(text) for text in PASTED] == [[("s", seq)] for seq in range(1, len(PASTED) + 1)]
    assert store.found("fatality worker") == [("s", 13)]
    assert store.found('column" unexpected near') == store.found('"column unexpected') == [("s", 12)]
    assert store.found("git push --force-wi…") == [("s", 11)]


def test_versions_paths_and_the_files_of_a_patch(store):
    files = [{"path": "/srv/tax.py", "diff": "+vat"}, {"path": "/srv/docs/README.md", "diff": "+levy"}, {"path": "a.c"}]
    events = [
        {"detail": "node v20.11.1-alpine, go1.22.3 and V2024.1"},
        {"detail": "lodash 4.17.2"},
        {"detail": "lodash v4.17.21 and 120.11.1"},
        {"kind": "edit", "file": "/srv/src/cart.ts"},
        {"kind": "edit", "file": "/srv/src/cart.tsx"},
        {"kind": "edit", "file": "/srv/tax.py", "facts": {"files": files}},
        {"kind": "edit", "ok": False, "detail": "No such file: /srv/tax.py", "facts": {"files": files}},
        {"kind": "wait", "facts": {"files": files}},
        {"kind": "command", "cmd": "board search file:src/cart.ts"},
        {"kind": "tool", "facts": {"input": r'{"path": "C:\\temp\\notes", "text": "ibis\nheron"}'}},
        {"detail": "commit ab2345 on rev18: error TS2345 under v18"},
        {"detail": "commit ab2345 on rev18"},
    ]
    store.send(*({"session": "s"} | event for event in events))
    wanted = {
        **{typed: [1] for typed in ("20.11.1", "v20.11.1", "20.11", "20.11.1-alpine", "1.22.3", "2024.1")},
        "2345": [11],
        "18": [11],
        "0.11.1": [],
        "4.17.2": [2],
        "4.17.2*": [2, 3],
        "file:src/cart.ts": [4],
        **{typed: [6] for typed in ("file:/srv/tax.py", "file:docs/README.md", "file:a.c", "levy file:README.md")},
        "levy": [6, 7, 8],
        r"C:\temp\notes": [10],
        r"ibis\nheron": [10],
    }
    assert {typed: sorted(seq for _, seq in store.found(typed)) for typed in wanted} == wanted
    snippet = store.search("20.11.1").hits[0].snippet
    assert [snippet.text[start:end] for start, end in snippet.marks] == ["20.11.1"]
    assert store.search("2345 18").hits[0].snippet.marks == [(32, 36), (44, 46)]


def test_a_snippet_shows_a_pasted_line_where_it_stands_whole(store):
    store.post(detail="an error at the start, in the café’s module\n" + "filler " * 200 + "Error at Module 7")
    snippet = store.search("error at module").hits[0].snippet
    assert (snippet.match, snippet.text.endswith("Error at Module 7")) == ("Error at Module", True)


def test_titles(store):
    store.post("mine", ts=10, kind="prompt", detail="tidy the cart", cwd="/srv/shop")
    store.post("mine", ts=20, detail="done")
    store.post("theirs", ts=30, detail="hello", title="Quince upgrade")
    store.registry.marks.titles.update({"mine": "Gooseberry refactor", "gone": "Gooseberry"})
    assert store.found("gooseberry") == [("mine", 1)]
    store.registry.marks.titles.update({"mine": "Cart’s Crème v2.1"})
    for how, typed in itertools.product(RESTARTS, ("creme 2.1", "cart", "crem*")):
        assert store.restart(how).found(typed) == [("mine", 1)], typed
    for typed in ("gooseberry", "crem", "creme quince", "creme kind:edit", "file:creme"):
        assert store.found(typed) == [], typed
    assert [store.found("creme", **one) for one in ({"project": {"web"}}, {"since": 25}, {"until": 5})] == [[]] * 3
    hits = store.search("creme").hits + store.search("quince").hits
    assert [(hit.is_in_title, hit.snippet.marks) for hit in hits] == [(True, [(7, 12)]), (True, [(0, 6)])]


def test_pages_of_sessions_hold_each_session_once_with_its_newest_hits(store):
    rng = random.Random(3)
    store.index.shards.shard_bytes = 300
    for step in range(90):
        store.post(f"s{rng.randrange(1 + step // 6)}", ts=rng.randrange(1, 40), detail=rng.choice(["ant", "bee"]))
        if step % 15 == 0:
            store.found("ant")
    store.post("titled", ts=17, detail="bee")
    store.registry.marks.titles.update({"titled": "ant", "s0": "ant"})
    times = {}
    for hit in store.search("ant").hits:
        times.setdefault(hit.session.id, []).extend([] if hit.is_in_title else [hit.event["ts"]])
    shown, cursor = [], None
    while cursor or not shown:
        search = Search(parse_query("ant"), Filters(), 4, cursor, hits_per_session=2)
        hits, cursor, _ = store.run(store.queries.search(search))
        shown += [
            (session, [hit.event["ts"] for hit in hits if hit.session.id == session and not hit.is_in_title])
            for session in dict.fromkeys(hit.session.id for hit in hits)
        ]
        assert hits
    assert len(times) > 8 and (store.is_team or len(store.index.shards) > 2)
    assert shown == [(session, newest_first[:2]) for session, newest_first in times.items()]


def test_the_command_takes_dashed_words_for_text():
    typed = ["-Wunused", "--project", "-odd", "--no-verify", "-n5", "ls", "-lh", "--task=t", "--json", "--", "--json"]
    given = search_command.make_context("search", typed).params
    assert given["words"] == ("-Wunused", "--no-verify", "ls", "-lh", "--json")
    assert (given["project"], given["task"], given["limit"], given["as_json"]) == (("-odd",), ("t",), 5, True)
