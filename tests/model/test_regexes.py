"""A pattern that is compiled at its first use."""

import re

import pytest

from board.model.regexes import regex


def test_it_has_every_public_attribute_of_a_compiled_pattern():
    compiled, deferred = re.compile("(?P<run>a+)", re.I), regex("(?P<run>a+)", re.I)
    for name in (name for name in dir(compiled) if not name.startswith("_") and name != "scanner"):
        assert getattr(deferred, name) == getattr(compiled, name), name


def test_the_functions_of_re_take_it():
    assert re.sub(regex("a+", re.I), "-", "bAab") == "b-b"
    assert re.findall(regex(rb"\d"), b"1a2") == [b"1", b"2"]


def test_nothing_is_compiled_before_the_first_use():
    faulty = regex("(")
    with pytest.raises(re.error):
        faulty.match("")
