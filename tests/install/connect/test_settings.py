import json

from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from board.install.connect.settings import SIGNATURE, board_handlers, with_handlers

HANDLER = {"type": "command", "command": f"true {SIGNATURE}"}
texts = st.text('"\\{}[],: \né', max_size=4)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
events = st.sampled_from(["Stop", "PreToolUse", "Other"])


@examples(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    others=st.dictionaries(texts, values, min_size=1, max_size=3),
    hooks=st.dictionaries(events, st.lists(values, min_size=1, max_size=2)),
    wanted=st.sets(events),
    indent=st.sampled_from([None, 0, 3, "\t"]),
)
def test_adding_then_removing_gives_the_same_text_with_no_backup(others, hooks, wanted, indent):
    original = json.dumps(({"hooks": hooks} if hooks else {}) | others, indent=indent)
    connected = with_handlers(original, dict.fromkeys(wanted, HANDLER))
    assert board_handlers(connected) == {(event, len(hooks.get(event, [])), 0): HANDLER for event in wanted}
    assert with_handlers(connected, {}) == original


def test_a_doubled_handler_of_the_boards_becomes_one():
    doubled = json.dumps({"hooks": {"Stop": [{"hooks": [HANDLER, HANDLER]}, {"hooks": [HANDLER]}]}})
    assert json.loads(with_handlers(doubled, {"Stop": HANDLER})) == {"hooks": {"Stop": [{"hooks": [HANDLER]}]}}


def test_of_two_equal_keys_the_last_is_edited():
    assert board_handlers(with_handlers('{"hooks": {}, "hooks": {"Stop": []}}', {"Stop": HANDLER})) == {
        ("Stop", 0, 0): HANDLER
    }
