import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from board.model.cleaning import BadEvent, clean
from board.model.fields import READERS
from board.model.jsontext import NotJSON, decode, decode_all, encode
from board.model.masking import Masker

MASKER = Masker()
NOISE = base64.b64encode(random.Random(1).randbytes(30_000)).decode()


def cleaned(**fields):
    return clean({"session": "s", **fields}, MASKER)


@pytest.mark.parametrize(
    "ts",
    [1773113400, 1773113400000, "1773113400", "2026-03-10T03:30:00Z", "2026-03-09 22:30:00-05:00", "2026-03-10t03:30z"],
)
def test_time_spellings(ts):
    assert cleaned(ts=ts)["ts"] == 1773113400


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("session", value) for value in ("", "x" * 129, ".x", "a/b", "a\\b", "a\nb", "a\x85", True, 1.5, [], None)],
        *[("ts", value) for value in ("yesterday", "03/09/2026", -1, True, 10**400, "²")],
        *[("usage", value) for value in (5, {"input": -1}, {"input": 1.5}, {"input": "5"}, {"cost": 10**400})],
        *[("v", 2), ("v", "1"), ("kind", 5), ("ok", "yes"), ("duration", -1), ("origin", "robot"), ("parent", "../x")],
        *[("detail", {}), ("facts", {"nonsense": 1}), ("facts", {"plan": [{"text": "no state"}]})],
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_field_is_refused_by_name(field, value):
    with pytest.raises(BadEvent, match=f"'{field}'"):
        cleaned(**{field: value})


def test_other_fields_go_under_extra_and_null_is_absent():
    assert cleaned(seq=9, extra={"a": 1}, gone=None, title=None, usage={"input": 1, "reasoning": 2}) == {
        "session": "s",
        "usage": {"input": 1},
        "extra": {"a": 1, "seq": 9, "usage": {"reasoning": 2}},
    }


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def test_nesting_ends_at_64_levels():
    assert cleaned(deep=nested(63))["extra"]["deep"] == nested(63)
    with pytest.raises(BadEvent, match="'deep' is nested more than 64"):
        cleaned(deep=nested(64))


def test_long_text_is_cut_with_a_mark_and_keeps_its_head_and_tail():
    body = "head " + "語 " * 50_000 + "tail"
    event = cleaned(summary="x" * 301, detail=body, title=body, note=body, notes=[body])
    assert event["summary"] == "x" * 299 + "…"
    for text in (event["detail"], event["title"], event["extra"]["note"], event["extra"]["notes"]):
        assert 60_000 < len(text.encode()) <= 65_536
        assert "head" in text[:10] and "tail" in text[-10:] and " cut …]" in text


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (f"see data:image/png;base64,{NOISE} here", "see [image/png, 30 kB, not stored] here"),
        (f"a\n{base64.encodebytes(base64.b64decode(NOISE)).decode()}b", None),
        (f"blob {NOISE}.", "blob [base64 data, 30 kB, not stored]."),
        ("0123456789abcdef" * 200, "0123456789abcdef" * 200),
    ],
    ids=["url", "wrapped", "bare", "hex"],
)
def test_base64_becomes_a_note(value, kept):
    detail = cleaned(detail=value)["detail"]
    assert NOISE[:40] not in detail
    assert kept is None or detail == kept


def test_an_image_block_becomes_a_note():
    image = {"type": "base64", "media_type": "image/gif", "data": "QUFB" * 100}
    assert cleaned(image=image)["extra"]["image"]["data"] == "[image/gif, 300 bytes, not stored]"


def test_every_kind_of_field_is_masked():
    url = "postgres://demo:fakepass1@db.test/x"
    event = cleaned(
        **dict.fromkeys(("summary", "detail", "cmd", "diff", "title", "file", "task", "kind"), url),
        facts={"input": url, "plan": [{"text": url, "state": "done"}]},
        note=[{url: url}],
        password="fakepass1",
    )
    assert "fakepass1" not in json.dumps(event)


FRAGMENTS = ["PASSWORD=", "fake1", " ", "\n", "x" * 140, "://u:p@h", '"', "token", ":", "\x1b", "\xa0", "sk-"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS | st.just("input"), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from([*READERS, "summary", "extra", "note"]), TEXTS | VALUES, max_size=3))
def test_any_input_is_refused_or_reads_back_from_the_log_unchanged(fields):
    try:
        event = cleaned(**fields)
    except BadEvent:
        return
    assert clean(decode(encode(event)), MASKER) == event


@pytest.mark.parametrize(
    "body",
    [
        b'{"a":1}\n{"a":2}',
        b'\xef\xbb\xbf{"a":1}\r\n\r\n{"a":2}\r\n',
        b'{\n  "a": 1\n}\n{\n  "a": 2\n}\n',
        '{"a":1}\r\n{"a":2}'.encode("utf-16"),
    ],
)
def test_bodies_as_people_save_them(body):
    assert decode_all(body) == [{"a": 1}, {"a": 2}]


def test_only_a_lone_surrogate_is_replaced():
    assert decode(rb'"\ud83d\ude00 \ud83d \\ud83d \ude00"') == "😀 \ufffd \\ud83d \ufffd"


@pytest.mark.parametrize(("body", "cause"), [(b'{"a":1}\n{"a":', "line 2"), (b"[NaN]", "NaN"), (b"[1e999]", "1e999")])
def test_what_is_not_json_is_named(body, cause):
    with pytest.raises(NotJSON, match=cause):
        decode_all(body)


def test_a_value_past_the_interpreters_depth_is_cut_and_its_neighbours_stay():
    value = decode(b'{"a":"[","deep":' + b"[" * 50_000 + b"]" * 50_000 + b',"z":1}')
    assert (value["a"], value["z"]) == ("[", 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"detail": "\x1b[32m" + "sk-" + "ant-api03-fakepass1fakepass1fakepass1\x1b[0m"},
        {"detail": "\x1b[1mDB_PASSWORD\x1b[0m=fakepass1"},
        {"detail": "     1\tdb:\n     2\t  password: fakepassword\n"},
        {"detail": "c.yml:3:  password: fakepassword"},
        {"facts": {"input": json.dumps({"config": "a\npassword: fakepassword\nb"})}},
        {"facts": {"input": json.dumps({"env": [{"name": "DB_PASSWORD", "value": "fakepass1"}]})}},
        {"env": [{"name": "DB_PASSWORD", "value": "fakepass1"}]},
    ],
)
def test_secrets_are_found_behind_colours_line_numbers_and_escapes(fields):
    event = cleaned(**fields)
    assert "fakepass" not in json.dumps(event) and "[masked]" in json.dumps(event)
    assert clean(event, MASKER) == event
