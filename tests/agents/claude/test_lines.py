"""A line that does not fit the typed fields loses only the fields of the wrong type."""

import json

import pytest

from board.agents.claude.transcript import ClaudeParser
from board.receivers.tail.reader import ReadOffset, read_part
from board.system.config import Masking
from tests.agents.feeding import line

USAGE = {"input_tokens": 7, "output_tokens": 9}


def events_of(tmp_path, *lines, is_reported=False):
    path = tmp_path / "s.jsonl"
    path.write_text("".join(json.dumps(one) + "\n" for one in lines))
    part = read_part(str(path), ClaudeParser, ReadOffset(), None, Masking())
    assert bool(part.offset.skipped) == is_reported
    return part.events


def reply(usage=USAGE, **fields):
    return line("assistant", "Done.", 1_700_000_000, message={"model": "m", "usage": usage}, **fields)


@pytest.mark.parametrize("fields", [{"gitBranch": None}, {"cwd": 5}, {"data": "x"}, {"requestId": []}, {"x": "\ud800"}])
def test_a_field_of_the_wrong_type_counts_as_absent(tmp_path, fields):
    [event] = events_of(tmp_path, reply(**fields))
    assert (event["detail"], event["usage"]["output"]) == ("Done.", 9)
    assert [event] == events_of(tmp_path, reply())


@pytest.mark.parametrize(("given", "count"), [(7.9, 7), (None, 0), (-1, 0), (True, 0), (10**15, 0), ({}, 0)])
def test_a_count_that_is_no_whole_number_spares_the_other_counts(tmp_path, given, count):
    is_reported = given is not None and count == 0
    [event] = events_of(tmp_path, reply(USAGE | {"input_tokens": given}), is_reported=is_reported)
    assert (event["usage"]["input"], event["usage"]["output"]) == (count, 9)
