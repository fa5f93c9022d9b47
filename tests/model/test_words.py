"""The quick ways to tidy a text give what the general ways do."""

import sys
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from board.model.text import single_spaced
from board.model.words import fold, fold_composed


def test_every_kind_of_white_space_becomes_one_space():
    for space in filter(str.isspace, map(chr, range(sys.maxunicode + 1))):
        for text in (f"a{space}b", f"{space}a b{space}", f"a {space}b"):
            assert single_spaced(text) == "a b"


@given(st.text("aB ?→é́ßİﬁ한一✓🎉я\ue000\ud800") | st.text())
def test_a_text_folds_alike_for_the_index_and_for_a_snippet(text):
    assert fold(text) == fold_composed(unicodedata.normalize("NFC", text))[0]
