"""A proposed edit's diff reads as the standard library's unified diff does."""

import difflib
import random

from board.agents.shared.calls import diff_of


def test_a_diff_is_one_unified_hunk_of_the_whole_texts():
    chance = random.Random(3)
    for _ in range(500):
        old, new = (chance.choices("abcdef", k=chance.randint(least, 6)) for least in (1, 0))
        expected = "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=10))[2:])
        assert diff_of([("\n".join(old), "\n".join(new))]) == (expected or None)


def test_a_new_file_is_all_added_lines():
    assert diff_of([("", "a\n"), ("", ""), ("", "b\nc")]) == "@@ -0,0 +1,1 @@\n+a\n@@ -0,0 +1,2 @@\n+b\n+c"
