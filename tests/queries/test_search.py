"""What a query finds, and what its snippet marks."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from board.queries.search_syntax import parse_query
from board.queries.snippets import SnippetMaker

EVENTS = [
    {"detail": "the cart total is wrong"},
    {"detail": "total of the cart"},
    {"detail": "call parseCartTotal on GitHub Actions with an HTTPServer"},
    {"detail": "Ein CAFÉ in der Straße, Łódź, cre\u0300me"},
    {"detail": "请修复checkout页面的购物车 데이터베이스를 ✅"},
    {"kind": "edit", "file": "/srv/shop/src/cart.py", "diff": "-old_price\n+new_price"},
    {"kind": "read", "file": "/srv/shop/src/cart.py"},
    {"kind": "edit", "file": "/srv/shop/src/test_cart.py"},
    {"kind": "edit", "file": "/srv/shop/src/cart.py", "ok": False},
    {"kind": "command", "cmd": "rm -rf build", "detail": "\x1b[31mrefused\x1b[0m"},
    {"summary": "alpha", "detail": "omega", "ticket": {"notes": ["pelican"]}, "facts": {"input": '"a\\nheron"'}},
    {"kind": "edit", "file": "D:\\src\\Web Shop\\Main.cs"},
]


@pytest.fixture
def filled(store):
    store.send(*({"session": "s", "ts": 100 + number} | event for number, event in enumerate(EVENTS)))
    return store


def test_what_each_query_finds(filled):
    wanted = {
        "cart total": [1, 2, 3],
        '"cart total"': [1, 3],
        "“total of": [2],
        "parsecarttotal": [3],
        "CartTotal": [1, 3],
        '"github actions"': [3],
        "server": [3],
        "cafe STRASSE lodz crème": [4],
        "checkout": [5],
        "购物车": [5],
        "车购": [],
        "데이터베이스": [5],
        "✅": [5],
        "src/cart.py": [6, 7, 9],
        "file:src/cart.py": [6],
        "FILE:./cart.py": [6],
        "file:shop/src": [6, 8],
        'file:"web shop/main.cs"': [12],
        "file:test_c*": [8],
        "cart kind:read kind:command": [7],
        "new_price": [6],
        "-rf refused": [10],
        "pelican heron": [11],
        '"omega alpha"': [],
        "pelic": [],
        "pelic*": [11],
        "total w*": [1, 3],
        "src/c*": [6, 7, 9],
        "call parsecarttotal github actions with httpserver is": [],
        "a." * 3000: [],
        "cart OR pelican": [],
        '" * ( -': [],
    }
    assert {typed: sorted(seq for _, seq in filled.found(typed)) for typed in wanted} == wanted


def test_a_snippet_marks_the_words_as_they_were_written(filled):
    def marked(typed):
        snippet = filled.search(typed).hits[-1].snippet
        return [snippet.text[start:end] for start, end in snippet.marks]

    assert marked("strasse cafe") == ["CAFÉ", "Straße"]
    assert marked("购物车 checkout") == ["checkout", "购物车"]
    assert marked("parse server") == ["parse", "Server"]
    assert marked('"cart total"') == ["cart total"]
    filled.post(detail="haystacks " * 3000 + "a\nneedle, not needles " + "haystacks " * 3000)
    assert marked("needle") == ["needle"]
    assert len(filled.search("needle").hits[0].snippet.text) < 250


PIECES = st.sampled_from(['"', "*", " ", "(", "^", "NEAR", "AND", "file:", "kind:", "text:", "\0", "\ue000", "cart"])


@settings(max_examples=50, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(PIECES | st.text(max_size=4), max_size=8).map("".join))
def test_no_query_is_an_error_and_any_text_finds_itself(filled, typed):
    filled.found(typed)
    shards = list(filled.index.shards)
    phrase = "start " + "".join(letter for letter in typed if letter not in '"“”\x1b')
    filled.now += 1
    filled.post("own", id="e", ts=filled.now, detail=phrase)
    assert filled.found(f'"{phrase}"') == [("own", 1)]
    assert list(filled.index.shards) == shards


@pytest.mark.parametrize("place", [100, 2050, 2495, 2500, 9000])
def test_a_snippet_is_the_same_wherever_its_match_lies_in_a_long_text(place):
    text = ("ß→walruses… " * 1000)[-place:] + "Walrus tusk " + "é " * 4000
    snippet = SnippetMaker(parse_query("walrus")).snippet({"kind": "tool", "summary": "", "detail": text})
    assert snippet.text == "…" + "ß→walruses… " * 4 + "Walrus tusk" + " é" * 74 + "…"
    assert (snippet.marks, snippet.match) == ([(49, 55)], "Walrus")
