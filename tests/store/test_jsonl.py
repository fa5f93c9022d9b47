"""Reading many lines in one call gives what reading them one by one does."""

import io
import random

from board.store import jsonl
from board.store.jsonl import FilePosition, next_lines, whole_lines

LONGEST = 40
PIECES = [b"\n", b"\r\n", b'{"a":1}', b'{"a":1}\n', b'{"a":', b"x" * (LONGEST - 1), b"y" * LONGEST, b"\v\x85"]


def test_lines_and_their_position_do_not_depend_on_the_size_of_a_batch(monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE", LONGEST)
    chance = random.Random(3)
    for _ in range(3000):
        content, size = b"".join(chance.choices(PIECES, k=chance.randint(0, 8))), chance.randint(1, LONGEST)
        expected, expected_position = list(whole_lines(io.BytesIO(content))), FilePosition()
        for line in expected:
            expected_position.advance(*line)

        file, lines, position, length = io.BytesIO(content), [], FilePosition(), size
        while length >= size:
            batch, length = next_lines(file, size)
            lines += batch
            position.advance_over(batch, length)
        assert (lines, position) == ([line.data for line in expected], expected_position), (content, size)
