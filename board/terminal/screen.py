"""Reads a captured screen: its colours, its secrets, and whether it still shows what it showed before."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from board.model.masking import MASK, Masker
from board.model.text import without_terminal_codes
from board.terminal.tmux import Capture

_COLOUR_CODE = re.compile(r"\x1b\[([0-9;:]*)m")
_BASIC_COLOURS = "000 c00 0a0 cc0 23e c0c 0cc ddd 777 f44 0f0 ff0 66f f0f 0ff fff".split()
_REVERSED = "#888"
_FRAME = " │┃║|"
_NEAR_THE_EDGE = 12
_TOKEN = re.compile(r"(?P<number>\d+(?:[:.,]\d+)*)|(?P<word>[^\W\d]+)|(\S)\3*")
_WORD = re.compile(r"[^\W\d]\w*")
_SELECTED_LINE = re.compile(rf"^[{_FRAME}]*[❯›●▶→>] +\S", re.MULTILINE)
_ECHO_CHARS = 20


class Style(NamedTuple):
    """CSS colours. None is the terminal's default."""

    text: str | None = None
    background: str | None = None


class _Token(NamedTuple):
    text: str
    is_word: bool
    styles: frozenset[Style]


class Screen:
    """A pane's text, with the style of each character. It is not masked."""

    def __init__(self, capture: Capture, width: int) -> None:
        self.capture, self._width = capture, width
        runs = list(_runs(capture.coloured))
        self.text = "".join(text for text, _ in runs)
        self._styles = [style for text, style in runs for _ in text]
        self.tokens = [
            _Token(found[0], bool(found["word"]), frozenset(self._styles[found.start() : found.end()]))
            for found in _TOKEN.finditer(self.text)
        ]

    def masked_runs(self, masker: Masker) -> list[tuple[str, Style]]:
        """The text in runs of one style. The background that fills most of the screen counts as the default."""
        whole, start = self.capture.above + self.text, len(self.capture.above)
        secret = masker.secret_positions(whole)
        for gap in ("", " "):
            positions = _unwrapped(whole, self._width, gap)
            joined = "".join(gap if position < 0 else whole[position] for position in positions)
            secret |= {positions[index] for index in masker.secret_positions(joined)}
        usual = next(iter(Counter(style.background for style in self._styles).most_common(1)), (None,))[0]
        cells = []
        for position, (character, style) in enumerate(zip(self.text, self._styles, strict=True), start):
            shown = Style(style.text, None if style.background == usual else style.background)
            if position not in secret or character == "\n":
                cells.append((character, shown))
            elif position == start or position - 1 not in secret or whole[position - 1] == "\n":
                cells.append((MASK, shown))
        grouped = itertools.groupby(cells, key=lambda cell: cell[1])
        runs = [("".join(text for text, _ in group), style) for style, group in grouped]
        text = "".join(text for text, _ in runs)
        # One mask can bring out another secret, which only `Masker.text` follows up.
        return runs if (masked := masker.text(text)) == text else [(masked, Style())]

    def differences(self, other: "Screen") -> set[int] | None:
        """The indexes of the numbers, symbols and colours that differ. None if the words or their order do."""
        if len(self.tokens) != len(other.tokens):
            return None
        pairs = list(zip(self.tokens, other.tokens, strict=True))
        if any(one.text != two.text and (one.is_word or two.is_word) for one, two in pairs):
            return None
        return {index for index, (one, two) in enumerate(pairs) if one != two}

    def has_same_words(self, other: "Screen") -> bool:
        """Numbers count only by how many there are, because a clock changes its own."""
        return _outline(self.text) == _outline(other.text)

    def has_new_words(self, before: "Screen", typed: str) -> bool:
        gained = Counter(_WORD.findall(self.text)) - Counter(_WORD.findall(before.text))
        return any(word not in typed and word.removesuffix(typed) not in before.text for word in gained)

    def echoes(self, before: "Screen", typed: str) -> bool:
        """Whether the end of the typed text has appeared, however the program wrapped it."""
        end = _squeezed(typed)[-_ECHO_CHARS:]
        return bool(end) and _squeezed(self.text).count(end) > _squeezed(before.text).count(end)

    @property
    def may_have_a_selection(self) -> bool:
        """A menu marks its chosen line with a colour or an arrow. A prompt for a password has neither."""
        return any(style != Style() for style in self._styles) or bool(_SELECTED_LINE.search(self.text))


def _outline(text: str) -> list[str]:
    return [found["word"] or "0" for found in _TOKEN.finditer(text) if found["word"] or found["number"]]


def _squeezed(text: str) -> str:
    return re.sub(rf"[\s{_FRAME}]+", "", text)


def _unwrapped(text: str, width: int, gap: str) -> list[int]:
    """The positions that are left once the lines which a program wrapped itself are joined. -1 stands for `gap`."""
    positions: list[int] = []
    is_continued = False
    for line in re.finditer(r".*\n?", text):
        content = line[0].rstrip(_FRAME + "\n")
        indent = len(content) - len(content.lstrip(_FRAME)) if is_continued else 0
        positions += range(line.start() + indent, line.start() + len(content))
        # Within a frame, the edge is the frame's.
        framed = line[0].rstrip()
        edge = len(framed) if len(framed) > len(content) else width
        next_word = re.compile(rf"[{_FRAME}]*(\S*)").match(text, line.end())
        reach = len(next_word[1]) if gap and next_word else 0
        is_continued = bool(content) and len(content) + reach >= edge - _NEAR_THE_EDGE
        positions += [-1] * len(gap) if is_continued else [line.end() - 1] * line[0].endswith("\n")
    return positions


def _runs(coloured: str) -> Iterator[tuple[str, Style]]:
    colours: dict[int, str | None] = {}
    pieces = _COLOUR_CODE.split(coloured)
    for codes, text in zip(["0", *pieces[1::2]], pieces[::2], strict=True):
        numbers = (int(code.partition(":")[0] or 0) for code in codes.split(";"))
        for number in numbers:
            # 3 stands for the text's colour, 4 for the background's, and 7 for their reversal.
            layer, shade = divmod(number, 10)
            if number == 0:
                colours = {}
            elif number in (7, 27):
                colours[7] = _REVERSED if number == 7 else None
            elif layer in (3, 4, 5) and shade == 8:
                is_indexed = next(numbers, 0) == 5
                colours[layer] = _indexed(next(numbers, 0)) if is_indexed else _rgb(*itertools.islice(numbers, 3))
            elif layer in (3, 4):
                colours[layer] = None if shade == 9 else _indexed(shade)
            elif layer in (9, 10):
                colours[layer - 6] = _indexed(shade + 8)
        style = Style(None, colours.get(3) or _REVERSED) if colours.get(7) else Style(colours.get(3), colours.get(4))
        yield without_terminal_codes(text).replace("\x0e", "").replace("\x0f", ""), style


def _indexed(number: int) -> str:
    """One of xterm's 256 colours."""
    if number < 16:
        return f"#{_BASIC_COLOURS[number]}"
    if number >= 232:
        return _rgb(*[8 + 10 * (number - 232)] * 3)
    return _rgb(*(level and 55 + 40 * level for level in ((number - 16) // step % 6 for step in (36, 6, 1))))


def _rgb(*levels: int) -> str:
    return "#" + "".join(f"{min(level, 255):02x}" for level in levels)
