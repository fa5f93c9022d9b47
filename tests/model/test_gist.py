import pytest

from board.model.gist import gist_of_answer, gist_of_prompt, shortened


@pytest.mark.parametrize(
    ("prompt", "gist"),
    [
        *((text, "") for text in ("yes", "Yes, please do!", "commit this, push", "/clear", "2", "👍", "[Image #1]")),
        ("fix tests", "fix tests"),
        ("/review 158", "/review 158"),
        ("修复购物车", "修复购物车"),
        ("Implement the following plan:\n\n# Plan: Add tax\n\n## Context\nNone yet.", "Add tax"),
        ("Explain this:\n```\nTraceback\n```", "Explain this…"),
        ("Clean up:\n- the **cart**\n- [the docs](https://example.test)", "Clean up: the cart; the docs"),
        ("Delete src/**/*.pyc and *.log", "Delete src/**/*.pyc and *.log"),
    ],
)
def test_prompts(prompt, gist):
    assert gist_of_prompt(prompt, 80) == gist


@pytest.mark.parametrize(
    ("answer", "gist"),
    [
        ("Done.", "Done."),
        ("Perfect! Here's a summary:\n\n## Changes\n\n| a | b |\n|---|---|\n\nTax is added.", "Tax is added."),
        ("Tests pass. Now let me commit:", ""),
        ("I'll look at the cart first.", ""),
        ("It is fixed. Let me know if it recurs.", "It is fixed."),
        ("The total is now rounded once. " + "That took a good deal of work in the end. " * 3, None),
    ],
)
def test_answers(answer, gist):
    whole_sentences = "The total is now rounded once. That took a good deal of work in the end."
    assert gist_of_answer(answer, 80) == (whole_sentences if gist is None else gist)


def test_a_cut_falls_between_words_and_outside_code():
    assert shortened("Rename the function everywhere", 24) == "Rename the function…"
    assert shortened("Run the command `make test lint` again", 28) == "Run the command…"
    assert shortened("See https://example.test/a/long/address", 24) == "See…"
    assert shortened("x" * 50, 10) == "xxxxxxxxx…"
