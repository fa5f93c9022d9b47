"""The workers' search for triggers never costs a mask."""

import random

import pytest

from board.model import masking, masking_filter, masking_rules
from board.model.masking import Masker
from board.model.masking_scan import Regexes
from tests.model.test_masking import ORDINARY, SECRETS, TOKENS, unmarked

SAMPLES = [*map(unmarked, SECRETS), *ORDINARY, *TOKENS, "password", "token"]
# The two searches could disagree on the case of the first three, on the vertical tab, and on a lone surrogate.
ODD_CHARACTERS = "\u0130\u212a\u017f\v\ud800\0éÉß→\U0001f600\n\r\t \"'=:\\"


def untidy_texts(count):
    chance = random.Random(7)
    for _ in range(count):
        text = "\n".join(chance.choices(SAMPLES, k=chance.randint(1, 2)))
        for _ in range(chance.randint(0, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(ODD_CHARACTERS) + text[at + chance.randint(0, 1) :]
        yield chance.choice([text, text, text.upper().replace("K", "\u212a"), text.replace(" ", "\v")])


def matches(rules, regexes):
    spans = {source: [found.span() for found in regexes[source].finditer(subject)] for subject, source, _ in rules}
    return {source: found for source, found in spans.items() if found}


def test_the_filter_keeps_every_rule_that_matches():
    regexes, matched = Regexes(), set()
    for text in [*SAMPLES, *untidy_texts(4000)]:
        expected = matches(masking_rules.triggered(text), regexes)
        assert matches(masking_filter.triggered(text), regexes) == expected, text
        matched.update(expected)
    assert matched >= {
        source for trigger, source, *_ in masking_rules.RULES if trigger in masking_rules.NARROWER_TRIGGERS
    }


@pytest.mark.parametrize("text", ["", "src/a_rather_long_module_name.py: A well-known file", "ls --long me@host"])
def test_the_filter_leaves_no_rule_for_a_mere_trigger(text):
    assert masking_filter.triggered(text) == []


def test_a_masker_masks_the_same_with_the_filter():
    expected = [Masker().text(text) for text in SAMPLES]
    masking_filter.use_in_this_process()
    try:
        assert [Masker().text(text) for text in SAMPLES] == expected
    finally:
        masking.choose_rules_by(masking_rules.triggered)
