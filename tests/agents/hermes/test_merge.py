import copy
import json

import pytest

from board.agents.hermes.merge import merge
from tests.agents.hermes.stores import CASES, assistant, call, result, user


def contents(web, database, watermark=None):
    return [message["content"] for message in merge(web, database, watermark)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    rows = [
        row | {"tool_calls": json.dumps(row["tool_calls"])} if "tool_calls" in row else row for row in case["state_db"]
    ]
    given = (case["sidecar"], rows, case.get("sidecar_meta", {}).get("truncation_watermark"))
    before = copy.deepcopy(given)
    merged, expect = merge(*given), case["expect"]
    assert given == before
    found = {
        "contents": [message["content"] for message in merged],
        "count": len(merged),
        "last_at": max(message["timestamp"] for message in merged if message["timestamp"] is not None),
        "roles": [message["role"] for message in merged],
        "timestamps": [message["timestamp"] for message in merged],
        "fields": {
            place: {name: merged[int(place)].get(name) for name in fields}
            for place, fields in expect.get("fields", {}).items()
        },
    }
    if window := expect.get("window"):
        spoken = [
            (place, each["content"]) for place, each in enumerate(merged[: window["before"]]) if each["role"] != "tool"
        ]
        page = spoken[-window["limit"] :]
        found["window"] = window | {"offset": page[0][0], "contents": [text for _, text in page]}
    assert {name: found[name] for name in expect} == expect


@pytest.mark.parametrize("tag", ["[Workspace::v1: /a/b\\]c]\n", "[Workspace: C:\\work\\] "])
def test_a_workspace_tag_and_spacing_are_no_part_of_a_prompt(tag):
    assert contents([user("a  b", 1)], [user(f"{tag}a\nb", 2), user(f"{tag}c", 3)]) == ["a  b", "c"]


def test_one_text_inside_another_is_another_row():
    assert contents([user("look", 1), assistant("done", 3)], [user("ok", 2)]) == ["look", "ok", "done"]


def test_tool_calls_compare_as_json():
    flat = assistant("", 2, tool_calls='[{"arguments": {"b": 2, "a": 1}, "name": "t", "id": "c"}]')
    assert len(merge([call("c", "t", 1, a=1, b=2)], [flat])) == 1


def test_an_exact_repeat_is_dropped_also_when_its_original_was_absorbed():
    rows = [user("a", 1.5), user("a", 1.5), assistant("b", 2), assistant("b", 2)]
    assert contents([user("a", 1)], rows) == ["a", "b"]


@pytest.mark.parametrize(("watermark", "expected"), [(0, ["a", "new"]), (5, ["a"]), (9, ["a"])])
def test_a_watermark_keeps_out_all_until_the_web_file_has_passed_it(watermark, expected):
    assert contents([user("a", 5)], [user("cut", 5), user("undated", None), user("new", 10)], watermark) == expected


def test_a_cleared_web_file_stays_empty():
    assert contents([], [user("old", 1)], 0) == []


def test_where_a_missed_prompt_goes():
    web = [user("a", 1), call("c", "t", 2, "calling"), result("c", 4), assistant("b", 5)]
    rows = [user("too early", 0.5), user("during", 3), user("tied", 5), user("a", 1), user("a", 4.5)]
    assert contents(web, rows) == ["a", "calling", "{}", "during", "tied", "b"]


def test_an_error_with_no_partial_reply_in_its_turn_freezes_nothing():
    web = [assistant("half", 1, _partial=True), user("a", 2), assistant("failed", 3, _error=True)]
    assert contents(web, [user("later", 4)])[-1] == "later"
