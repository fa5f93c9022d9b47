import pytest

from board.model.closing_question import closing_question
from board.model.text import SUMMARY_CHARS


@pytest.mark.parametrize(
    ("message", "question"),
    [
        ("Fixed it.\n\nShall I push?", "Shall I push?"),
        ("All 3 pass in v1.2. Want me to edit `a.py`, e.g. its header?\n", "Want me to edit `a.py`, e.g. its header?"),
        ("Done. **Shall I push?**\n\n---\n", "Shall I push?"),
        ("_Shall I push?_ 🙂", "Shall I push?"),
        ('Is it "main"? Or do you mean [this](https://x.test/?a=1)?', 'Is it "main"? Or do you mean this?'),
        ("修正しました。プッシュしますか？", "プッシュしますか？"),
        ("هل أتابع؟", "هل أتابع؟"),
        ("Shall I push? (It takes a minute.)", "Shall I push?"),
        ("Which branch is it? Let me know and I'll push.", "Which branch is it?"),
        ("Shall I push?\n\nLet me know.", "Shall I push?"),
        ("Which do you prefer?\n\n1. Round each line\n   as today\n2. Round the total", "Which do you prefer?"),
        ("Postgres or SQLite?\n- Postgres\n- SQLite", "Postgres or SQLite?"),
        ("Would you like me to:\n- push, or\n- wait?", "Would you like me to: - push, or - wait?"),
        ("When is it set?\nA) On exit\nB) On commit\n\nLet me know.", "When is it set?"),
        ("It is at https://x.test/1. Shall I merge?", "Shall I merge?"),
        ("Two questions:\n1. Is tax rounded?\n2. Is it stored?", "Is tax rounded? Is it stored?"),
        ("```\nx = 1\n```\nShall I run it?", "Shall I run it?"),
        ("Why did it fail? The cache was stale. It is fixed.", None),
        ("Why did it fail?\n\nThe cache was stale.", None),
        ("Should we worry? No, the cache is rebuilt.", None),
        ("Why did it fail? I could not tell.", None),
        ("What is left?\n- Docs\n- Tests", None),
        ("What changed?\n- Fixed the tax\n- Added a test", None),
        ("Run this:\n```sh\necho $?\nok?\n```", None),
        ("Run this:\n~~~\nready?", None),
        ("Run this:\n\n    is it ready?", None),
        ("The pattern is now `colou?`", None),
        ("See https://x.test/search?", None),
        ('The dialog now says "Are you sure?"', None),
        ("The dialog now says 'Are you sure?'", None),
        ("You wrote:\n> Can you fix it?", None),
        ("Done.\n\n## What next?", None),
        ("## What next?\n- Deploy\n- Rest", None),
        ("| a | ok? |", None),
        ("Je le pousse ?", "Je le pousse ?"),
        ("Shall I push?\n" + "- item\n" * 12, None),
        ("", None),
    ],
)
def test_closing_question(message, question):
    assert closing_question(message) == question


def test_a_long_question_is_cut_in_the_middle():
    question = closing_question(f"Shall I {'really ' * 200}push?")
    assert len(question) <= SUMMARY_CHARS
    assert question.startswith("Shall I really")
    assert question.endswith("really push?")
