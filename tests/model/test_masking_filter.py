"""The workers' search for triggers never costs a mask."""

import platform
import random
import sys

import pytest

from board.model import masking, masking_filter, masking_rules
from board.model.masking import Masker
from board.model.masking_scan import Regexes
from board.system.fork_server import processor_suits_hyperscan
from tests.model.test_masking import ORDINARY, SECRETS, TOKENS, unmarked

READERS = ["sudo -k -S", "chpasswd", "passwd --stdin", "gh secret set", "gh auth --with-token", "oc --password-stdin"]
ADDRESSES = ["hooks.slack.com/services/T1/B2/", f"x/webhooks/{'1' * 18}/", "x?sig=", "x?Signature=", "x/sign-in%23"]
SAMPLES = [
    *(*map(unmarked, SECRETS), *ORDINARY, *TOKENS, "password", "token"),
    *(f"echo x |{gap}{reader}" for reader in READERS for gap in ("", " ")),
    *(f"https://{address}{'aB3' * 8}" for address in ADDRESSES),
]
# The two searches could disagree on the case of the first three, on the vertical tab, and on a lone surrogate.
ODD_CHARACTERS = "\u0130\u212a\u017f\v\ud800\0éÉß→\U0001f600\n\r\t \"'=:\\"

triggered = masking_filter.compiled()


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


def names_before_each_character():
    """A name's narrower trigger depends on the one character that follows it."""
    ends = ["", " x", ":", "value: x", '"user", "x"', "/name><value>x</value>", "x</", "n value=x", ",'x'"]
    return [f"db_{name}{chr(code)}{end}" for name in masking_rules.KEY_ENDS for code in range(128) for end in ends]


def test_the_filter_keeps_every_rule_that_matches():
    regexes, matched = Regexes(), set()
    for text in [*SAMPLES, *untidy_texts(4000), *names_before_each_character()]:
        expected = matches(masking_rules.triggered(text), regexes)
        assert matches(triggered(text), regexes) == expected, text
        matched.update(expected)
    assert matched >= {
        source for trigger, source, *_ in masking_rules.RULES if trigger in masking_rules.NARROWER_TRIGGERS
    }


@pytest.mark.parametrize(
    "text", ["", "src/a_rather_long_module_name.py: A well-known file", "ls --long me@host", "cat hooks/auth.go | wc"]
)
def test_the_filter_leaves_no_rule_for_a_mere_trigger(text):
    assert triggered(text) == []


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only x86 Linux is checked")
def test_hyperscan_is_left_out_on_a_processor_that_it_would_crash_on(tmp_path):
    cpu_info = tmp_path / "cpuinfo"
    assert not processor_suits_hyperscan(cpu_info)
    for flags, suits in (("sse2 pni", False), ("ssse3 sse4_1 sse4_2", False), ("ssse3 sse4_1 sse4_2 popcnt", True)):
        cpu_info.write_text(f"model name\t: QEMU Virtual CPU\nflags\t\t: fpu {flags}\n")
        assert processor_suits_hyperscan(cpu_info) == suits


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_worker_masks_the_same_with_or_without_hyperscan(is_installed, monkeypatch):
    if not is_installed:
        monkeypatch.setitem(sys.modules, "hyperscan", None)
    expected = [Masker().text(text) for text in SAMPLES]
    masking_filter.use_in_this_process()
    try:
        assert (masking._triggered is not masking_rules.triggered) == is_installed
        assert [Masker().text(text) for text in SAMPLES] == expected
    finally:
        masking.choose_rules_by(masking_rules.triggered)
